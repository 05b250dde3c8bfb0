package server

import (
	"bufio"
	"context"
	"errors"
	"iter"
	"net/http"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/nexcached/nexcached/internal/memory"
	"github.com/nexcached/nexcached/internal/socket"
)

// A worker has all that a request needs: buffers, a parser, and a deep stack. A
// connection borrows one while it has requests, so a few of them, warm in the CPU's
// cache, serve any number of connections.
//
// It is a coroutine of its connection's goroutine. To wait for input it yields, and
// the connection resumes it: see conn.step.
type worker struct {
	server *Server
	conn   *conn

	in         *bufio.Reader // shortInput, unless a long head has come
	shortInput *bufio.Reader
	out        output
	request    request
	reply      reply
	parent     context.Context
	ctx        *requestContext

	next  func() (workerState, bool)
	yield func(workerState) bool
	exit  func()

	slow  atomic.Bool // see markSlow
	extra int         // see reserveForRequest
}

// A workerState is why a worker has yielded.
type workerState int

const (
	blocked  workerState = iota // it is in mid-request, and needs input
	idle                        // it has answered all requests, and holds nothing of the connection's
	finished                    // the connection is to be closed
)

func newWorker(s *Server) *worker {
	w := &worker{server: s, parent: s.opts.ConnContext()}
	w.shortInput = bufio.NewReaderSize(input{w}, inputBuffer)
	w.in = w.shortInput
	w.out = output{worker: w, buffer: make([]byte, 0, outputBuffer)}
	w.request.init(w)
	w.reply.worker = w
	w.renewContext()
	w.next, w.exit = iter.Pull(func(yield func(workerState) bool) {
		w.yield = yield
		for yield(w.serve()) {
		}
	})
	return w
}

func (w *worker) resume(c *conn) workerState {
	// A blocked worker has its connection already. If it is another goroutine of the
	// handler that waits for the body, the handler may be reading w.conn for its reply.
	if w.conn == nil {
		w.conn = c
	}
	state, _ := w.next()
	if state != blocked {
		w.conn = nil
	}
	return state
}

func (w *worker) stop() {
	w.exit()
	w.ctx.cancel(nil)
}

// serve answers the connection's requests for as long as it has any.
func (w *worker) serve() workerState {
	err := w.handshake()
	for err == nil {
		err = w.awaitRequest()
		if err == nil && !w.serveRequest() {
			break
		}
	}
	if errors.Is(err, socket.ErrWouldBlock) && !w.conn.closing.Load() {
		return idle
	}
	w.conn.idleSince.Store(0)
	w.conn.unread = w.conn.unread || w.in.Buffered() > 0
	w.conn.headSince.Store(0)
	w.conn.starved = errors.Is(err, memory.ErrBusy)
	w.emptyInput()
	w.conn.dropTLSInput()
	if !w.conn.starved { // else a refusal is still to come
		w.out.close()
	}
	return finished
}

// awaitRequest returns nil if a request has begun to arrive, and socket.ErrWouldBlock if none has.
func (w *worker) awaitRequest() error {
	c := w.conn
	for {
		if w.in.Buffered() == 0 {
			if err := w.out.flush(); err != nil {
				return err
			}
			if w.in != w.shortInput {
				w.emptyInput()
			}
			c.becomeIdle()
			if c.drained && c.tls == nil { // TLS may have input of its own
				return socket.ErrWouldBlock
			}
		}
		first, err := w.in.Peek(1)
		if err != nil && errors.Is(err, socket.ErrWouldBlock) && !c.shrinkTLSInput() {
			c.idleSince.Store(0)
			first, err = w.in.Peek(1)
		}
		if err != nil {
			return err
		}
		if first[0] != '\r' && first[0] != '\n' { // some clients send an empty line after a body
			c.idleSince.Store(0)
			return nil
		}
		_, _ = w.in.Discard(1)
	}
}

// serveRequest answers one request, and reports whether another may follow.
func (w *worker) serveRequest() (keepAlive bool) {
	defer w.endRequest()
	if err := w.request.read(); err != nil {
		if errors.Is(err, errAbandoned) {
			w.emptyInput() // or the connection would linger, and keep its slot
		} else {
			w.refuse(w.explain(err))
		}
		return false
	}
	w.server.requests.Add(1)
	if !w.conn.used.Load() {
		w.conn.used.Store(true)
	}
	if log := &w.server.opts.Log; log.GetLevel() <= zerolog.DebugLevel {
		defer w.logRequest(time.Now())
	}

	w.reply.begin()
	w.conn.running.Store(w.ctx)
	aborted := w.runHandler()
	w.endContext()
	return w.reply.finish(aborted) && !w.conn.bodyClosed.Load()
}

// runHandler returns nil unless the handler panics.
func (w *worker) runHandler() (aborted error) {
	defer func() {
		cause := recover()
		if cause == nil {
			return
		}
		if err, _ := cause.(error); errors.Is(err, http.ErrAbortHandler) {
			aborted = err
			return
		}
		w.server.opts.Log.Error().Interface("panic", cause).Bytes("stack", debug.Stack()).Msg("a handler panicked")
		aborted = errPanic
	}()
	w.conn.handler.ServeHTTP(&w.reply, w.request.Request)
	return nil
}

func (w *worker) logRequest(began time.Time) {
	opts := &w.server.opts
	line := opts.Log.Debug().Str("method", w.request.Method).Str("target", w.request.RequestURI).Int("status", w.reply.status)
	if value, found := w.reply.lookUp(opts.LoggedHeader); found {
		line.Bytes(strings.ReplaceAll(strings.ToLower(opts.LoggedHeader), "-", "_"), value)
	}
	line.Dur("took_ms", time.Since(began)).Msg("request")
}

// An input reads a worker's connection. Replies collect in the output for as long as
// pipelined requests are in the buffer, and are sent before a wait for more.
type input struct{ *worker }

func (in input) Read(p []byte) (int, error) {
	if in.conn.idleSince.Load() == 0 { // else awaitRequest has flushed
		if err := in.out.flush(); err != nil {
			return 0, err
		}
	}
	if in.conn.tls != nil {
		return in.readTLS(p)
	}
	return in.conn.Read(p)
}
