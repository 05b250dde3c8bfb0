package server

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// echo describes the request, and sends its reply in the way that the path asks for.
func echo(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/plain")
	w.Header().Set("X-Method", r.Method)
	w.Header()["X-Twice"] = []string{"a", "b"}
	if r.URL.Path == "/refuse" {
		w.Header().Set("X-Unread", strconv.FormatBool(r.ContentLength != 0))
		w.WriteHeader(http.StatusRequestEntityTooLarge)
		_, _ = io.WriteString(w, "refused")
		return
	}
	if _, err := url.PathUnescape(r.URL.RawPath); err != nil {
		w.Header().Set("X-Bad-Escape", "true")
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	header := strings.Join(r.Header["X-Test"], ", ")
	ours, isOurs := w.(ResponseWriter)
	if isOurs {
		header = ours.RequestHeader("X-Test")
	}
	parts := [][]byte{fmt.Appendf(nil, "%s %q %q %q %q %d %q %q", r.Method, r.Host, r.URL.Path, r.URL.EscapedPath(), r.URL.RawQuery, r.ContentLength, header, body)}
	if strings.HasSuffix(r.URL.Path, "/long") {
		parts = slices.Repeat(parts, 300)
	}
	switch {
	case r.URL.Path == "/empty":
		w.WriteHeader(http.StatusNoContent)
	case isOurs && strings.HasPrefix(r.URL.Path, "/send"):
		ours.SetLength(len(parts) * len(parts[0]))
		_ = ours.WriteParts(parts)
		return
	case strings.HasPrefix(r.URL.Path, "/stream"):
		w.(http.Flusher).Flush()
	}
	for _, part := range parts {
		_, _ = w.Write(part)
	}
}

// A transcript is what a server answered to an input.
type transcript struct {
	replies []string // before any refusal
	refusal string   // the status line and body of the reply that called the input malformed
	unread  bool     // the last reply left a body unread
	goesOn  bool     // something followed the refusal
}

func transcribe(tb testing.TB, addr net.Addr, input string) (t transcript) {
	c := dial(tb, addr, nil)
	defer c.Close()
	go func() {
		_, _ = io.WriteString(c, input) // the server may close before it has read all
		_ = c.CloseWrite()
	}()
	for {
		resp, err := http.ReadResponse(c.in, nil)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			tb.Fatal("the server left the connection open")
		}
		if err != nil {
			return t
		}
		var body []byte
		if resp.Header.Get("X-Method") != http.MethodHead {
			body, err = io.ReadAll(resp.Body)
			_ = resp.Body.Close()
		}
		switch status := resp.StatusCode; {
		case status == http.StatusContinue:
		case status == http.StatusBadRequest || resp.Header["X-Twice"] == nil:
			_, err = c.in.Peek(1)
			t.refusal, t.goesOn = resp.Status+string(body), err == nil && resp.Header["X-Bad-Escape"] == nil
			return t
		default:
			t.replies = append(t.replies, fmt.Sprintf("%d %q %q %v", status, resp.Header["X-Twice"], body, err))
			t.unread = resp.Header.Get("X-Unread") == "true"
		}
	}
}

