package server

import (
	"bytes"
	"net"
	"net/http"

	"github.com/valyala/fasthttp"
)

// Parsed, a request's head takes several times its size, and up to 300 KiB if it
// is all short lines. A connection's allowance covers a light head. A heavier one
// takes the rest from Options.HeadMemory, and nothing of it outlasts its request.
const (
	lightHead  = 6 << 10
	lineWeight = 160

	// shortHead is light however it is cut into lines.
	shortHead = 256
)

// A stream is what HTTP runs over: a conn, or TLS on one.
type stream struct {
	net.Conn
	under *conn
}

func connOf(c net.Conn) *conn { return c.(*stream).under }

// Read holds back the start of a long head until its end has come. fasthttp would
// parse the part, and hold it for as long as the client stalls.
func (s *stream) Read(p []byte) (n int, err error) {
	n, err = s.Conn.Read(p)
	if n <= shortHead || s.under.busy.Load() {
		return n, err
	}
	s.under.busy.Store(true)
	for searched := 0; err == nil && n < len(p) && !bytes.Contains(p[searched:n], []byte("\r\n\r\n")); {
		var more int
		more, err = s.Conn.Read(p[n:])
		searched, n = n-3, n+more
	}
	return n, err
}

// admitHead reports whether there is memory for the request's head. It does not
// wait for any, since waiting would hold the memory that is lacking.
func (x *exchange) admitHead(h *fasthttp.RequestHeader) bool {
	raw := h.RawHeaders()
	excess := int64(2*len(raw) + 3*len(h.RequestURI()) + lineWeight*bytes.Count(raw, []byte{'\n'}) - lightHead)
	if x.heavy = excess > 0; !x.heavy || x.headMemory > 0 { // a rehearsal has taken it already
		return true
	}
	if !x.conn.server.heads.TryAcquire(excess) {
		return false
	}
	x.headMemory = excess
	return true
}

// shedHead drops the buffers that a heavy head grew, which would be kept for reuse.
func (x *exchange) shedHead(ctx *fasthttp.RequestCtx) {
	ctx.Request.Header = fasthttp.RequestHeader{}
	*ctx.Request.URI() = fasthttp.URI{}
	x.request.Header, x.request.values = http.Header{}, nil
}

// releaseHead is called once the reply has gone.
func (x *exchange) releaseHead() {
	if x.headMemory > 0 {
		x.conn.server.heads.Release(x.headMemory)
		x.headMemory = 0
	}
}
