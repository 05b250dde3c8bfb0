package readthrough

import (
	"context"
	"strings"
	"time"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/memory"
)

// load answers a read from the entry's load: the one under way, or a new one.
func (r *Reader) load(ctx context.Context, req *Request, l *loader, forward string) (Result, error) {
	if req.local {
		return Result{}, errWouldWait
	}
	res, err := r.awaitLoad(ctx, req, l, forward)
	res.Forward = forward
	return res, err
}

func (r *Reader) awaitLoad(ctx context.Context, req *Request, l *loader, forward string) (Result, error) {
	if err := l.Settings.Check(entry.KeyOf(req.Name)); err != nil {
		return Result{Detail: "failed"}, err
	}
	if err := r.pauses.refusal(req.Name); err != nil {
		return Result{Detail: "retry-after"}, err
	}
	if ctx.Err() != nil {
		return Result{Detail: "unavailable"}, context.Cause(ctx)
	}
	if err := req.batch.beginWait(); err != nil {
		return Result{Detail: "unavailable"}, err
	}
	if r.needsRange(req) {
		return r.passRange(ctx, req, l)
	}
	if l.stalled() && r.opts.Crowded() {
		return Result{Detail: "unavailable"}, memory.ErrBusy
	}
	l.beginWait()
	defer l.waiters.Add(-1)
	w := r.join(req, l, forward)
	if w.queued {
		w.starter = r.queue(ctx, req, w.load)
	}
	select {
	case <-w.load.done:
		return r.receive(ctx, req, w)
	case <-ctx.Done(): // the client has gone, or the server needs its connection
		r.leave(w)
		return Result{Detail: "unavailable"}, context.Cause(ctx)
	}
}

// A waiter is one read's interest in a load.
type waiter struct {
	load    *load
	queued  bool // the load had not started when the read came
	starter bool // the load's request is this read's
	// tagsPurged says that some tag was purged between the load's start and the read's.
	tagsPurged bool
}

// join finds the load that a read may share, or lists a new one.
func (r *Reader) join(req *Request, l *loader, forward string) (w waiter) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if req.Mode != Always {
		w.load, w.tagsPurged = r.shareable(req.Name)
	}
	if w.load == nil {
		w.load = r.list(req.Name, l, forward)
	}
	w.load.waiters++
	w.queued = !w.load.started
	return w
}

// shareable returns an entry's load, unless there is none or a write has overtaken it.
func (r *Reader) shareable(name string) (_ *load, tagsPurged bool) {
	ld := r.loads[name]
	if ld == nil || ld.guard == nil {
		return ld, false
	}
	ok, tagsPurged := r.store.Shareable(ld.guard)
	if !ok {
		return nil, false
	}
	return ld, tagsPurged
}

func (r *Reader) list(name string, l *loader, forward string) *load {
	ld := &load{name: strings.Clone(name), loader: l, forward: forward, listed: time.Now(), done: make(chan struct{})}
	r.loads[ld.name] = ld
	return ld
}

func (r *Reader) unlist(ld *load) {
	if r.loads[ld.name] == ld {
		delete(r.loads, ld.name)
	}
}

// queue waits for a slot on behalf of a load, and reports whether this read started it.
// All of a load's waiters do so, and the first to get one makes the request. So a queued load
// holds no memory or goroutine of its own, and is gone with its last waiter.
func (r *Reader) queue(ctx context.Context, req *Request, ld *load) (starter bool) {
	s, timedOut := ld.loader.awaitSlot(ctx, ld.deadline(), ld.done)
	if s == nil && !timedOut {
		return false
	}
	if !r.markStarted(ld) {
		s.free()
		return false
	}
	if timedOut {
		r.fail(ld, ld.loader.Settings.TimedOut())
	} else {
		r.start(ld, req, s)
	}
	return true
}

// markStarted opens a load's guard, unless another waiter has done so.
func (r *Reader) markStarted(ld *load) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if ld.started {
		return false
	}
	r.open(ld)
	return true
}

func (r *Reader) open(ld *load) {
	ld.started = true
	if ld.forward == forwardRequest {
		ld.guard = r.store.GuardAlone(ld.name)
	} else {
		ld.guard = r.store.Guard(ld.name)
	}
}

// refresh starts a load that nobody waits for, unless one is under way. With no
// slot free it starts none, which bounds the number of refreshes.
func (r *Reader) refresh(req *Request, l *loader) {
	if l.Settings.Check(entry.KeyOf(req.Name)) != nil {
		return
	}
	if ld, s := r.listRefresh(req.Name, l); ld != nil {
		r.start(ld, req, s)
	}
}

func (r *Reader) listRefresh(name string, l *loader) (*load, slot) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if running, _ := r.shareable(name); running != nil {
		return nil, nil
	}
	s := l.trySlot()
	if s == nil {
		return nil, nil
	}
	ld := r.list(name, l, forwardStale)
	ld.starterLeft = true
	r.open(ld)
	return ld, s
}

// leave ends a waiter's interest. A load that has started goes on.
func (r *Reader) leave(w waiter) {
	ld := w.load
	r.mu.Lock()
	finished := ld.finished
	ld.waiters--
	if w.starter {
		ld.starterLeft = true
	}
	if ld.waiters == 0 && !ld.started {
		r.unlist(ld)
	}
	r.mu.Unlock()
	if finished && (ld.audience != starterOnly || w.starter) { // the load has counted on this waiter to release its answer
		res := ld.Result
		res.Release()
	}
}

// receive returns a waiter's answer, once its load has finished.
func (r *Reader) receive(ctx context.Context, req *Request, w waiter) (Result, error) {
	ld := w.load
	res, err := ld.Result, ld.err
	if !w.starter {
		res.Collapsed, res.Cookies = true, nil
	}
	switch {
	case ld.audience == starterOnly && !w.starter:
		return r.passRead(ctx, req, ld.loader)
	case ld.audience == unpurged && w.tagsPurged:
		// The load began, then a purge of its tags was acknowledged, then this read began.
		// The purge may be the one that kept the reply from being stored.
		res.Release()
		return Result{}, errAgain
	case ld.audience == viaStore:
		return r.receiveStored(ctx, req, ld.loader, res)
	case res.Rest != nil && r.needsRange(req):
		res.Release()
		return r.passRange(ctx, req, ld.loader)
	case res.Stored && req.Touch > 0:
		touched := Result{}
		touched.Item, _ = r.store.Get(ctx, req.Name, cache.Read{Touch: req.Touch, Again: true})
		touched.Release()
	}
	return res, err
}

// receiveStored gets a load's answer from the store. Whatever that has now is at least as new.
func (r *Reader) receiveStored(ctx context.Context, req *Request, l *loader, res Result) (Result, error) {
	var err error
	res.Item, err = r.store.Get(ctx, req.Name, cache.Read{Touch: req.Touch, Again: true})
	switch {
	case loadable(err): // it has been removed or evicted, and another load's might be too
		return r.passRead(ctx, req, l)
	case err != nil:
		return Result{Detail: "unavailable"}, err
	}
	return res, statusError(&res.Item.Attributes)
}
