package fleet

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/valkey-io/valkey-go"
	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"

	"github.com/nexcached/nexcached/internal/cache"
)

const (
	// clusterPartitions is part of the format: all instances must agree on it.
	clusterPartitions = 64
	clusterSlots      = 16384
	// sideBySide is how many partitions one request works on at once.
	sideBySide = 8
)

// A partition is a share of the keys, with a log and a lease of its own. All of
// it lies in one slot of a Cluster, so that a script can reach it.
type partition struct {
	client valkey.Client
	keys   []string // the KEYS of every script

	// reach is nil in an outage. Its context ends when one is noticed.
	reach atomic.Pointer[context.Context]
	// trusted is the cache.Instant until which near copies may be used. It is
	// Never in an outage, when the only copies are loads that are kept for a second.
	trusted atomic.Int64
	epoch   atomic.Int64
	skew    atomic.Int64 // the server's clock less ours, in milliseconds
}

func newPartition(client valkey.Client, name string) *partition {
	p := &partition{client: client, keys: []string{name, name + ":never"}}
	p.trusted.Store(int64(cache.Never))
	return p
}

// divide returns one partition for a single primary. For a Cluster it finds a
// name in each of clusterPartitions equal ranges of slots.
func divide(client valkey.Client, prefix string) []*partition {
	if client.Mode() != valkey.ClientModeCluster {
		return []*partition{newPartition(client, prefix+"{0}")}
	}
	partitions := make([]*partition, clusterPartitions)
	for n, found := 0, 0; found < len(partitions); n++ {
		name := fmt.Sprintf("%s{%d}", prefix, n)
		probe := client.B().Get().Key(name).Build()
		if i := int(probe.Slot()) * len(partitions) / clusterSlots; partitions[i] == nil {
			partitions[i] = newPartition(client, name)
			found++
		}
	}
	return partitions
}

func (s *Store) partitionOf(key string) *partition {
	partitions := *s.partitions.Load()
	return partitions[(xxh3.HashString(key)>>32)%uint64(len(partitions))]
}

func (p *partition) trusts(now cache.Instant) bool { return now < cache.Instant(p.trusted.Load()) }

// leased reports whether every change that is over a second old has been applied.
func (p *partition) leased(now cache.Instant) bool {
	until := cache.Instant(p.trusted.Load())
	return now < until && until != cache.Never
}

// serverTime returns an instant on the server's clock, which is the fleet's.
func (p *partition) serverTime(i cache.Instant) int64 {
	if i == cache.Never {
		return int64(i)
	}
	return int64(i) + p.skew.Load()
}

func (p *partition) instant(serverTime int64) cache.Instant {
	if serverTime == int64(cache.Never) {
		return cache.Never
	}
	return cache.Instant(serverTime - p.skew.Load())
}

// setClock takes note of a time that the server read between two instants. The
// skew stays while it fits, so an expiry reads back exactly as it was written.
func (p *partition) setClock(serverTime int64, sent, received cache.Instant) {
	if at := p.instant(serverTime); at < sent-1 || at > received+1 {
		p.skew.Store(serverTime - int64(sent+received)/2)
	}
}

// spread calls work for each partition that has any of n keys, with their indexes in order.
func (s *Store) spread(n int, key func(int) string, work func(p *partition, indexes []int) error) error {
	shares := map[*partition][]int{}
	for i := range n {
		p := s.partitionOf(key(i))
		shares[p] = append(shares[p], i)
	}
	var group errgroup.Group
	group.SetLimit(sideBySide)
	for p, indexes := range shares {
		group.Go(func() error { return work(p, indexes) })
	}
	return group.Wait()
}
