package fleet

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
)

const (
	// clusterPartitions is part of the layout: all instances must agree on it.
	clusterPartitions = 64
	clusterSlots      = 16384
)

// A partition is a share of the keys, with a log and an epoch of its own. All of it
// lies in one slot of a Cluster, so that a script can reach it.
type partition struct {
	keys []string // the KEYS of every script

	node         atomic.Pointer[node] // where the last poll succeeded; nil in an outage
	applied      atomic.Pointer[position]
	trustedUntil atomic.Int64 // a clock.Instant
	skew         atomic.Int64 // the server's clock less ours, in milliseconds

	reads, puts, claims, leases combiner

	cleared  atomic.Int64 // the last addition to the backlog that it has had
	clearing sync.Mutex

	pollNow  chan struct{}
	nextPoll atomic.Pointer[chan struct{}] // closed when the next round of polls has ended
}

// A position is a place in a partition's log.
type position struct{ epoch, changes int64 }

func newPartition(name string) *partition {
	p := &partition{keys: []string{name, name + ":never"}, pollNow: make(chan struct{}, 1)}
	p.reads = combiner{script: readScript, header: []string{number(maxInline), number(pageBytes)}, replyBytes: maxInline}
	p.puts = combiner{script: putScript}
	p.claims = combiner{script: claimScript}
	p.leases = combiner{script: leaseScript}
	p.applied.Store(new(position))
	p.nextPoll.Store(new(make(chan struct{})))
	return p
}

// partitionOf puts a key's variants where the key is.
func (s *Store) partitionOf(name string) *partition {
	partitions := *s.partitions.Load()
	if len(partitions) == 1 {
		return partitions[0]
	}
	return partitions[(xxh3.HashString(entry.KeyOf(name))>>32)%uint64(len(partitions))]
}

// trusts reports whether every change to p that is older than trustPeriod has been applied to the near copy.
func (s *Store) trusts(p *partition) bool { return s.now() < clock.Instant(p.trustedUntil.Load()) }

// awaitPoll has the follower poll at once, and returns when it has caught up or failed.
func (p *partition) awaitPoll(ctx context.Context) error {
	polled := *p.nextPoll.Load()
	select {
	case p.pollNow <- struct{}{}:
	default:
	}
	select {
	case <-polled:
		return nil
	case <-time.After(callTimeout):
		return entry.ErrUnreachable
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// serverTime returns an instant on the server's clock, which is the fleet's.
func (p *partition) serverTime(i clock.Instant) int64 {
	if i == clock.Never {
		return int64(i)
	}
	return int64(i) + p.skew.Load()
}

func (p *partition) instant(serverTime int64) clock.Instant {
	if serverTime == int64(clock.Never) {
		return clock.Never
	}
	return clock.Instant(serverTime - p.skew.Load())
}

// setClock takes note of a time that the server read between two instants. The
// skew stays while it fits, so an expiry reads back exactly as it was written.
func (p *partition) setClock(serverTime int64, sent, received clock.Instant) {
	if at := p.instant(serverTime); at < sent-1 || at > received+1 {
		p.skew.Store(serverTime - int64(sent+received)/2)
	}
}

// eachPartition calls work for every partition at once, so that a purge's steps lie close together.
func (s *Store) eachPartition(work func(*partition) error) error {
	var group errgroup.Group
	for _, p := range *s.partitions.Load() {
		group.Go(func() error { return work(p) })
	}
	return group.Wait()
}
