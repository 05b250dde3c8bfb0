package server

import (
	"errors"
	"io"

	"github.com/valyala/fasthttp"
)

// maxTrailers bounds the fields after a chunked body. Nothing uses them, but
// fasthttp parses them at the cost of a head.
const maxTrailers = 512

var (
	// errRehearsal is what a handler reads while the client waits for 100 Continue.
	errRehearsal = errors.New("the body has not been asked for yet")
	errTrailers  = errors.New("the trailers are too long")
)

// A body counts its bytes, because fasthttp ends a truncated one with plain io.EOF.
type body struct {
	from   *fasthttp.Request
	over   *stream
	left   int64 // negative for chunks that have not ended
	wanted bool  // it was read during a rehearsal
}

func (b *body) Read(p []byte) (int, error) {
	switch {
	case b.left == 0:
		return 0, io.EOF
	case !b.from.IsBodyStream():
		b.wanted = true
		return 0, errRehearsal
	case b.left < 0:
		return b.readChunks(p)
	}
	n, err := b.from.BodyStream().Read(p)
	if b.left -= int64(n); err == io.EOF && b.left > 0 {
		return n, io.ErrUnexpectedEOF
	}
	return n, err
}

// readChunks lets one connection at a time parse, so that however many send long
// trailers, only one set of them is in memory.
func (b *body) readChunks(p []byte) (int, error) {
	turn := &b.over.under.server.chunkTurn
	turn.Lock()
	defer turn.Unlock()
	b.over.turn = turn
	n, err := b.from.BodyStream().Read(p)
	if b.over.turn = nil; err == io.EOF && longTrailers(&b.from.Header) {
		err = errTrailers
	}
	if err == io.EOF {
		b.left = 0
	} else if err != nil {
		b.from.Header = fasthttp.RequestHeader{}
	}
	return n, err
}

func longTrailers(h *fasthttp.RequestHeader) bool {
	size := 0
	for name := range h.Trailers() {
		for _, value := range h.PeekAllTrailer(string(name)) {
			if size += len(name) + len(value) + len(": \r\n"); size > maxTrailers {
				return true
			}
		}
	}
	return false
}

func (*body) Close() error { return nil }