// agreed are inputs to which both servers give the same replies.
var agreed = map[string]string{
	"paths":              "GET /a//b/../c/?x=1&y" + host + "\r\nGET /a%2Fb%2541+%20" + host + "\r\nGET //a#b" + host + "\r\nGET /é" + host + "\r\nGET /[a]" + host + "\r\n",
	"absolute form":      "GET http://other:1/a%2Fb?q" + host + "\r\n",
	"bad escape":         "GET /100%" + host + "\r\n",
	"headers":            "GET /" + host + "x-test: 1\r\nX-TEST:  2, 3 \r\nX-Test:\r\n\r\nGET /" + host + "\r\n",
	"heavy heads":        strings.Repeat("PUT /send/long"+host+strings.Repeat("X-Test: 1\r\n", 120)+"Expect: 100-continue\r\nContent-Length: 1\r\n\r\nx", 9),
	"form":               "PUT /" + host + "Content-Type: multipart/form-data; boundary=b\r\nContent-Length: 9\r\n\r\n--b--\r\n\r\n",
	"no body":            "PUT /" + host + "\r\nPUT /" + host + "Content-Length: 0\r\n\r\n",
	"body on a GET":      "GET /" + host + "Content-Length: 2\r\n\r\nhiGET /next" + host + "\r\n",
	"chunks":             "PUT /" + host + "Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n2;x\r\nbc\r\n0\r\nT: 1\r\n\r\nGET /" + host + "\r\n",
	"bodies of lines":    strings.Repeat("PUT /"+host+"Content-Length: 15000\r\n\r\n"+strings.Repeat("\n", 15000), 3),
	"short body":         "PUT /" + host + "Content-Length: 1000\r\n\r\n0123456789",
	"short chunks":       "PUT /" + host + "Transfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n",
	"bad chunks":         "PUT /" + host + "Transfer-Encoding: chunked\r\n\r\nzz\r\n",
	"two lengths":        "PUT /" + host + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
	"no host":            "GET / HTTP/1.1\r\n\r\n",
	"noise":              "\x16\x03\x01 what\r\n\r\n",
	"expect":             "PUT /" + host + "Expect: 100-continue\r\nContent-Length: 2\r\n\r\nhiGET /" + host + "\r\n",
	"expect, refused":    "PUT /refuse" + host + "Expect: 100-continue\r\nContent-Length: 2\r\n\r\n",
	"large, refused":     "PUT /refuse" + host + "Content-Length: 99999999999\r\n\r\n",
	"no content":         "DELETE /empty" + host + "\r\nGET /" + host + "\r\n",
	"pipelined bodies":   "GET /send" + host + "\r\nGET /send/long" + host + "\r\nGET /" + host + "\r\nGET /stream" + host + "\r\nGET /stream/long" + host + "\r\nGET /send/long" + host + "\r\n",
	"head":               "HEAD /send/long" + host + "\r\nHEAD /stream/long" + host + "\r\nHEAD /send" + host + "\r\nHEAD /" + host + "\r\n",
	"head, later":        "GET /" + host + "\r\nHEAD /" + host + "\r\nGET /" + host + "\r\n",
	"HTTP/1.0":           "GET /stream/long HTTP/1.0\r\n\r\n",
	"HTTP/1.0, kept":     "GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\nPOST / HTTP/1.0\r\n\r\nGET / HTTP/1.0\r\n\r\n",
	"signed lengths":     "PUT /" + host + "Content-Length: +1\r\n\r\na",
	"negative length":    "PUT /" + host + "Content-Length: -1\r\n\r\n",
	"list of lengths":    "PUT /" + host + "Content-Length: 1, 1\r\n\r\na",
	"identity":           "PUT /" + host + "Transfer-Encoding: identity\r\n\r\nnew",
	"two codings":        "PUT /" + host + "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
	"space before colon": "PUT /" + host + "Content-Length : 1\r\n\r\na",
	"space in a name":    "GET /" + host + "X Test: 1\r\n\r\n",
	"two hosts":          "GET /" + host + "Host: b\r\n\r\n",
	"bare CR":            "GET /" + host + "X-Test: a\rb\r\n\r\n",
	"bare LF in chunks":  "PUT /" + host + "Transfer-Encoding: chunked\r\n\r\n1\na\r\n0\r\n\r\n",
	"LF in an extension": "PUT /" + host + "Transfer-Encoding: chunked\r\n\r\n1;a\nb\r\na\r\n0\r\n\r\n",
	"line after a body":  "POST /" + host + "Content-Length: 1\r\n\r\na\r\nGET /" + host + "\r\n",
	"long head":          "GET /" + host + "\r\nGET /" + host + "X-Test: " + strings.Repeat("x", 16000) + "\r\n\r\nGET /" + host + "\r\n",
	"many pipelined":     strings.Repeat("GET /send"+host+"\r\n", 500),
	"close":              "GET /stream" + host + "Connection: close\r\n\r\nGET /" + host + "\r\n",
}

// ambiguous are inputs that net/http serves. A proxy in front might read them otherwise, so we refuse.
var ambiguous = map[string]string{
	"both lengths":         "PUT /" + host + "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
	"repeated length":      "PUT /" + host + "Content-Length: 1\r\nContent-Length: 1\r\n\r\na",
	"two content types":    "PUT /" + host + "Content-Type: a/b\r\nContent-Type: c/d\r\n\r\n",
	"bare LF":              "GET /" + host + "X-Test: 1\nX-Test: 2\r\n\r\n",
	"bare LF ends head":    "GET /" + host + "\n",
	"bare LF in trailers":  "PUT /" + host + "Transfer-Encoding: chunked\r\n\r\n0\r\nT: 1\nU: 2\r\n\r\n",
	"folded line":          "GET /" + host + "X-Test: 1\r\n 2\r\n\r\n",
	"HTTP/1.0 with chunks": "POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
	"HTTP/1.0, no length":  "PUT / HTTP/1.0\r\n\r\nnew",
	"user in the target":   "GET http://user@a/" + host + "\r\n",
}

