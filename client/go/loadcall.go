package nexcached

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
)

var errPanicked = errors.New("nexcached: another caller's load of this key panicked")

// A loadCall is one call of GetOrLoad or GetOrLoadMany, or one refresh.
type loadCall[T any] struct {
	client  *Client
	options Options
	adjust  []Adjust[T]
	load    func(context.Context, []string) (map[string]T, error)

	values  map[string]T // the result so far
	pending []string     // the keys that are still to be read
}

func newLoadCall[T any](c *Client, options Options, adjust []Adjust[T], load func(context.Context, []string) (map[string]T, error)) *loadCall[T] {
	options.Lease = cmp.Or(options.Lease, defaultLease)
	return &loadCall[T]{client: c, options: options, adjust: adjust, load: load, values: map[string]T{}}
}

func (c *loadCall[T]) newLeases() *leases { return &leases{client: c.client, length: c.options.Lease} }

// share gets one key by joining its flight, or by leading one.
func (c *loadCall[T]) share(ctx context.Context, key string) (outcome, error) {
	if c.client.isLoading(ctx, key) {
		return c.lead(ctx, key, false, func(outcome) {})
	}
	flights := &c.client.flights
	arrived, ask := flights.now(), true
	for ctx.Err() == nil {
		f, leads := flights.join(key)
		if leads {
			return c.lead(ctx, key, ask, func(out outcome) { flights.finish(key, f, out) })
		}
		out, err := f.wait(ctx, 2*c.options.Lease)
		switch {
		case errors.Is(err, errOverdue):
			flights.forget(key, f)
			ask = false
		case err != nil:
			return outcome{}, err
		case out.asOf < arrived:
		case !out.found:
			return out, nil
		default:
			value, err := decode[T](slices.Clone(out.body))
			if err == nil {
				c.values[key] = value
				return out, nil
			}
		}
	}
	return outcome{}, ctx.Err()
}

// lead gets one key, from the cache if ask is set and else by a load, and passes the outcome to finish.
func (c *loadCall[T]) lead(ctx context.Context, key string, ask bool, finish func(outcome)) (outcome, error) {
	held, shared := c.newLeases(), outcome{err: errPanicked}
	defer held.release(func() { finish(shared) })

	out, err := c.readOrLoad(ctx, key, ask, held)
	shared = out
	if contextError(ctx) == nil { // a caller's own deadline is no failure of the others
		shared.err = err
	}
	return out, err
}

func (c *loadCall[T]) readOrLoad(ctx context.Context, key string, ask bool, held *leases) (outcome, error) {
	if ask {
		asOf := c.client.flights.now()
		found, err := c.read(ctx, []string{key}, held, c.client.lookUpOne)
		if err != nil {
			return outcome{}, err
		}
		if body, hit := found.bodies[key]; hit {
			return outcome{body: body, found: true, cached: true, asOf: asOf}, nil
		}
	}
	// Whoever failed to load this key may have had the other pending ones too. One load serves them all.
	others := c.pending
	c.pending = nil
	_, err := c.read(ctx, others, held, c.client.lookUpMany)
	if err != nil {
		return outcome{}, err
	}
	outcomes, err := c.loadAndStore(ctx, append([]string{key}, c.missing(others)...), held)
	return outcomes[key], err
}

// loadPending reads the pending keys, and loads the misses. If mayWait is set, those that others hold stay pending.
func (c *loadCall[T]) loadPending(ctx context.Context, mayWait bool) error {
	held := c.newLeases()
	defer held.release(func() {})

	keys := c.pending
	c.pending = nil
	found, err := c.read(ctx, keys, held, c.client.lookUpMany)
	if err != nil {
		return err
	}
	if mayWait {
		c.pending = found.pending
	}
	_, err = c.loadAndStore(ctx, without(c.missing(keys), c.pending), held)
	return err
}

