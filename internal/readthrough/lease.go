package readthrough

import (
	"context"
	"errors"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/entry"
)

// readOrLease takes what the store said of a key. It answers a miss with a lease, or waits
// for the lease's holder. A batch does not wait, so two of them can't wait for each other.
func (r *Reader) readOrLease(ctx context.Context, req *Request, it *cache.Item, miss error) (Result, error) {
	if miss == nil && it.IsValue() && it.ReadAt < it.Expires.Add(it.StaleWhileRevalidate) {
		res, _ := cached(it, it.ReadAt)
		res.Collapsed = req.again
		if res.Stale {
			r.offerLease(ctx, req, &res)
		}
		return res, nil
	}
	if miss == nil {
		_ = it.Close()
		miss = entry.ErrAbsent
	}
	if !IsMiss(miss) {
		return Result{Detail: "unavailable"}, miss
	}
	token, err := r.store.Lease(ctx, req.Name, req.Lease, req.batch == nil)
	switch {
	case err == nil:
		return Result{Lease: token, Detail: "lease"}, miss
	case errors.Is(err, entry.ErrExists):
		return Result{}, errAgain
	case errors.Is(err, entry.ErrLeased):
		return Result{Detail: "lease-timeout"}, err
	}
	return Result{Detail: "unavailable"}, err
}

// offerLease adds a lease to a stale value, unless another caller is refreshing it.
func (r *Reader) offerLease(ctx context.Context, req *Request, res *Result) {
	if token, err := r.store.Lease(ctx, req.Name, req.Lease, false); err == nil {
		res.Lease, res.Detail = token, "lease"
	}
}
