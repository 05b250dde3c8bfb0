package readthrough

import (
	"context"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/memory"
)

// A waiter is one read's interest in a load. It must be awaited, or leave.
type waiter struct {
	load    *load
	forward string // why the read needs it
	starter bool
	// ahead says that the read is a batch's, whose turn has not come.
	ahead bool
	// tagsPurged says that some tag was purged between the load's start and the read's.
	tagsPurged bool
}

// join finds the load of a key that a read may share, or starts one. Stale is the
// entry that it would replace, or nil.
func (r *Reader) join(ctx context.Context, req *Request, l *loader, forward string, stale *cache.Item) (Result, *waiter, error) {
	failed := Result{Forward: forward, Detail: "failed"}
	if err := l.Origin.Check(req.Key); err != nil {
		return failed, nil, err
	}
	failed.Detail = "unavailable"
	if ctx.Err() != nil {
		return failed, nil, context.Cause(ctx)
	}
	w := &waiter{forward: forward, ahead: req.ahead}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.mayWait(l, req.ahead) {
		return failed, nil, memory.ErrBusy
	}
	if req.Mode != Always {
		w.load, w.tagsPurged = r.shareable(req.Key)
	}
	if w.load == nil {
		w.load, w.starter = r.newLoad(req, l, stale), true
		if w.load == nil {
			return failed, nil, memory.ErrBusy
		}
		r.startShared(w.load)
	}
	w.load.add(w)
	w.load.keepReply = w.load.keepReply || req.keepReply
	return Result{}, w, nil
}

// Beyond so many waiters, a loader gets another only while there is memory for other requests.
const (
	assuredWaiters = 16
	headroom       = 2 << 20
)

// mayWait keeps the reads that pile up on a sick origin from taking the last of a small memory.
// Batches read ahead only as far as keeps the loader's calls busy.
func (r *Reader) mayWait(l *loader, ahead bool) bool {
	if ahead && l.waitersAhead >= l.Settings.Concurrency {
		return false
	}
	if !ahead && l.waiters < assuredWaiters {
		return true
	}
	if !r.opts.Memory.TryReserve(headroom) {
		return false
	}
	r.opts.Memory.Release(headroom)
	return true
}

// shareable returns key's load, unless there is none or a write has overtaken it.
func (r *Reader) shareable(key string) (_ *load, tagsPurged bool) {
	ld := r.loads[key]
	if ld == nil {
		return nil, false
	}
	ok, tagsPurged := r.store.Shareable(ld.guard)
	if !ok {
		return nil, false
	}
	return ld, tagsPurged
}

func (r *Reader) startShared(ld *load) {
	if ld.force {
		ld.guard = r.store.GuardAlone(ld.Key)
	} else {
		ld.guard = r.store.Guard(ld.Key)
	}
	r.loads[ld.Key] = ld
	r.launch(ld)
}

// refresh starts a load that nobody waits for, unless one is under way. With no
// slot free it starts none, which bounds the number of refreshes.
func (r *Reader) refresh(req *Request, l *loader, stale *cache.Item) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if running, _ := r.shareable(req.Key); running != nil || l.Origin.Check(req.Key) != nil {
		return
	}
	s := l.trySlot()
	if s == nil {
		return
	}
	ld := r.newLoad(req, l, stale)
	if ld == nil {
		s.free()
		return
	}
	ld.slot, ld.started = s, true
	r.startShared(ld)
}

func (ld *load) add(w *waiter) {
	ld.waiters++
	ld.loader.waiters++
	if w.ahead {
		ld.waitersAhead++
		ld.loader.waitersAhead++
	}
}

// leave ends the interest of a waiter that is not ahead. A load that has started goes on; one that is
// still queued, and has no waiter left, is dropped.
func (r *Reader) leave(w *waiter) {
	ld := w.load
	r.mu.Lock()
	defer r.mu.Unlock()
	if ld.finished { // and has counted this waiter among those who close its Item
		res := ld.result
		res.Release()
		return
	}
	ld.waiters--
	ld.loader.waiters--
	if ld.abandoned() {
		r.unlist(ld)
		ld.abandon()
	}
}

func (r *Reader) unlist(ld *load) {
	if r.loads[ld.Key] == ld {
		delete(r.loads, ld.Key)
	}
}

// await returns a read's answer, once its load has finished.
func (r *Reader) await(ctx context.Context, req *Request, w *waiter) (Result, error) {
	res, err := r.receive(ctx, req, w)
	res.Forward = w.forward
	if w.forward == "stale" && isTransient(err) {
		return r.orStale(ctx, req.Key, res, err)
	}
	return res, err
}

func (r *Reader) receive(ctx context.Context, req *Request, w *waiter) (Result, error) {
	ld := w.load
	select {
	case <-ld.done:
	case <-ctx.Done(): // the client has gone, or the server needs its connection
		r.leave(w)
		return Result{Detail: "unavailable"}, context.Cause(ctx)
	}
	res, err := ld.result, ld.err
	res.Collapsed = !w.starter
	switch {
	case ld.private && !w.starter:
		res.Release()
		return r.loadUnshared(ctx, req, ld.loader)
	case w.tagsPurged && ld.tagsInDoubt:
		// The load began, then a purge of its tags was acknowledged, then this read began.
		// The purge may be the one that kept the reply from being stored.
		res.Release()
		return Result{}, errAgain
	case ld.inStore:
		return r.readStored(ctx, req, res)
	case res.Stored && req.Touch > 0:
		touched := Result{}
		touched.Item, _ = r.store.Get(ctx, req.Key, cache.Read{Touch: req.Touch, Again: true})
		touched.Release()
	}
	return res, err
}

// readStored gets a load's value from the store, where a slow client holds none of the
// loader's memory. Whatever the store has now is at least as new.
func (r *Reader) readStored(ctx context.Context, req *Request, res Result) (Result, error) {
	var err error
	res.Item, err = r.store.Get(ctx, req.Key, cache.Read{Touch: req.Touch, Again: true})
	switch {
	case loadable(err): // it was evicted, or its life was very short; and it may be again
		req.keepReply = true
		return Result{}, errAgain
	case err != nil:
		return Result{Detail: "unavailable"}, err
	case res.Item.NotFound():
		return res, ErrNotFound
	}
	return res, nil
}

// loadUnshared makes a call of its own for a read that waited for a private reply.
func (r *Reader) loadUnshared(ctx context.Context, req *Request, l *loader) (Result, error) {
	ld := r.newLoad(req, l, nil)
	if ld == nil {
		return Result{Detail: "unavailable"}, memory.ErrBusy
	}
	w := &waiter{load: ld, starter: true}
	r.mu.Lock()
	ld.add(w)
	r.mu.Unlock()
	r.launch(ld)
	return r.receive(ctx, req, w)
}
