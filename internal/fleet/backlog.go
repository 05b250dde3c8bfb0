package fleet

import (
	"context"
	"maps"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/nexcached/nexcached/internal/entry"
)

// backlogBytes bounds the backlog. Past it, whole loaders are purged instead.
const backlogBytes = 256 << 10

// A backlog holds the removals that followed writes through a loader, and that Valkey did
// not take. The origin has changed all the same, so they are made before any other call.
type backlog struct {
	added atomic.Int64 // the number of the last addition

	mu       sync.Mutex
	removals map[entry.Selector]overdue
	bytes    int
}

type overdue struct {
	number int64
	loader string // its prefix
}

func (b *backlog) add(selectors []entry.Selector, loader string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	next := overdue{b.added.Load() + 1, strings.Clone(loader)}
	for _, sel := range selectors {
		sel.Prefix, sel.Tags = strings.Clone(sel.Prefix), entry.Tags(strings.Clone(string(sel.Tags)))
		b.put(sel, next)
	}
	if b.bytes > backlogBytes {
		narrow := b.removals
		b.removals, b.bytes = nil, 0
		for _, removal := range narrow {
			b.put(entry.Selector{Prefix: removal.loader}, overdue{next.number, removal.loader})
		}
	}
	b.added.Store(next.number)
}

func (b *backlog) put(sel entry.Selector, removal overdue) {
	if b.removals == nil {
		b.removals = map[entry.Selector]overdue{}
	}
	if _, held := b.removals[sel]; !held {
		b.bytes += backlogCost(sel)
	}
	b.removals[sel] = removal
}

func backlogCost(sel entry.Selector) int { return 128 + len(sel.Prefix) + len(sel.Tags) }

// after returns the removals that were added after a number, and the last one's number.
func (b *backlog) after(number int64) (selectors []entry.Selector, last int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for sel, removal := range b.removals {
		if removal.number > number {
			selectors = append(selectors, sel)
		}
	}
	return selectors, b.added.Load()
}

// trim forgets the removals that all partitions have had.
func (b *backlog) trim(partitions []*partition) {
	b.mu.Lock()
	defer b.mu.Unlock()
	cleared := b.added.Load()
	for _, p := range partitions {
		cleared = min(cleared, p.cleared.Load())
	}
	maps.DeleteFunc(b.removals, func(sel entry.Selector, removal overdue) bool {
		if removal.number <= cleared {
			b.bytes -= backlogCost(sel)
		}
		return removal.number <= cleared
	})
}

func (s *Store) hasBacklog(p *partition) bool { return p.cleared.Load() != s.backlog.added.Load() }

// clearBacklog makes the removals that p has yet to have.
func (s *Store) clearBacklog(p *partition) error {
	if !s.hasBacklog(p) {
		return nil
	}
	p.clearing.Lock()
	defer p.clearing.Unlock()
	selectors, last := s.backlog.after(p.cleared.Load())
	if _, err := s.removeIn(context.Background(), p, selectors); err != nil {
		return err
	}
	p.cleared.Store(last)
	s.backlog.trim(*s.partitions.Load())
	return nil
}
