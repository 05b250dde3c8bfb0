package fleet

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/entry"
)

const (
	// batchBytes ends a call of many writes, with the one that passes it.
	batchBytes = 128 << 10
	// parallelPartitions is how many partitions a batch works on at once.
	parallelPartitions = 8
)

// PutAll stores entries, those of one key in order.
func (s *Store) PutAll(ctx context.Context, entries []entry.Entry) error {
	defer func() {
		for i := range entries {
			s.dropKey(entries[i].Key)
		}
	}()
	_, err := s.inCalls(len(entries), describe(entries), func(p *partition, indexes []int) (int64, error) {
		var args []string
		for _, i := range indexes {
			args = p.appendEntry(append(args, anything, ""), &entries[i].Meta, entries[i].ETag(), entries[i].Value)
		}
		_, err := s.send(ctx, p, putScript, args...)
		return 0, err
	})
	return err
}

// GuardAll opens a guard for an import. It must be released. The follower tells the
// guard of every change in the fleet, so it first applies those that came before.
func (s *Store) GuardAll() (*cache.Guard, error) {
	if err := s.Ping(); err != nil {
		return nil, err
	}
	if err := s.eachPartition(func(p *partition) error { return p.awaitPoll(context.Background()) }); err != nil {
		return nil, err
	}
	s.imports.Add(1)
	g, err := s.near.GuardAll()
	if err != nil {
		s.imports.Add(-1)
	}
	return g, err
}

var errBehind = fmt.Errorf("%w: this instance can't keep up with the fleet's changes", entry.ErrUnreachable)

// Import stores entries, and counts them. It skips a key that is present, or that any
// instance has changed since g was opened.
func (s *Store) Import(ctx context.Context, g *cache.Guard, entries []entry.Entry) (stored int, err error) {
	const mostTries = 8
	return s.inCalls(len(entries), describe(entries), func(p *partition, indexes []int) (int64, error) {
		for range mostTries {
			stored, err := s.importOnce(ctx, p, g, entries, indexes)
			if err != nil {
				return 0, err
			}
			if stored != "behind" {
				return strconv.ParseInt(stored, 10, 64)
			}
			if err := p.awaitPoll(ctx); err != nil {
				return 0, err
			}
		}
		return 0, errBehind
	})
}

func (s *Store) importOnce(ctx context.Context, p *partition, g *cache.Guard, entries []entry.Entry, indexes []int) (string, error) {
	// Before g is asked: it knows of every change up to here, and the script checks the rest.
	applied := p.applied.Load()
	args := []string{number(applied.epoch), number(applied.changes), s.importerSignature()}
	for _, i := range indexes {
		if e := &entries[i]; s.near.Admits(g, e.Key, e.Tags) {
			args = p.appendEntry(args, &e.Meta, e.ETag(), e.Value)
			defer s.near.DropCopy(e.Key) // not dropKey, or the import's own keys would fill its guard
		}
	}
	return s.send(ctx, p, importScript, args...)
}

func describe(entries []entry.Entry) func(int) (key string, bytes int) {
	return func(i int) (string, int) {
		e := &entries[i]
		return e.Key, len(e.Value) + len(e.Tags) + len(e.Origin.Headers)
	}
}

// inCalls divides n elements by partition and then into calls, in order, and adds up the replies. A
// value that must be streamed passes batchBytes, so it comes last in its call, where Store.send looks for it.
func (s *Store) inCalls(n int, element func(int) (key string, bytes int), send func(p *partition, indexes []int) (int64, error)) (int, error) {
	shares := map[*partition][]int{}
	for i := range n {
		key, _ := element(i)
		p := s.partitionOf(key)
		shares[p] = append(shares[p], i)
	}
	var total atomic.Int64
	var group errgroup.Group
	group.SetLimit(parallelPartitions)
	for p, indexes := range shares {
		group.Go(func() error {
			for len(indexes) > 0 {
				taken := 0
				for sum := 0; taken < len(indexes) && sum < batchBytes; taken++ {
					key, bytes := element(indexes[taken])
					sum += entryOverhead + len(key) + bytes
				}
				count, err := send(p, indexes[:taken])
				if err != nil {
					return err
				}
				total.Add(count)
				indexes = indexes[taken:]
			}
			return nil
		})
	}
	err := group.Wait()
	return int(total.Load()), err
}
