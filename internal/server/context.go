package server

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/nexcached/nexcached/internal/memory"
	"github.com/nexcached/nexcached/internal/socket"
)

// watchInterval is how often the clients of waiting requests are looked at.
const watchInterval = 100 * time.Millisecond

// The causes with which a request's context ends while its handler runs.
var (
	// ErrOverloaded asks the handler to answer at once, since its connection's slot is needed.
	// If it is its worker that is needed, the cause is memory.ErrBusy.
	ErrOverloaded = errors.New("all connections are in use, and of the requests that wait, this one had waited longest")
	ErrClientGone = errors.New("the client has closed its connection")
)

// A requestContext learns from Done that its handler is about to wait. That costs
// the handler a few stores; a request that is still there at the next sweep has its
// client watched.
//
// Request after request uses the same one, until Done is called. Children may then
// refer to it, so it ends with its request, and the next gets a new one.
type requestContext struct {
	context.Context
	cancel context.CancelCauseFunc
	worker *worker

	watched atomic.Bool  // Done has been called
	queued  atomic.Bool  // for memory
	since   atomic.Int64 // the clock, when the last wait began
	waiting atomic.Bool  // that wait has not ended
}

var _ memory.Queuer = (*requestContext)(nil)

func (ctx *requestContext) Done() <-chan struct{} {
	if !ctx.watched.Swap(true) {
		ctx.worker.markSlow()
	}
	if !ctx.waiting.Load() && !ctx.queued.Load() {
		ctx.since.Store(int64(clock()))
		ctx.waiting.Store(true)
	}
	return ctx.Context.Done()
}

// SetQueued keeps a request that waits its turn for memory from being ended for its slot
// or its worker. That queue moves, or soon refuses it.
func (ctx *requestContext) SetQueued(queued bool) {
	ctx.queued.Store(queued)
	ctx.stopWaiting()
}

// stopWaiting is called when the handler writes. To end its context would not end that.
func (ctx *requestContext) stopWaiting() {
	if ctx.waiting.Load() {
		ctx.waiting.Store(false)
	}
}

// resumeWaiting makes a stream, between its pieces, a request that has waited since it began.
func (ctx *requestContext) resumeWaiting() { ctx.waiting.Store(ctx.since.Load() != 0) }

// waitingFor is zero if ctx is nil or does not wait. Nor does an upload count, which
// waits only for its client.
func (ctx *requestContext) waitingFor(now time.Duration) time.Duration {
	if ctx == nil || !ctx.waiting.Load() || ctx.worker.request.body.unfinished.Load() {
		return 0
	}
	return since(&ctx.since, now)
}

func (w *worker) renewContext() {
	w.ctx = &requestContext{worker: w}
	w.ctx.Context, w.ctx.cancel = context.WithCancelCause(w.parent)
	*w.request.Request = *w.request.WithContext(w.ctx)
}

// endContext is called when the handler has returned.
func (w *worker) endContext() {
	// The sweep may be writing to the output for this request. It checks conn.running
	// under this lock, so from here on the output is the worker's alone.
	w.out.mu.Lock()
	w.conn.running.Store(nil)
	w.out.mu.Unlock()
	if w.ctx.watched.Load() || w.ctx.Err() != nil {
		w.ctx.cancel(nil)
		w.renewContext()
	}
}

// watchClients ends the context of each watched request whose client has gone.
func (s *Server) watchClients() {
	type watchedRequest struct {
		*conn
		ctx *requestContext
	}
	var watched []watchedRequest
	s.mu.Lock()
	for c := range s.conns {
		if ctx := c.running.Load(); ctx != nil && ctx.watched.Load() {
			watched = append(watched, watchedRequest{c, ctx})
		}
	}
	s.mu.Unlock()
	for _, request := range watched {
		request.watch(request.ctx)
	}
}

// watch also sends the replies to earlier pipelined requests, which would otherwise
// be held up by the one that waits.
func (c *conn) watch(ctx *requestContext) {
	peer := c.socket.Peer()
	out := &ctx.worker.out
	if !out.mu.TryLock() { // the handler is writing, and will find out by itself
		return
	}
	if c.running.Load() != ctx {
		out.mu.Unlock()
		return
	}
	switch peer {
	case socket.PeerGone:
		ctx.cancel(ErrClientGone)
	case socket.PeerFinished:
		// A client that has hung up and one that has only closed its sending half both
		// sent a FIN. They differ once we write: the first answers with a reset, which
		// the next sweep sees.
		out.writeFirstByte()
	}
	if len(out.buffer) == 0 {
		out.mu.Unlock()
		return
	}
	go func() { // a slow client must not hold up the sweep
		defer out.mu.Unlock()
		out.send()
	}()
}