func startBoth(tb testing.TB) (ours, oracle net.Addr) {
	std := httptest.NewUnstartedServer(http.HandlerFunc(echo))
	std.Config.DisableGeneralOptionsHandler = true
	std.Start()
	tb.Cleanup(std.Close)
	return start(tb, Options{}, echo).addr, std.Listener.Addr()
}

func TestSameRepliesAsNetHTTP(t *testing.T) {
	ours, oracle := startBoth(t)
	for name, input := range agreed {
		got, want := transcribe(t, ours, input), transcribe(t, oracle, input)
		silent := len(want.replies) == 0 && want.refusal == ""
		if silent || got.goesOn || !slices.Equal(got.replies, want.replies) || (got.refusal == "") != (want.refusal == "") {
			t.Errorf("%s:\n got %.300v\nwant %.300v", name, got, want)
		}
	}
}

func TestAmbiguousFramingIsRefusedAndEndsTheConnection(t *testing.T) {
	ours, oracle := startBoth(t)
	for name, input := range ambiguous {
		input += "GET /" + host + "\r\n"
		if got := transcribe(t, ours, input); len(got.replies) > 0 || !strings.HasPrefix(got.refusal, "400") || got.goesOn {
			t.Errorf("%s: got %.300v", name, got)
		}
		if len(transcribe(t, oracle, input).replies) == 0 {
			t.Errorf("%s: net/http refuses it too, so it belongs with the agreed inputs", name)
		}
	}
}

// tolerated reports whether net/http refused for a reason that has no bearing on framing,
// and that we let pass: odd characters in Host, an unknown Expect, a Trailer that
// names a forbidden field, or empty lines before a request.
func tolerated(input, refusal string) bool {
	return strings.Contains(refusal, "malformed Host") || strings.HasPrefix(refusal, "417") ||
		strings.Contains(strings.ToLower(input), "\ntrailer:") || strings.IndexAny(unparsed(input), "\r\n") == 0
}

// unparsed returns what is left of input at the first request that net/http can't parse.
func unparsed(input string) string {
	source := strings.NewReader(input)
	for in := bufio.NewReader(source); ; {
		rest := input[len(input)-source.Len()-in.Buffered():]
		r, err := http.ReadRequest(in)
		if err != nil || r.Body.Close() != nil {
			return rest
		}
	}
}

// FuzzSameRepliesAsNetHTTP demands the same replies, and as many. We may stop sooner
// only by refusing a request or by leaving a body unread, and must then close.
func FuzzSameRepliesAsNetHTTP(f *testing.F) {
	for _, inputs := range []map[string]string{agreed, ambiguous} {
		for _, name := range slices.Sorted(maps.Keys(inputs)) {
			if len(inputs[name]) < 1000 {
				f.Add(inputs[name])
			}
		}
	}
	f.Add("PUT /refuse" + host + "Content-Length: 27\r\n\r\nGET /" + host + "\r\nGET /" + host + "\r\n")
	ours, oracle := startBoth(f)
	f.Fuzz(func(t *testing.T, input string) {
		if len(input) > 2000 {
			return
		}
		got, want := transcribe(t, ours, input), transcribe(t, oracle, input)
		common := min(len(got.replies), len(want.replies))
		agrees := !got.goesOn && slices.Equal(got.replies[:common], want.replies[:common])
		switch {
		case len(got.replies) < len(want.replies):
			agrees = agrees && (got.refusal != "" || got.unread)
		case len(got.replies) > len(want.replies):
			agrees = agrees && tolerated(input, want.refusal)
		case want.refusal != "":
			agrees = agrees && (got.refusal != "" || got.unread || tolerated(input, want.refusal))
		}
		if !agrees {
			t.Fatalf("\n got %.300v\nwant %.300v", got, want)
		}
	})
}
