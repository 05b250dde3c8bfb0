package readthrough

import (
	"context"
	"errors"
	"net/http"
	"runtime"
	"time"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/memory"
	"github.com/nexcached/nexcached/internal/origin"
)

// loadCost is what a running load holds beside its request: its goroutine's stack, and a short body.
const loadCost = 10<<10 + memory.Small

// A load is one call to an origin, for all the reads that miss an entry together. Once it has
// a slot it has a goroutine of its own, so it outlives the read that started it.
type load struct {
	name    string
	loader  *loader
	forward string
	listed  time.Time

	// Guarded by Reader.mu.
	guard                          *cache.Guard // from its start
	waiters                        int
	started, starterLeft, finished bool

	done    chan struct{}
	outcome // set before done is closed
}

// An outcome is how a load ended.
type outcome struct {
	Result
	err      error
	audience audience
}

// An audience says which of a load's waiters may have its answer.
type audience int

const (
	everyone audience = iota
	// starterOnly is for a private or streamed answer. The others make calls of their own.
	starterOnly
	// unpurged is for an answer that a purge by tag may cover. Reads that began after one start again.
	unpurged
	// viaStore has all of them read the entry, where a slow client holds none of the loader's memory.
	viaStore
)

func (ld *load) deadline() time.Time { return ld.listed.Add(ld.loader.Settings.Timeout) }

// start runs a load with a copy of a read's request. It takes over the slot.
func (r *Reader) start(ld *load, req *Request, s slot) {
	c := newCall(req, ld.loader)
	cost := loadCost + c.Size()
	if err := ld.reserve(cost + ld.loader.Origin.Cost(&c.Request)); err != nil {
		s.free()
		r.fail(ld, err)
		return
	}
	c.Request = c.Clone()
	c.alone = func() bool { return r.waitersOf(ld) <= 1 }
	go func() {
		growStack()
		result := r.run(ld, &c)
		s.free()
		ld.loader.Memory.Release(cost)
		r.finish(ld, result)
	}()
}

// growStack takes a new goroutine's stack to the size that a load needs, in one step and while
// there is nothing to copy. Growing on the way took a twentieth of a miss.
//
//go:noinline
func growStack() {
	var frame [5 << 10]byte
	runtime.KeepAlive(&frame)
}

// reserve does not keep a hit waiting for the memory of its refresh.
func (ld *load) reserve(cost int) error {
	if ld.starterLeft {
		return ld.loader.reserve(cost, time.Time{})
	}
	return ld.loader.reserve(cost, ld.deadline())
}

func (r *Reader) waitersOf(ld *load) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return ld.waiters
}

// fail ends a load that could make no call.
func (r *Reader) fail(ld *load, err error) {
	result := failure(err)
	ld.loader.report(&origin.Request{}, &result, time.Since(ld.listed))
	r.finish(ld, result)
}

func (r *Reader) run(ld *load, c *call) outcome {
	ctx := newCallContext(ld.deadline())
	defer ctx.stop()
	began := time.Now()
	if err := r.store.Claim(ctx, ld.guard, ld.forward == forwardRequest); errors.Is(err, entry.ErrExists) {
		ld.loader.Memory.Release(ld.loader.Origin.Cost(&c.Request))
		return outcome{err: errAgain}
	}
	// In a fleet, the claim may have waited for another instance's load. That time is not ours.
	waited := time.Since(began)
	if waited > time.Millisecond {
		ctx = newCallContext(ld.deadline().Add(waited))
		defer ctx.stop()
	}
	var stale staleEntry
	if ld.forward == forwardStale {
		stale = r.staleEntry(ctx, ld.name)
		c.Stored = stale.revalidatable
	} else if len(c.Identity) > 0 {
		r.opts.Meter.Variant(ld.loader.index, c.Key+c.contentDigest(), c.Identity.All)
	}
	result := r.callAndStore(ctx, ld, c, stale.etag)
	r.pauses.note(ld.name, stale.expires, result.err)
	ld.loader.report(&c.Request, &result, time.Since(ld.listed)-waited)
	return result
}

