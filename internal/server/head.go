package server

import (
	"bytes"
	"errors"
	"net/http"

	"github.com/valyala/fasthttp"
	"golang.org/x/sync/semaphore"

	"github.com/nexcached/nexcached/internal/transit"
)

// Parsed, a request's head takes several times its size, and up to 300 KiB if it
// is all short lines. A connection's allowance covers a light head. A heavier one
// takes the rest from Options.HeadMemory, and nothing of it outlasts its request.
const (
	lightHead  = 6 << 10
	lineWeight = 160
	// heaviestHead caps the weight of bytes that only may be a head, such as a body of line ends.
	heaviestHead = 2*maxHeaders + lineWeight*maxHeaders/len("a:\r\n")
)

var errHeadMemory = errors.New("requests with long headers hold all the memory set aside for them; retry shortly, or send fewer headers")

var endOfHead = []byte("\r\n\r\n")

func weigh(text []byte) int {
	requestLine, headers, _ := bytes.Cut(text, []byte{'\n'})
	return 4*len(requestLine) + 2*len(headers) + lineWeight*bytes.Count(headers, []byte{'\n'})
}

// A head is the account of a connection's current request.
type head struct {
	memory  *semaphore.Weighted
	weight  int
	ended   bool
	refused bool

	lastRead []byte // in fasthttp's buffer, where pipelined requests wait their turn
	heaviest int    // of the heads that it may hold; zero until needed
}

func (h *head) taken() int64 { return int64(max(h.weight-lightHead, 0)) }

// admit weighs what was read, before it is parsed. If the head's end was split or
// pipelined, it goes unseen, and the body's first read is weighed too.
func (h *head) admit(text []byte) bool {
	if h.lastRead, h.heaviest = text, 0; h.ended {
		return true
	}
	if h.weight == 0 {
		text = bytes.TrimLeft(text, "\r\n")
	}
	text, _, h.ended = bytes.Cut(text, endOfHead)
	return h.add(weigh(text))
}

// begin is called before a head is parsed. One that has no weight yet came in with
// an earlier request, somewhere in the last read.
func (h *head) begin() {
	if h.weight > 0 {
		return
	}
	if h.heaviest == 0 {
		for text := range bytes.SplitSeq(h.lastRead, endOfHead) {
			h.heaviest = max(h.heaviest, weigh(text))
		}
	}
	if !h.add(h.heaviest) {
		clear(h.lastRead) // fails to parse
	}
}

// add waits briefly for room.
func (h *head) add(weight int) bool {
	weight = min(weight, heaviestHead-h.weight)
	need := int64(h.weight+weight-lightHead) - h.taken()
	if h.refused = h.refused || need > 0 && !transit.Acquire(h.memory, need); !h.refused {
		h.weight += weight
	}
	return !h.refused
}

// release is called once the reply has gone.
func (h *head) release() {
	if taken := h.taken(); taken > 0 {
		h.memory.Release(taken)
	}
	h.weight, h.ended = 0, false
}

// shedHead drops the buffers that a heavy head grew, which would be kept for reuse.
func (x *exchange) shedHead(ctx *fasthttp.RequestCtx) {
	ctx.Request.Header = fasthttp.RequestHeader{}
	*ctx.Request.URI() = fasthttp.URI{}
	x.request.Header, x.request.values = http.Header{}, nil
}
