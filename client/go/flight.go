package nexcached

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A flight is one caller's read of a key, and its load if that misses. The process's other callers wait for it.
type flight struct {
	done    chan struct{} // closed once the outcome is set
	outcome outcome
	joined  bool
}

// An outcome is how a flight ended. The zero outcome, of a caller that left, serves nobody.
type outcome struct {
	body   []byte
	found  bool // there is a value
	cached bool // the cache has it
	err    error
	// asOf is a time at which no purge had outdated the value. Say that a load reads a row, the row is changed and
	// purged, and then a caller joins. That caller must not get the old row. It arrived after asOf, and so asks again.
	asOf uint64
}

// flights are those that are under way, by key.
type flights struct {
	clock atomic.Uint64
	mu    sync.Mutex
	byKey map[string]*flight
}

// now returns a time that is later than any that it has returned before.
func (fs *flights) now() uint64 { return fs.clock.Add(1) }

// join returns a key's flight. If there was none, the caller leads it and must finish it.
func (fs *flights) join(key string) (f *flight, leads bool) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if f = fs.byKey[key]; f != nil {
		f.joined = true
		return f, false
	}
	if fs.byKey == nil {
		fs.byKey = map[string]*flight{}
	}
	f = &flight{done: make(chan struct{})}
	fs.byKey[key] = f
	return f, true
}

// forget keeps later callers from joining a flight.
func (fs *flights) forget(key string, f *flight) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if fs.byKey[key] == f {
		delete(fs.byKey, key)
	}
}

func (fs *flights) finish(key string, f *flight, out outcome) {
	fs.forget(key, f)
	if f.joined {
		f.outcome = out
		f.outcome.body = slices.Clone(out.body) // a leader that asked for bytes may change them
	}
	close(f.done)
}

var errOverdue = errors.New("the flight is overdue")

func (f *flight) wait(ctx context.Context, patience time.Duration) (outcome, error) {
	select {
	case <-f.done:
		return f.outcome, f.outcome.err
	case <-time.After(patience):
		return outcome{}, errOverdue
	case <-ctx.Done():
		return outcome{}, ctx.Err()
	}
}

// A loading marks the context of a load, so that a call from inside it does not wait for it.
type loading struct {
	client *shared
	keys   []string
	outer  *loading
	ended  atomic.Bool
}

type loadingKey struct{}

func (c *Client) markLoading(ctx context.Context, keys []string) (marked context.Context, end func()) {
	l := &loading{client: c.shared, keys: keys}
	l.outer, _ = ctx.Value(loadingKey{}).(*loading)
	return context.WithValue(ctx, loadingKey{}, l), func() { l.ended.Store(true) }
}

func (c *Client) isLoading(ctx context.Context, key string) bool {
	for l, _ := ctx.Value(loadingKey{}).(*loading); l != nil; l = l.outer {
		if l.client == c.shared && !l.ended.Load() && slices.Contains(l.keys, key) {
			return true
		}
	}
	return false
}
