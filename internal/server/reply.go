package server

import (
	"errors"
	"net/http"
	"strconv"
	"sync"
)

// shortBody is the most that is held back of a body of undeclared length. A body that
// ends within it gets a Content-Length, and a longer one is sent in chunks.
const shortBody = 4 << 10

var heldBodies = sync.Pool{New: func() any { return new([shortBody]byte) }}

// ResponseWriter is what a handler's http.ResponseWriter can be asserted to.
//
// The body of a reply to HEAD, and of a 204 or 304, is dropped. A body that is shorter
// than declared, or a panic with http.ErrAbortHandler, breaks the reply off.
type ResponseWriter interface {
	http.ResponseWriter
	http.Flusher

	// RequestHeader returns the lines of a request's header joined by commas, or "".
	// The name must be canonical.
	RequestHeader(name string) string
	HasRequestHeader(name string) bool
	// RequestHeaders returns all of the request's header lines, in order. They must not be changed.
	RequestHeaders() []Field
	// AddHeader copies a header into the reply. One with an invalid name is dropped, and
	// control characters in a value become spaces. Connection and Transfer-Encoding
	// are the server's, and are dropped too. A Date replaces the server's.
	AddHeader(name, value string)
	// AddValidHeader is AddHeader with no checks, for a header that has passed them before and
	// is none that the server treats apart: not those above, Content-Type or Content-Length.
	AddValidHeader(name, value string)
	// SetLength declares the body's length, before the first write.
	SetLength(n int)
	// WriteParts writes each part, in as few system calls as it can.
	WriteParts(parts [][]byte) error
}

// A reply is the ResponseWriter. It decides how the body is framed.
type reply struct {
	worker *worker
	replyHead

	status  int // zero until WriteHeader
	length  int // declared; negative if it is not
	written int
	held    []byte // of a body of undeclared length

	dropsBody bool
	closes    bool // the connection ends with this reply
	failure   error
}

var _ ResponseWriter = (*reply)(nil)

func (r *reply) begin() {
	r.resetHead()
	r.status, r.length, r.written = 0, -1, 0
	r.worker.out.chunked, r.closes, r.failure = false, false, nil
}

// release drops the buffers that WorkerMemory does not cover.
func (r *reply) release() {
	if r.held != nil {
		heldBodies.Put((*[shortBody]byte)(r.held[:shortBody]))
		r.held = nil
	}
	if cap(r.fields) > ordinaryFields {
		r.fields = nil
	}
	if cap(r.contentType) > ordinaryFields {
		r.contentType = nil
	}
}

func (r *reply) RequestHeaders() []Field { return r.worker.request.parser.fields }

func (r *reply) RequestHeader(name string) string {
	value, _ := r.worker.request.parser.lookUp(name)
	return value
}

func (r *reply) HasRequestHeader(name string) bool {
	_, found := r.worker.request.parser.lookUp(name)
	return found
}

func (r *reply) SetLength(n int) {
	if r.written == 0 && !r.worker.out.replying {
		r.length = n
	}
}

func (r *reply) WriteHeader(status int) {
	if r.status != 0 || status < http.StatusOK {
		return
	}
	r.status = status
	r.dropsBody = !r.hasLength() || r.worker.request.Method == http.MethodHead
	if len(r.header) == 0 {
		return
	}
	for name, values := range r.header {
		for _, value := range values {
			r.AddHeader(name, value)
		}
	}
	r.header = nil
}

// hasLength reports whether the status allows a body, and so a length.
func (r *reply) hasLength() bool {
	return r.status != http.StatusNoContent && r.status != http.StatusNotModified
}

func (r *reply) Write(p []byte) (int, error) {
	if err := r.WriteParts([][]byte{p}); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (r *reply) WriteParts(parts [][]byte) error {
	r.WriteHeader(http.StatusOK)
	r.worker.ctx.stopWaiting()
	size := 0
	for _, p := range parts {
		size += len(p)
	}
	switch {
	case r.failure != nil:
		return r.failure
	case r.length >= 0 && r.written+size > r.length:
		return http.ErrContentLength
	}
	r.written += size
	if r.dropsBody {
		return nil
	}

	out := &r.worker.out
	out.mu.Lock()
	defer out.mu.Unlock()
	if r.length < 0 && !out.replying && len(r.held)+size <= shortBody && r.canHold() {
		for _, p := range parts {
			r.held = append(r.held, p...)
		}
		return out.err
	}
	r.writeBody(parts, size)
	return out.err
}

func (r *reply) canHold() bool {
	if r.held == nil && r.worker.server.opts.Extras.TryReserve(shortBody) {
		r.worker.extra += shortBody
		r.held = heldBodies.Get().(*[shortBody]byte)[:0]
	}
	return r.held != nil
}

func (r *reply) Flush() {
	r.WriteHeader(http.StatusOK)
	r.worker.ctx.stopWaiting()
	if r.failure != nil {
		return
	}
	out := &r.worker.out
	out.mu.Lock()
	defer out.mu.Unlock()
	r.writeBody(nil, 0)
	out.send()
	r.worker.ctx.resumeWaiting()
}

// writeBody writes the head if it is still due, then what is held, then parts.
func (r *reply) writeBody(parts [][]byte, size int) {
	out := &r.worker.out
	if !out.replying {
		r.writeHead()
	}
	chunk := out.chunked && len(r.held)+size > 0
	if chunk {
		out.hasFirstByte = false
		out.write(strconv.AppendInt(r.scratch[:0], int64(len(r.held)+size), 16))
		out.writeString("\r\n")
	}
	out.write(r.held)
	r.held = r.held[:0]
	out.writeParts(parts, size)
	if chunk {
		out.writeString("\r\n")
	}
}

// finish ends the reply once the handler has, and reports whether the connection can be kept.
func (r *reply) finish(aborted error) (keepAlive bool) {
	w := r.worker
	r.WriteHeader(http.StatusOK)
	if !w.out.replying {
		switch {
		case r.failure != nil:
			w.refuse(w.explain(r.failure))
			return false
		case errors.Is(aborted, errPanic):
			r.status = http.StatusInternalServerError
			w.refuse(r.status, aborted.Error())
			return false
		case aborted != nil && (r.written == 0 || r.dropsBody):
			w.conn.unread = w.request.body.unfinished.Load()
			return false
		case aborted == nil && r.length < 0 && (r.written > 0 || w.request.Method != http.MethodHead):
			r.length = r.written
		}
	}
	r.writeBody(nil, 0)
	w.out.replying = false
	w.conn.unread = w.request.body.unfinished.Load()

	switch {
	case aborted != nil || r.failure != nil || r.written < r.length && !r.dropsBody:
		r.breakOff()
		return false
	case w.out.chunked:
		w.out.hasFirstByte = false
		w.out.writeString("0\r\n\r\n")
	}
	return !r.closes && w.out.err == nil
}

// breakOff keeps a reply from looking whole. One with a length or chunks is visibly
// short, but in HTTP/1.0 an orderly close may be what ends the body.
func (r *reply) breakOff() {
	if w := r.worker; r.length < 0 && !w.out.chunked {
		w.out.send()
		w.out.err = http.ErrAbortHandler
		w.conn.unread = false
		w.conn.socket.ResetOnClose()
	}
}
