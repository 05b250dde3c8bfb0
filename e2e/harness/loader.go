package harness

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"
)

// Loader is a webhook that records its calls, and answers them with a handler or holds them for the test.
type Loader struct {
	URL string

	t       testing.TB
	held    chan *Call
	mu      sync.Mutex
	handler http.HandlerFunc
	calls   []*Call
}

// Call is one request that a [Loader] got.
type Call struct {
	*http.Request

	answer chan http.HandlerFunc
}

// NewLoader starts a loader on loopback. With a nil handler it holds every call: see [Loader.Next].
func NewLoader(t testing.TB, handler http.HandlerFunc) *Loader {
	l := &Loader{t: t, held: make(chan *Call), handler: handler}
	server := httptest.NewServer(http.HandlerFunc(l.serve))
	t.Cleanup(server.Close)
	l.URL = server.URL
	return l
}

func (l *Loader) serve(w http.ResponseWriter, r *http.Request) {
	call := &Call{Request: r.Clone(r.Context()), answer: make(chan http.HandlerFunc, 1)}
	l.mu.Lock()
	l.calls = append(l.calls, call)
	handler := l.handler
	l.mu.Unlock()

	for offer := l.held; handler == nil; {
		select {
		case offer <- call:
			offer = nil
		case handler = <-call.answer:
		case <-l.t.Context().Done():
			panic(http.ErrAbortHandler)
		}
	}
	handler(w, r)
}

// Serve replaces the handler for calls yet to come; nil holds them.
func (l *Loader) Serve(handler http.HandlerFunc) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.handler = handler
}

// Next waits for a held call, which stays open until the test answers it or ends.
func (l *Loader) Next() *Call {
	l.t.Helper()
	select {
	case call := <-l.held:
		return call
	case <-time.After(Patience):
		l.t.Fatal("the loader was not called")
		return nil
	}
}

// Calls returns every call so far, oldest first.
func (l *Loader) Calls() []*Call {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.calls)
}

// WantCalls expects the number of calls so far.
func (l *Loader) WantCalls(n int) {
	l.t.Helper()
	if got := len(l.Calls()); got != n {
		l.t.Errorf("the loader was called %d times, want %d", got, n)
	}
}

// Serve answers a held call with a handler.
func (c *Call) Serve(handler http.HandlerFunc) { c.answer <- handler }

// Answer answers a held call with 200.
func (c *Call) Answer(body string, headers ...string) {
	c.Serve(Respond(http.StatusOK, body, headers...))
}

// Respond returns a handler with a fixed reply. A Content-Length beyond the body makes a cut-off one.
func Respond(status int, body string, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		addHeaders(w.Header(), headers)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body) // the caller may have left
	}
}
