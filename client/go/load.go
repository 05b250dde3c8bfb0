package nexcached

import (
	"context"
	"slices"
)

// GetOrLoad returns a key's value. If there is none, or none that decodes, one caller among all processes runs load
// and stores its result, while the others wait for that. A write, delete or purge during load wins: the result is
// then returned but not stored. If load fails, the callers in this process get its error.
//
// If the cache is unavailable, GetOrLoad runs load and stores nothing. Within [Options.StaleWhileRevalidate] it
// returns the old value, and load runs in the background, on a context that ends after five minutes.
//
// A load that uses the cache should pass on the context that it gets. By that, a call for its own key is known not
// to wait for it.
func GetOrLoad[T any](ctx context.Context, c *Client, key string, options Options, load func(context.Context) (T, error), adjust ...Adjust[T]) (T, error) {
	call := newLoadCall(c, options, adjust, func(ctx context.Context, _ []string) (map[string]T, error) {
		value, err := load(ctx)
		return map[string]T{key: value}, err
	})
	for {
		// There is no value only if the flight was that of a GetOrLoadMany, which may leave a key out.
		out, err := call.share(ctx, key)
		if out.found || err != nil {
			return call.values[key], err
		}
	}
}

// GetOrLoadMany is [GetOrLoad] for many keys, with one read, one call of loadMissing and one write. Only then does it
// wait for the keys that other callers are loading; if they fail, loadMissing is called again. A key that loadMissing
// leaves out is not stored, and is not in the result.
func GetOrLoadMany[T any](ctx context.Context, c *Client, keys []string, options Options, loadMissing func(ctx context.Context, keys []string) (map[string]T, error), adjust ...Adjust[T]) (map[string]T, error) {
	call := newLoadCall(c, options, adjust, loadMissing)
	call.pending = distinct(keys)
	err := call.loadPending(ctx, true)
	for err == nil && len(call.pending) > 0 {
		// No lease is held during this wait, so callers can't wait for each other in a circle.
		least := slices.Min(call.pending)
		call.pending = without(call.pending, []string{least})
		var out outcome
		out, err = call.share(ctx, least)
		if err == nil {
			// After a load that stored nothing, waiting for the next key could be a queue.
			err = call.loadPending(ctx, out.cached)
		}
	}
	if err != nil {
		return nil, err
	}
	return call.values, nil
}
