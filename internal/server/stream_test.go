package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nexcached/nexcached/internal/memory"
)

// stream sends one piece, and then waits.
func stream(ended chan<- error, release <-chan bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/stream" {
			return
		}
		done := r.Context().Done()
		for {
			_, _ = io.WriteString(w, "piece")
			w.(http.Flusher).Flush()
			select {
			case <-done:
				ended <- context.Cause(r.Context())
				panic(http.ErrAbortHandler)
			case more := <-release:
				if !more {
					return
				}
			}
		}
	}
}

func (c *client) openStream() io.Reader {
	c.tb.Helper()
	resp, err := http.ReadResponse(c.send("GET /stream"+host+"\r\n").in, nil) //nolint:bodyclose // the connection is closed
	if err == nil {
		_, err = io.ReadFull(resp.Body, make([]byte, len("piece")))
	}
	if err != nil {
		c.tb.Fatal(err)
	}
	return resp.Body
}

func TestASilentStreamEndsWhenItsClientLeaves(t *testing.T) {
	ended := make(chan error, 1)
	c := start(t, Options{}, stream(ended, nil)).send("")
	c.openStream()
	_ = c.Close()
	if cause := <-ended; !errors.Is(cause, ErrClientGone) {
		t.Errorf("the context ended with %v", cause)
	}
}

func TestAStreamOutlastsTheStallTimeoutAndAHalfClose(t *testing.T) {
	t.Parallel()
	release := make(chan bool)
	c := start(t, Options{StallTimeout: watchInterval}, stream(make(chan error, 1), release)).send("")
	body := c.openStream()
	_ = c.CloseWrite()
	for _, more := range []bool{true, false} {
		time.Sleep(3 * watchInterval)
		release <- more
	}
	if rest, err := io.ReadAll(body); string(rest) != "piece" || err != nil {
		t.Errorf("the stream went on with %q and %v", rest, err)
	}
}

func TestAStreamKeepsNoRequestOut(t *testing.T) {
	t.Parallel()
	for name, opts := range map[string]Options{"slot": {MaxConnections: 1}, "worker": {Workers: memory.NewClass(WorkerMemory)}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ended := make(chan error, 1)
			f := start(t, opts, stream(ended, nil))
			f.send("").openStream()
			f.send("GET /" + host + "\r\n").want(http.StatusOK)
			if cause := <-ended; !errors.Is(cause, map[string]error{"slot": ErrOverloaded, "worker": memory.ErrBusy}[name]) {
				t.Errorf("the context ended with %v", cause)
			}
		})
	}
}

func TestHalfSentHeadsKeepNoRequestOut(t *testing.T) {
	t.Parallel()
	for name, opts := range map[string]Options{"slot": {MaxConnections: 4}, "worker": {Workers: memory.NewClass(4 * WorkerMemory)}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t, opts, echo)
			for range 6 {
				f.send("GET /" + host)
			}
			f.send("GET /" + host + "\r\n").want(http.StatusOK)
		})
	}
}

func TestABodyIsReadWhileTheReplyIsWritten(t *testing.T) {
	serverTLS, clientTLS := tlsConfigs()
	handler := func(w http.ResponseWriter, r *http.Request) {
		pieces, in := io.Pipe()
		go func() {
			_, err := io.Copy(in, r.Body)
			in.CloseWithError(err)
		}()
		for piece := make([]byte, 4); string(piece) != "stop"; {
			_, _ = io.ReadFull(pieces, piece)
			_, _ = w.Write(piece)
			w.(http.Flusher).Flush()
		}
		_ = r.Body.Close()
		_, err := io.ReadAll(pieces)
		_, _ = fmt.Fprint(w, errors.Is(err, ErrBrokenBody), r.TLS != nil)
	}
	for secure, c := range map[bool]*client{
		false: start(t, Options{}, handler).send(""),
		true:  dial(t, startOn(t, "tcp", "127.0.0.1:0", serverTLS, Options{}, handler).addr, clientTLS),
	} {
		resp, err := http.ReadResponse(c.send("PATCH /"+host+"Transfer-Encoding: chunked\r\n\r\n4\r\nping\r\n").in, nil)
		if err != nil {
			t.Fatal(err)
		}
		c.send("4\r\nstop\r\n")
		if got, err := io.ReadAll(resp.Body); string(got) != fmt.Sprint("pingstoptrue ", secure) || err != nil {
			t.Errorf("got %q and %v", got, err)
		}
		_, _ = resp.Body.Close(), c.Close()
	}
}

func TestHeaderLinesAreGivenInOrderUpToALimit(t *testing.T) {
	const date = "Sun, 06 Nov 1994 08:49:37 GMT"
	f := start(t, Options{}, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Date", date)
		_, _ = fmt.Fprint(w, w.(ResponseWriter).RequestHeaders())
	})
	got := f.send("GET /" + host + "x-b: 1\r\nCookie: a=1; b=2\r\nContent-Type: t\r\nContent-Type: t\r\nX-B: 2\r\n\r\n").want(http.StatusOK)
	if got.body != "[{Host a} {X-B 1} {Cookie a=1; b=2} {Content-Type t} {X-B 2}]" || strings.Join(got.header["Date"], "") != date {
		t.Errorf("got %v", got)
	}
	f.send("GET /" + host + strings.Repeat("A: b\r\n", maxHeaders-1) + "\r\n").want(http.StatusOK)
	f.send("GET /" + host + strings.Repeat("A: b\r\n", maxHeaders) + "\r\n").want(http.StatusRequestHeaderFieldsTooLarge)
}