// A staleEntry is what a load needs of the entry that it is to replace.
type staleEntry struct {
	expires       clock.Instant
	etag          uint64
	revalidatable *entry.Meta
}

func (r *Reader) staleEntry(ctx context.Context, name string) staleEntry {
	it, err := r.store.Get(ctx, name, cache.Read{Again: true})
	if err != nil {
		return staleEntry{}
	}
	defer it.Close()
	if !it.Revalidatable() {
		return staleEntry{expires: it.Expires}
	}
	return staleEntry{expires: it.Expires, etag: it.ETag(), revalidatable: it.Clone()}
}

func (r *Reader) callAndStore(ctx context.Context, ld *load, c *call, staleETag uint64) outcome {
	reply, result := r.call(ctx, c)
	switch {
	case reply == nil:
		return result
	case reply.Status == http.StatusNotModified && reply.Unstored == "":
		return r.renew(ctx, ld, c, reply, staleETag)
	case reply.Unstored == "":
		r.commit(ld, c, &result)
	case reply.IsValue() || reply.NotFound() || c.IsVariant() && reply.Denies(): // any other answer leaves the old copy
		err := r.store.Discard(ld.guard, reply.Tags)
		if result.audience == everyone && (err != nil || reply.Unstored == "tags") {
			result.audience = unpurged
		}
	case result.audience == everyone && reply.Tags != "":
		result.audience = unpurged
	}
	return result
}

// shortLife is the least that an entry must be kept, for a load's waiters to count on finding it.
const shortLife = time.Second

func (r *Reader) commit(ld *load, c *call, result *outcome) {
	e := &c.entry
	e.Key = ld.name
	switch err := r.store.Commit(ld.guard, e); {
	case errors.Is(err, entry.ErrSuperseded):
		result.Detail, result.audience = "superseded", unpurged
	case err != nil:
		result.Detail, result.audience = "unavailable", unpurged
	case len(e.Value) > memory.Small && e.Deadline() > clock.Now().Add(shortLife):
		result.Release()
		result.Stored, result.audience = true, viaStore
	default:
		result.Stored = true
	}
}

// renew takes a 304. If the entry can't be renewed, the load has no value to give. After
// a write its waiters read again; otherwise it asks again, for the whole value.
func (r *Reader) renew(ctx context.Context, ld *load, c *call, reply *origin.Reply, staleETag uint64) outcome {
	renewed := outcome{Result: Result{ForwardStatus: reply.Status, Cookies: reply.Cookies}}
	switch err := r.store.Renew(ld.guard, &reply.Meta, staleETag); {
	case err == nil:
		renewed.Stored, renewed.audience = true, viaStore
		return renewed
	case errors.Is(err, entry.ErrSuperseded):
		renewed.err = errAgain
		return renewed
	}
	c.Stored = nil
	if err := ld.loader.Memory.Reserve(ctx, ld.loader.Origin.Cost(&c.Request)); err != nil {
		return failure(err)
	}
	return r.callAndStore(ctx, ld, c, 0)
}

// finish hands an outcome to the waiters, each of which releases what it is given.
func (r *Reader) finish(ld *load, result outcome) {
	r.store.Release(ld.guard)
	r.mu.Lock()
	r.unlist(ld)
	ld.finished = true
	unwanted := ld.waiters == 0 || result.audience == starterOnly && ld.starterLeft
	if unwanted {
		ld.err, ld.audience = result.err, result.audience
	} else {
		ld.outcome = result
	}
	if ld.Item != nil && ld.audience != starterOnly {
		ld.Item.Share(ld.waiters - 1)
	}
	r.mu.Unlock()
	close(ld.done)
	if unwanted {
		result.Release()
	}
}
