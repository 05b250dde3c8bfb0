package server

import (
	"errors"
	"io"
	"net/http"

	"github.com/valyala/fasthttp"
)

// Value is a body that is already in memory, in parts.
type Value = interface {
	Parts(yield func([]byte) bool)
	Close() error
}

const (
	// copyLimit is the size up to which a Value fits in the write buffer with its headers.
	copyLimit = writeBuffer - 512
	// gatherParts is the most parts that go into one system call.
	gatherParts = 64
	// lightReply is how much of headers and writes a connection's allowance covers.
	lightReply = 2 << 10
)

var errNotSent = errors.New("the body is not being sent")

// A reply is an http.ResponseWriter. It buffers what is written, so anything long
// goes through Send or Stream, which hold no copy.
type reply struct {
	conn    *conn
	ctx     *fasthttp.RequestCtx
	header  http.Header
	started bool
	weight  int
	source  source

	appendPart func([]byte) bool
}

func (r *reply) init(c *conn) {
	r.conn, r.header = c, http.Header{}
	r.appendPart = func(part []byte) bool {
		r.ctx.Response.AppendBody(part)
		return true
	}
	r.source.conn, r.source.gather = c, r.source.gatherPart
}

func (r *reply) begin(ctx *fasthttp.RequestCtx) {
	r.ctx, r.started = ctx, false
	clear(r.header)
	ctx.Response.Header.DisableNormalizing()
}

// shed drops the buffers that a heavy reply grew, which would be kept for reuse.
func (r *reply) shed() {
	if r.weight > lightReply {
		r.ctx.Response = fasthttp.Response{}
	}
	r.weight = 0
}

func (r *reply) Header() http.Header { return r.header }

// AddHeader adds a header, with no detour through the map. The value is copied.
func (r *reply) AddHeader(name, value string) {
	r.weight += len(value)
	r.ctx.Response.Header.Add(name, value)
}

func (r *reply) WriteHeader(status int) {
	if r.started {
		return
	}
	r.started = true
	r.ctx.SetStatusCode(status)
	if len(r.header) == 0 {
		return
	}
	for name, values := range r.header {
		for _, value := range values {
			r.AddHeader(name, value)
		}
	}
}

func (r *reply) Write(p []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	r.weight += len(p)
	r.ctx.Response.AppendBody(p)
	return len(p), nil
}

// Send makes value, of size bytes, the body, and closes it once it is sent.
func (r *reply) Send(size int, value Value) {
	if size > 0 && size <= copyLimit {
		value.Parts(r.appendPart)
		_ = value.Close()
		return
	}
	r.source.value, r.source.size = value, size
	r.sendLater(size)
}

// Stream makes the body whatever write writes, after the handler has returned.
// Write is called exactly once, with a failing writer if no body is sent. If it
// fails, the client sees the reply break off.
func (r *reply) Stream(write func(io.Writer) error) {
	r.source.write = write
	if r.source.unframed = !r.ctx.Request.Header.IsHTTP11(); !r.source.unframed {
		r.sendLater(-1)
		return
	}
	// HTTP/1.0 has no chunks: the body goes round fasthttp, and ends with the connection.
	r.sendLater(0)
	r.ctx.Response.Header.Del("Content-Length")
	r.ctx.SetConnectionClose()
}

// sendLater hands the source to fasthttp. The headers are flushed into the corked
// conn, and leave it in one system call with the body's first part.
func (r *reply) sendLater(size int) {
	r.ctx.Response.SetBodyStream(&r.source, size)
	r.ctx.Response.ImmediateHeaderFlush = true
	r.conn.corked = true
}
