package readthrough

import (
	"context"
	"errors"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/memory"
	"github.com/nexcached/nexcached/internal/origin"
)

var (
	// errAgain sends a read back to the store.
	errAgain = errors.New("the key changed during the read")
	// errWouldWait ends a local read.
	errWouldWait = entry.ErrRemote
)

// Get reads an entry, and loads it if need be. The Result must be released.
func (r *Reader) Get(ctx context.Context, req Request) (Result, error) {
	for ; ; req.again = true {
		res, err := r.read(ctx, &req)
		if err == nil || !errors.Is(err, errAgain) {
			return res, err
		}
	}
}

func (r *Reader) read(ctx context.Context, req *Request) (Result, error) {
	if req.Mode == Always {
		if l := r.loaderFor(req); l != nil {
			return r.load(ctx, req, l, forwardRequest)
		}
		return Result{}, ErrNoLoader
	}
	it, err := r.store.Get(ctx, req.Name, cache.Read{Touch: req.Touch, Again: req.again, Consistent: req.Consistent, Local: req.local})
	if req.Lease > 0 {
		return r.readOrLease(ctx, req, it, err)
	}
	if err == nil && it.ReadAt < it.Expires {
		return cached(it, it.ReadAt)
	}
	switch l := r.loaderFor(req); {
	case err == nil:
		return r.readStale(ctx, req, it, l)
	case l != nil && loadable(err):
		return r.load(ctx, req, l, forwardMiss)
	}
	return Result{Detail: missDetail(err)}, err
}

// Why a loader is asked.
const (
	forwardMiss    = "uri-miss"
	forwardStale   = "stale"
	forwardRequest = "request"
)

// loaderFor returns nil if the read is to cause no load.
func (r *Reader) loaderFor(req *Request) *loader {
	if req.Mode == Never || req.Lease > 0 {
		return nil
	}
	return r.loaderOf(req.Name)
}

func loadable(miss error) bool {
	return errors.Is(miss, entry.ErrAbsent) || errors.Is(miss, entry.ErrExpired) || errors.Is(miss, entry.ErrUnreachable)
}

func missDetail(miss error) string {
	switch {
	case errors.Is(miss, entry.ErrAbsent):
		return "absent"
	case errors.Is(miss, entry.ErrExpired):
		return "expired"
	}
	return "unavailable"
}

// readStale answers for an entry past its lifetime. L is nil if there is to be no load.
func (r *Reader) readStale(ctx context.Context, req *Request, it *cache.Item, l *loader) (Result, error) {
	now := clock.Now()
	pause := r.pauses.find(req.Name, it.Expires, now)
	switch {
	case now < it.Expires.Add(it.StaleWhileRevalidate):
		if l != nil && pause == nil {
			r.refresh(req, l)
		}
		return cached(it, now)
	case l != nil && pause != nil && pause.transient && mayStandIn(it, now):
		return standIn(it, now, Result{}), nil
	}
	left := it.Expires.Sub(now)
	_ = it.Close()
	if l == nil {
		return Result{Stale: true, TTL: left, Detail: "expired"}, entry.ErrExpired
	}
	res, err := r.load(ctx, req, l, forwardStale)
	if isTransient(err) {
		return r.orStale(ctx, req.Name, res, err)
	}
	return res, err
}

// orStale replaces the result of a load that failed with the old value, if that may
// stand in. It reads the entry again: a write, or the window's end, may have come meanwhile.
func (r *Reader) orStale(ctx context.Context, name string, failed Result, failure error) (Result, error) {
	it, err := r.store.Get(ctx, name, cache.Read{Again: true})
	if err != nil {
		return failed, failure
	}
	now := clock.Now()
	if !mayStandIn(it, now) {
		_ = it.Close()
		return failed, failure
	}
	failed.Release()
	return standIn(it, now, failed), nil
}

func mayStandIn(it *cache.Item, now clock.Instant) bool {
	return it.IsValue() && now < it.Expires.Add(it.StaleIfError)
}

// standIn answers with a stale value in place of a load that failed, or would.
func standIn(it *cache.Item, now clock.Instant, failed Result) Result {
	res, _ := cached(it, now)
	res.Forward, res.ForwardStatus, res.Collapsed = failed.Forward, failed.ForwardStatus, failed.Collapsed
	res.Detail = "stale-if-error"
	return res
}

func cached(it *cache.Item, now clock.Instant) (Result, error) {
	res := Result{Item: it, Cached: true, Stale: now >= it.Expires, TTL: it.Expires.Sub(now)}
	if it.NotFound() {
		res.Detail = "not-found"
	}
	return res, statusError(&it.Attributes)
}

// statusError is nil for a value, and else what the origin's answer means to a read of one.
func statusError(a *entry.Attributes) error {
	switch {
	case a.IsValue():
		return nil
	case a.NotFound():
		return ErrNotFound
	}
	return origin.StatusError(a.Origin.Status)
}

// isTransient reports whether stale-if-error covers a load's failure.
func isTransient(err error) bool {
	failure, ok := errors.AsType[*origin.Error](err)
	return ok && failure.Transient || errors.Is(err, memory.ErrBusy)
}
