package server

import (
	"bytes"
	"context"
	"net"
	"net/http"

	"github.com/valyala/fasthttp"

	"github.com/nexcached/nexcached/internal/transit"
)

// Parsed, a request's head takes several times its size, and up to 300 KiB if it
// is all short lines. A connection's allowance covers a light head. A heavier one
// takes the rest from Options.HeadMemory, and nothing of it outlasts its request.
const (
	lightHead  = 6 << 10
	lineWeight = 160

	// shortHead is light however it is cut into lines.
	shortHead = 128
)

// excess is what a head takes beyond the allowance.
func excess(requestLine int, headers []byte) int64 {
	return int64(4*requestLine + 2*len(headers) + lineWeight*bytes.Count(headers, []byte{'\n'}) - lightHead)
}

// A stream is what HTTP runs over: a conn, or TLS on one.
type stream struct {
	net.Conn
	under      *conn
	headMemory int64
	refused    bool // for want of that

	muteContinue bool // the next write ends in a 100 that the client did not ask for
}

func connOf(c net.Conn) *conn { return c.(*stream).under }

// Read holds back the start of a request until its head is whole and there is
// memory for it, since fasthttp parses whatever it is given.
func (s *stream) Read(p []byte) (n int, err error) {
	n, err = s.Conn.Read(p)
	if n <= shortHead || s.under.busy.Load() {
		return n, err
	}
	end := bytes.Index(p[:n], endOfHead)
	for more := 0; end < 0 && err == nil && n < len(p); n += more {
		s.under.busy.Store(true)
		more, err = s.Conn.Read(p[n:])
		end = bytes.Index(p[:n+more], endOfHead)
	}
	if end < 0 {
		end = n
	}
	requestLine, headers, _ := bytes.Cut(p[:end], []byte{'\n'})
	if need := excess(len(requestLine), headers); need > 0 && !s.takeHeadMemory(need) {
		s.refused = true
		return copy(p, "\x00\r\n\r\n"), nil // fails to parse, and so gets a reply
	}
	return n, err
}

// Write leaves out an unasked 100 Continue. RFC 9110 allows one, but Node's fetch fails on it.
func (s *stream) Write(p []byte) (int, error) {
	if !s.muteContinue {
		return s.Conn.Write(p)
	}
	s.muteContinue = false
	if _, err := s.Conn.Write(bytes.TrimSuffix(p, []byte("HTTP/1.1 100 Continue\r\n\r\n"))); err != nil {
		return 0, err
	}
	return len(p), nil
}

var endOfHead = []byte("\r\n\r\n")

func (s *stream) takeHeadMemory(need int64) bool {
	ctx, cancel := context.WithTimeout(context.Background(), transit.Patience)
	defer cancel()
	if s.under.server.heads.Acquire(ctx, need) != nil {
		return false
	}
	s.headMemory += need
	return true
}

// releaseHead is called once the reply has gone.
func (s *stream) releaseHead() {
	if s.headMemory > 0 {
		s.under.server.heads.Release(s.headMemory)
		s.headMemory = 0
	}
}

// shedHead drops the buffers that a heavy head grew, which would be kept for reuse.
func (x *exchange) shedHead(ctx *fasthttp.RequestCtx) {
	ctx.Request.Header = fasthttp.RequestHeader{}
	*ctx.Request.URI() = fasthttp.URI{}
	x.request.Header, x.request.values = http.Header{}, nil
}
