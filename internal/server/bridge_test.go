package server

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"
)

// headMemory is the least that the settings give.
const headMemory = 768 << 10

func start(tb testing.TB, opts Options, handler http.HandlerFunc) string {
	tb.Helper()
	opts.ConnContext, opts.Log, opts.LargeBody, opts.HeadMemory = context.Background, zerolog.Nop(), 1<<20, headMemory
	ln, err := Listen("tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	s := New(opts)
	s.Serve(ln, handler, nil)
	tb.Cleanup(func() { s.Shutdown(0) })
	return ln.Addr().String()
}

func dial(tb testing.TB, addr, text string) *net.TCPConn {
	tb.Helper()
	c, err := net.Dial("tcp", addr)
	if err == nil {
		_ = c.SetDeadline(time.Now().Add(30 * time.Second))
		_, err = io.WriteString(c, text)
	}
	if err != nil {
		tb.Fatal(err)
	}
	return c.(*net.TCPConn)
}

type parts []string

func (p parts) Close() error { return nil }

func (p parts) Parts(yield func([]byte) bool) {
	for _, part := range p {
		if !yield([]byte(part)) {
			return
		}
	}
}

// echo describes the request, and sends its reply in the way that the path asks for.
func echo(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/plain")
	w.Header()["X-Twice"] = []string{"a", "b"}
	switch r.URL.Path {
	case "/refuse":
		w.WriteHeader(http.StatusRequestEntityTooLarge)
		_, _ = io.WriteString(w, "refused")
		return
	case "/empty":
		w.WriteHeader(http.StatusNoContent)
		return
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	seen := parts{fmt.Sprintf("%s %q %q %q %q %d %q %q", r.Method, r.Host, r.URL.Path, r.URL.EscapedPath(), r.URL.RawQuery, r.ContentLength, r.Header["X-Test"], body)}
	if strings.HasSuffix(r.URL.Path, "/long") {
		seen = slices.Repeat(seen, 3000)
	}
	whole := strings.Join(seen, "")
	switch fast, ok := w.(*reply); {
	case ok && strings.HasPrefix(r.URL.Path, "/send"):
		fast.Send(len(whole), seen)
	case ok && strings.HasPrefix(r.URL.Path, "/stream"):
		fast.Stream(func(w io.Writer) error {
			_, err := io.CopyBuffer(w, io.LimitReader(strings.NewReader(whole), 1<<30), make([]byte, 5000))
			return err
		})
	default:
		_, _ = io.WriteString(w, whole)
	}
}

// replies sends raw requests, and describes the replies up to the first error.
func replies(tb testing.TB, addr, raw string) (seen []string) {
	c := dial(tb, addr, raw)
	defer c.Close()
	_ = c.CloseWrite()
	var asked *http.Request // a reply to HEAD is read differently
	for in, sent := bufio.NewReader(c), bufio.NewReader(strings.NewReader(raw)); ; {
		if asked == nil {
			if asked, _ = http.ReadRequest(sent); asked != nil {
				_ = asked.Body.Close()
			}
		}
		resp, err := http.ReadResponse(in, asked)
		if err != nil {
			return seen
		}
		if resp.StatusCode != http.StatusContinue {
			asked = nil
		}
		body, err := io.ReadAll(resp.Body)
		_ = resp.Body.Close()
		if resp.Header["X-Twice"] == nil && resp.StatusCode >= 400 || resp.StatusCode == http.StatusBadRequest {
			return append(seen, "malformed")
		}
		seen = append(seen, fmt.Sprintf("%d %q %q %v", resp.StatusCode, resp.Header["X-Twice"], body, err))
	}
}

const host = " HTTP/1.1\r\nHost: a\r\n"

var rawRequests = map[string]string{
	"paths":            "GET /a//b/../c/?x=1&y" + host + "\r\nGET /a%2Fb%2541+%20" + host + "\r\nGET //a#b" + host + "\r\nGET /é" + host + "\r\nGET /[a]" + host + "\r\n",
	"absolute form":    "GET http://other:1/a%2Fb?q" + host + "\r\n",
	"bad escape":       "GET /100%" + host + "\r\n",
	"headers":          "GET /" + host + "x-test: 1\r\nX-TEST:  2, 3 \r\nX-Test:\r\n\r\nGET /" + host + "\r\n",
	"heavy heads":      strings.Repeat("PUT /send/long"+host+strings.Repeat("X-Test: 1\r\n", 1000)+"Expect: 100-continue\r\nContent-Length: 1\r\n\r\nx", 9),
	"form":             "PUT /" + host + "Content-Type: multipart/form-data; boundary=b\r\nContent-Length: 9\r\n\r\n--b--\r\n\r\n",
	"no body":          "PUT /" + host + "\r\nPUT /" + host + "Content-Length: 0\r\n\r\n",
	"body on a GET":    "GET /" + host + "Content-Length: 2\r\n\r\nhiGET /next" + host + "\r\n",
	"chunks":           "PUT /" + host + "Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n2;x\r\nbc\r\n0\r\nT: 1\r\n\r\nGET /" + host + "\r\n",
	"bodies of lines":  strings.Repeat("PUT /"+host+"Content-Length: 15000\r\n\r\n"+strings.Repeat("\n", 15000), 3),
	"short body":       "PUT /" + host + "Content-Length: 1000\r\n\r\n0123456789",
	"short chunks":     "PUT /" + host + "Transfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n",
	"bad chunks":       "PUT /" + host + "Transfer-Encoding: chunked\r\n\r\nzz\r\n",
	"two lengths":      "PUT /" + host + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
	"no host":          "GET / HTTP/1.1\r\n\r\n",
	"noise":            "\x16\x03\x01 what\r\n\r\n",
	"expect":           "PUT /" + host + "Expect: 100-continue\r\nContent-Length: 2\r\n\r\nhiGET /" + host + "\r\n",
	"expect, refused":  "PUT /refuse" + host + "Expect: 100-continue\r\nContent-Length: 2\r\n\r\n",
	"large, refused":   "PUT /refuse" + host + "Content-Length: 99999999999\r\n\r\n",
	"no content":       "DELETE /empty" + host + "\r\nGET /" + host + "\r\n",
	"pipelined bodies": "GET /send" + host + "\r\nGET /send/long" + host + "\r\nGET /" + host + "\r\nGET /stream" + host + "\r\nGET /stream/long" + host + "\r\nGET /send/long" + host + "\r\n",
	"head":             "HEAD /send/long" + host + "\r\nHEAD /stream/long" + host + "\r\nHEAD /send" + host + "\r\nHEAD /" + host + "\r\n",
	"head, later":      "GET /" + host + "\r\nHEAD /" + host + "\r\nGET /" + host + "\r\n",
	"HTTP/1.0":         "GET /stream/long HTTP/1.0\r\n\r\n",
	"close":            "GET /stream" + host + "Connection: close\r\n\r\nGET /" + host + "\r\n",
}

func startBoth(tb testing.TB) (ours, oracle string) {
	ours = start(tb, Options{MaxConnections: 64, StallTimeout: StallTimeout}, echo)
	std := httptest.NewServer(http.HandlerFunc(echo))
	tb.Cleanup(std.Close)
	return ours, std.Listener.Addr().String()
}

func TestBridge(t *testing.T) {
	ours, oracle := startBoth(t)
	for name, raw := range rawRequests {
		if got, want := replies(t, ours, raw), replies(t, oracle, raw); !slices.Equal(got, want) || len(want) == 0 {
			t.Errorf("%s:\n got %.300q\nwant %.300q", name, got, want)
		}
	}
}

// FuzzBridge lets either server be the stricter, since each is in places; but a
// request that both serve must look the same to the handler.
func FuzzBridge(f *testing.F) {
	for _, name := range slices.Sorted(maps.Keys(rawRequests)) {
		f.Add(rawRequests[name])
	}
	ours, oracle := startBoth(f)
	f.Fuzz(func(t *testing.T, raw string) {
		if len(raw) > 2000 {
			return
		}
		served := func(addr string) []string {
			return slices.DeleteFunc(replies(t, addr, raw), func(r string) bool { return strings.HasPrefix(r, "100 ") })
		}
		got, want := served(ours), served(oracle)
		for i := range min(len(got), len(want)) {
			if strings.Contains(got[i], "malformed") || strings.Contains(want[i], "malformed") {
				return
			}
			if got[i] != want[i] {
				t.Fatalf("reply %d:\n got %.300q\nwant %.300q", i, got[i], want[i])
			}
		}
	})
}
