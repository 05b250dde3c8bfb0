package readthrough

import (
	"context"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/nexcached/nexcached/internal/memory"
	"github.com/nexcached/nexcached/internal/origin"
)

// Origin is where a loader gets values from. See origin.Client for each method.
type Origin interface {
	Check(key string) error
	Fetch(ctx context.Context, req origin.Request) (*origin.Reply, error)
}

// Loader is the keys with one prefix, and their origin.
type Loader struct {
	Settings *origin.Loader
	Origin   Origin
	Memory   *memory.Class // for all that its loads hold
}

// A loader is a Loader with its limits. A call holds one token, of own or of shared.
type loader struct {
	Loader
	index       int
	log         zerolog.Logger
	own, shared chan struct{}
	// The reads that wait for its loads, and those of them that a batch has started
	// before their turn. Both are guarded by Reader.mu.
	waiters, waitersAhead int
}

// newLoaders gives a named loader all its calls for itself. The unnamed ones share
// theirs, but each keeps half of an equal part, so that a slow one can't take them all.
func newLoaders(opts Options) []*loader {
	var all, unnamed []*loader
	for i, given := range opts.Loaders {
		l := &loader{Loader: given, index: i}
		l.log = opts.Log.Sample(&zerolog.BurstSampler{Burst: 5, Period: 10 * time.Second})
		all = append(all, l)
		if l.Settings.Named {
			l.own = make(chan struct{}, l.Settings.Concurrency)
		} else {
			unnamed = append(unnamed, l)
		}
	}
	if len(unnamed) == 0 {
		return all
	}
	total := unnamed[0].Settings.Concurrency
	kept := (total/len(unnamed) + 1) / 2
	shared := make(chan struct{}, total-kept*len(unnamed))
	for _, l := range unnamed {
		l.own, l.shared = make(chan struct{}, kept), shared
	}
	return all
}

func (r *Reader) loaderOf(key string) *loader {
	for _, l := range r.loaders {
		if strings.HasPrefix(key, l.Settings.Prefix) {
			return l
		}
	}
	return nil
}

// A slot is the right to make one call: the channel that holds its token.
type slot chan struct{}

func (s slot) free() { <-s }

// trySlot returns nil if the loader has no slot free.
func (l *loader) trySlot() slot {
	for _, tokens := range [...]chan struct{}{l.own, l.shared} {
		select {
		case tokens <- struct{}{}:
			return tokens
		default:
		}
	}
	return nil
}

// awaitSlot returns nil if ctx ends first.
func (l *loader) awaitSlot(ctx context.Context) slot {
	if s := l.trySlot(); s != nil {
		return s
	}
	select {
	case l.own <- struct{}{}:
		return l.own
	case l.shared <- struct{}{}:
		return l.shared
	case <-ctx.Done():
	}
	return nil
}
