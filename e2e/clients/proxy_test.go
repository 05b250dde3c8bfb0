package clients

import (
	"bytes"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

// A proxy counts what clients send to an instance, even while that is frozen.
type proxy struct {
	*httptest.Server
	t                                                   *testing.T
	connections, leaseReads, extensions, checks, others atomic.Int64
}

func newProxy(t *testing.T, in *harness.Instance) *proxy {
	target, err := url.Parse(in.URL)
	harness.Check(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.Transport, forward.ErrorLog = in.HTTP.Transport, log.New(io.Discard, "", 0)

	p := &proxy{t: t}
	p.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Query().Has("lease") && r.Header.Get("Lease") != "":
			p.extensions.Add(1)
		case r.URL.Query().Has("lease"):
			p.leaseReads.Add(1)
		case r.URL.Path == "/healthz":
			p.checks.Add(1)
		default:
			p.others.Add(1)
		}
		// Read first, or net/http closes the body when the reply starts, which can cut the reply short.
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		forward.ServeHTTP(w, r)
	}))
	p.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			p.connections.Add(1)
		}
	}
	p.Start()
	t.Cleanup(p.Close)
	return p
}

func (p *proxy) awaitLeaseReads(n int64) {
	p.t.Helper()
	eventually(p.t, "the callers' reads", func() bool { return p.leaseReads.Load() >= n })
}

func (p *proxy) wantRequests(leaseReads, others int64) {
	p.t.Helper()
	if p.leaseReads.Load() != leaseReads || p.others.Load() != others {
		p.t.Errorf("got %d lease reads and %d other requests, want %d and %d", p.leaseReads.Load(), p.others.Load(), leaseReads, others)
	}
}
