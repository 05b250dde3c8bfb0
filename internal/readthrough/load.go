package readthrough

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/memory"
	"github.com/nexcached/nexcached/internal/origin"
)

const (
	// loadCost is what a load holds while it is queued: mostly its goroutine's stack.
	loadCost = 10 << 10
	// idleTime is how long that goroutine waits for another load.
	idleTime = 100 * time.Millisecond
)

// A load is one call to an origin. It has a goroutine of its own, so it outlives the
// read that started it.
type load struct {
	origin.Request
	loader *loader
	guard  *cache.Guard // nil if the load is for one read, and stores nothing
	force  bool
	slot   slot
	cost   int
	// Of the stale entry that the load is to replace, if any.
	staleVersion version
	staleETag    uint64

	ctx context.Context // ends at the loader's timeout, or when the load is abandoned

	// Guarded by Reader.mu.
	abandon               context.CancelFunc
	waiters, waitersAhead int
	keepReply             bool
	started, finished     bool

	// Set before done is closed.
	done        chan struct{}
	result      Result
	err         error
	private     bool // the reply is for the starter alone
	inStore     bool // the value is to be read from the store
	tagsInDoubt bool // a purge may have covered the reply
}

// newLoad returns nil if there is no memory for one.
func (r *Reader) newLoad(req *Request, l *loader, stale *cache.Item) *load {
	ld := &load{loader: l, force: req.Mode == Always, done: make(chan struct{})}
	ld.Key = strings.Clone(req.Key)
	ld.Trace = origin.Trace{Parent: strings.Clone(req.Trace.Parent), State: strings.Clone(req.Trace.State)}
	ld.cost = loadCost + 3*len(ld.Key) + len(ld.Trace.Parent) + len(ld.Trace.State)
	if stale != nil {
		ld.staleVersion = r.backoff.versionOf(&stale.Meta)
	}
	if stale != nil && stale.Revalidatable() && !req.keepReply {
		ld.Stored, ld.staleETag = stale.Clone(), stale.ETag()
		ld.cost += 2 * (len(stale.Tags) + len(stale.Origin.Headers))
	}
	if !r.opts.Memory.TryReserve(ld.cost) {
		return nil
	}
	ld.startTimeout()
	return ld
}

func (ld *load) startTimeout() {
	ld.ctx, ld.abandon = context.WithTimeout(context.Background(), ld.loader.Settings.Timeout)
}

// launch runs a load on a goroutine that has just finished one, or else on a new one.
// Growing a new goroutine's stack takes a tenth of a miss.
func (r *Reader) launch(ld *load) {
	select {
	case r.idle <- ld:
	default:
		go r.work(ld)
	}
}

func (r *Reader) work(ld *load) {
	for linger := time.NewTimer(idleTime); ld != nil; ld = r.awaitLoad(linger) {
		r.run(ld)
	}
}

// awaitLoad returns nil if no load comes in time, or there is no memory to wait in.
func (r *Reader) awaitLoad(linger *time.Timer) *load {
	if !r.opts.Memory.TryReserve(loadCost) {
		return nil
	}
	defer r.opts.Memory.Release(loadCost)
	linger.Reset(idleTime)
	select {
	case ld := <-r.idle:
		return ld
	case <-linger.C:
		return nil
	}
}

// run makes the load, and gives its result to the store and the waiters.
func (r *Reader) run(ld *load) {
	ld.err = r.claimAndCall(ld)
	if ld.slot != nil {
		ld.slot.free()
	}
	if ld.staleVersion != 0 && ld.err != nil && !errors.Is(ld.err, errAgain) && !errors.Is(ld.err, ErrNotFound) {
		r.backoff.failed(ld.staleVersion, isTransient(ld.err))
	}
	if ld.guard != nil {
		r.store.Release(ld.guard)
	}
	r.finish(ld)
	r.opts.Memory.Release(ld.cost)
}

func (r *Reader) claimAndCall(ld *load) error {
	if err := r.claim(ld); err != nil {
		return err
	}
	began := time.Now()
	if ld.slot == nil {
		ld.slot = ld.loader.awaitSlot(ld.ctx)
	}
	if err := r.markStarted(ld); err != nil {
		return err
	}
	var err error
	if ld.slot != nil {
		err = r.call(ld)
	} else {
		ld.result.Detail, err = "timeout", ld.loader.Settings.TimedOut()
	}
	r.report(ld, time.Since(began), err)
	return err
}