// read adds the cached values to the result, and starts to refresh the stale ones. An entry that does not decode is
// deleted and read again, for its lease. During an outage every key is a miss.
func (c *loadCall[T]) read(ctx context.Context, keys []string, held *leases, lookUp lookupFunc) (lookup, error) {
	if len(keys) == 0 {
		return lookup{}, nil
	}
	found := held.acquire(ctx, keys, lookUp)
	unusable := c.accept(ctx, found, held)
	if len(unusable) > 0 && found.err == nil {
		_, found.err = c.client.Delete(ctx, unusable...)
	}
	if len(unusable) > 0 && found.err == nil {
		again := held.acquire(ctx, unusable, lookUp)
		c.accept(ctx, again, held)
		maps.Copy(found.bodies, again.bodies)
		found.pending, found.err = append(found.pending, again.pending...), again.err
	}
	switch {
	case ctx.Err() != nil:
		return lookup{}, ctx.Err()
	case errors.Is(found.err, ErrUnavailable):
		c.client.report(found.err)
		return found, nil
	case found.err == nil:
		c.client.outageReported.Store(false)
	}
	return found, found.err
}

// accept decodes what was found. It takes out the entries that don't decode, and returns their keys.
func (c *loadCall[T]) accept(ctx context.Context, found lookup, held *leases) (unusable []string) {
	var stale []string
	for key, body := range found.bodies {
		value, err := decode[T](body)
		if err != nil {
			unusable = append(unusable, key)
			delete(found.bodies, key)
			continue
		}
		c.values[key] = value
		if found.tokens[key] != "" {
			stale = append(stale, key)
		}
	}
	if len(stale) > 0 {
		c.client.refreshes.Add(1)
		go newLoadCall(c.client, c.options, c.adjust, c.load).refresh(ctx, stale, held.split(stale))
	}
	return unusable
}

func (c *loadCall[T]) refresh(ctx context.Context, keys []string, held *leases) {
	defer held.release(c.client.refreshes.Done)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), maxLease)
	defer cancel()
	defer func() {
		// The caller can't recover a panic on this goroutine, so it would end the process.
		cause := recover()
		if cause != nil {
			c.client.onError(fmt.Errorf("nexcached: a refresh panicked: %v", cause))
		}
	}()
	_, err := c.loadAndStore(ctx, keys, held)
	if err != nil {
		c.client.onError(fmt.Errorf("nexcached: a refresh failed: %w", err))
	}
}

// loadAndStore adds the loaded values to the result, and stores those that it has a lease for.
func (c *loadCall[T]) loadAndStore(ctx context.Context, keys []string, held *leases) (map[string]outcome, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	loadStart := c.client.flights.now()
	loaded, err := c.runLoad(ctx, keys, held)
	if err != nil {
		return nil, err
	}

	outcomes := make(map[string]outcome, len(keys))
	var entries []entry
	for _, key := range keys {
		value, found := loaded[key]
		if !found {
			outcomes[key] = outcome{asOf: loadStart}
			continue
		}
		options := adjusted(c.options, value, c.adjust)
		e, err := newEntry(key, value, options)
		if err != nil {
			return nil, err
		}
		c.values[key], err = decode[T](e.body) // so that a miss returns just what a hit will
		if err != nil {
			return nil, err
		}
		outcomes[key] = outcome{body: e.body, found: true, asOf: loadStart}
		if options.TTL >= 0 || c.options.TTL < 0 { // a call's own negative TTL is a mistake, which the server names
			entries = append(entries, e)
		}
	}

	writeStart := c.client.flights.now()
	stored, err := held.store(entries)
	if err != nil {
		return nil, err
	}
	for key := range stored {
		outcomes[key] = outcome{body: outcomes[key].body, found: true, cached: true, asOf: writeStart}
	}
	return outcomes, nil
}

func (c *loadCall[T]) runLoad(ctx context.Context, keys []string, held *leases) (map[string]T, error) {
	stop := held.keep()
	defer stop()
	ctx, end := c.client.markLoading(ctx, keys)
	defer end()
	return c.load(ctx, slices.Clone(keys))
}

func (c *loadCall[T]) missing(keys []string) []string {
	return slices.DeleteFunc(slices.Clone(keys), func(key string) bool {
		_, found := c.values[key]
		return found
	})
}

// distinct returns the keys in their order, each once.
func distinct(keys []string) []string { return without(keys, nil) }

// without returns the keys that are not among the others, in their order and each once.
func without(keys, others []string) []string {
	seen := make(map[string]bool, len(keys))
	for _, key := range others {
		seen[key] = true
	}
	var kept []string
	for _, key := range keys {
		if !seen[key] {
			kept = append(kept, key)
		}
		seen[key] = true
	}
	return kept
}