// claim fails with errAgain if the load is no longer needed. In a fleet it may wait for
// another instance's load of the key. If that comes to nothing, ours gets its whole timeout.
func (r *Reader) claim(ld *load) error {
	if ld.guard == nil {
		return nil
	}
	began := time.Now()
	if err := r.store.Claim(ld.ctx, ld.guard, ld.force); errors.Is(err, entry.ErrExists) {
		return errAgain
	}
	if time.Since(began) < time.Millisecond {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if ld.abandoned() {
		return errAgain
	}
	ld.abandon()
	ld.startTimeout()
	return nil
}

// markStarted keeps a load from being abandoned, or fails with errAgain if it has been.
func (r *Reader) markStarted(ld *load) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if ld.abandoned() {
		return errAgain
	}
	ld.started = true
	return nil
}

func (ld *load) abandoned() bool { return ld.waiters == 0 && !ld.started }

// call asks the origin, gives its reply to the store, and sets the load's result.
func (r *Reader) call(ld *load) error {
	reply, err := ld.loader.Origin.Fetch(ld.ctx, ld.Request)
	if err == nil && reply.NotModified {
		return r.renew(ld, reply)
	}
	ld.result.ForwardStatus, ld.private = reply.Status, reply.Private
	ld.result.Item = cache.Hold(&reply.Entry, reply.Release)
	if err != nil {
		ld.result.Detail = failureDetail(err)
		if !reply.Relayable {
			ld.result.Release()
		}
		return err
	}
	ld.result.Detail = r.keep(ld, reply)
	ld.result.Stored = ld.result.Detail == ""
	if reply.NotFound() {
		return ErrNotFound
	}
	return nil
}

func failureDetail(err error) string {
	if failure, ok := errors.AsType[*origin.Error](err); ok && failure.Timeout {
		return "timeout"
	}
	return "failed"
}

// keep stores a reply, or else drops the old copy and says why the reply was not stored.
func (r *Reader) keep(ld *load, reply *origin.Reply) (detail string) {
	if ld.guard == nil {
		return cmp.Or(reply.Unstored, "unshared")
	}
	if reply.Unstored != "" {
		err := r.store.Discard(ld.guard, reply.Tags)
		ld.tagsInDoubt = err != nil || reply.Unstored == "tags"
		return reply.Unstored
	}
	err := r.store.Commit(ld.guard, &reply.Entry)
	ld.tagsInDoubt = err != nil
	switch {
	case err == nil:
		return ""
	case errors.Is(err, entry.ErrSuperseded):
		return "superseded"
	}
	return "unavailable"
}

// renew takes a 304. If the entry can't be renewed, the load has no value to give. After
// a write its waiters read again; otherwise it asks again, for the whole value.
func (r *Reader) renew(ld *load, reply *origin.Reply) error {
	ld.result.ForwardStatus = reply.Status
	err := r.store.Renew(ld.guard, &reply.Meta, ld.staleETag)
	switch {
	case err == nil:
		ld.result.Stored, ld.inStore = true, true
		return nil
	case errors.Is(err, entry.ErrSuperseded):
		return errAgain
	}
	ld.Stored = nil
	return r.call(ld)
}

// report counts a load, and logs it if the loader is at fault.
func (r *Reader) report(ld *load, took time.Duration, err error) {
	outcome := cmp.Or(ld.result.Detail, "stored")
	var failure error
	switch fault, fromOrigin := errors.AsType[*origin.Error](err); {
	case ld.result.ForwardStatus == http.StatusNotModified && ld.result.Stored:
		outcome = "revalidated"
	case errors.Is(err, errAgain):
		outcome = "superseded"
	case errors.Is(err, memory.ErrBusy):
		outcome = "unavailable"
	case fromOrigin && fault.CallersFault:
		outcome = "rejected"
	case fromOrigin:
		failure = fault
		ld.loader.log.Warn().Str("loader", ld.loader.Settings.Host()).AnErr("cause", fault.Cause).Msg(fault.Reason)
	}
	r.opts.Observe(ld.loader.index, outcome, took, failure)
}

// finish hands the result to the waiters. A long reply holds the loader's memory, so it
// is let go if they can read it from the store. It is also let go if only batches wait
// that have yet to reach it, and the loads that they wait for now may need that memory.
func (r *Reader) finish(ld *load) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unlist(ld)
	ld.abandon()
	long := ld.result.Item != nil && ld.result.Item.Size > memory.Small
	switch bodies := ld.loader.Memory; {
	case ld.waiters == 0:
		ld.result.Release()
	case long && ld.result.Stored && !ld.keepReply:
		ld.result.Release()
		ld.inStore = true
	case long && ld.waiters == ld.waitersAhead && bodies.Held()+r.opts.MaxValue > bodies.Size():
		ld.result.Release()
		ld.err = errAgain
	case ld.result.Item != nil:
		ld.result.Item.Share(ld.waiters - 1)
	}
	ld.loader.waiters -= ld.waiters
	ld.loader.waitersAhead -= ld.waitersAhead
	ld.finished = true
	close(ld.done)
}
