package fleet

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nexcached/nexcached/internal/entry"
)

// Delete removes key and its variants if cond holds, and reports whether it was present.
func (s *Store) Delete(ctx context.Context, key string, cond entry.Condition) (bool, error) {
	p, present := s.partitionOf(key), false
	err := s.writeIf(ctx, p, key, cond, func(expected string) error {
		reply, err := s.call(ctx, p, deleteScript, 0, expected, key)
		if integer(reply) < 0 {
			return errUnexpected
		}
		present = integer(reply) == 1
		return err
	})
	if err == nil {
		s.dropKey(key)
	}
	return present, err
}

// DeleteAll removes keys, and counts those that were present.
func (s *Store) DeleteAll(ctx context.Context, keys []string) (int, error) {
	defer func() {
		for _, key := range keys {
			s.dropKey(key)
		}
	}()
	return inSteps(func() (int, error) {
		return s.inCalls(len(keys), func(i int) (string, int) { return keys[i], 0 }, func(p *partition, indexes []int) (int64, error) {
			args := []string{anything}
			for _, i := range indexes {
				args = append(args, keys[i])
			}
			deleted, err := s.call(ctx, p, deleteScript, 0, args...)
			return integer(deleted), err
		})
	})
}

// Purge removes the entries that sel covers, and ends the loads and leases that it
// covers. It counts the values, stale ones and variants too.
func (s *Store) Purge(ctx context.Context, sel entry.Selector) (int, error) {
	defer s.dropSelected(sel)
	return s.removeEverywhere(ctx, sel)
}

// Invalidate follows a write through a loader. It removes the entries of each path, with
// any query and all variants, and those that groups covers if it has tags. What Valkey
// can't take now is kept in the backlog.
func (s *Store) Invalidate(ctx context.Context, paths []string, groups entry.Selector) error {
	var selectors []entry.Selector
	for _, path := range paths {
		selectors = append(selectors, entry.Selector{Prefix: path, Exact: true}, entry.Selector{Prefix: path + "?"})
	}
	if groups.Tags != "" {
		selectors = append(selectors, groups)
	}
	if _, err := s.removeEverywhere(ctx, selectors...); err != nil {
		s.backlog.add(selectors, groups.Prefix)
	}
	return s.near.Invalidate(ctx, paths, groups)
}

// inSteps runs a removal that takes many calls, and returns its count. The rule in
// removals.lua needs those to lie within the margin:
//
//  1. The first call removes a page. A page that is made in the next second is provisional.
//  2. Over a second later, the page is made again, from a row that is still there.
//  3. The last call removes the row, and the page keeps it.
//
// So a slow removal is made once more. It then finds little, and is quick.
func inSteps(remove func() (int, error)) (int, error) {
	began := time.Now()
	count, err := remove()
	if err == nil && time.Since(began) > margin {
		_, err = remove()
	}
	return count, err
}

func (s *Store) removeEverywhere(ctx context.Context, selectors ...entry.Selector) (int, error) {
	declareWait(ctx)
	ctx = context.WithoutCancel(ctx) // a purge's last step tells the other instances that it is complete
	return inSteps(func() (int, error) {
		var total atomic.Int64
		err := s.eachPartition(func(p *partition) error {
			count, err := s.removeIn(ctx, p, selectors)
			total.Add(count)
			return err
		})
		return int(total.Load()), err
	})
}

// removeIn deletes the keys of the exact selectors in one partition, and purges by the others.
func (s *Store) removeIn(ctx context.Context, p *partition, selectors []entry.Selector) (purged int64, err error) {
	const perCall = 16
	for some := range slices.Chunk(selectors, perCall) {
		var (
			keys   []string
			purges []purge
		)
		for _, sel := range some {
			switch {
			case len(sel.Prefix) > entry.MaxKey || strings.ContainsAny(sel.Prefix, "\n\x00"):
				// It covers no key, and would not fit in a line of the log.
			case !sel.Exact:
				purges = append(purges, purge{sel, sel.Prefix})
			case sel.Prefix != "" && s.partitionOf(sel.Prefix) == p:
				keys = append(keys, sel.Prefix)
			}
		}
		if len(keys) > 0 {
			if _, err := s.callAhead(ctx, p, deleteScript, 0, append([]string{anything}, keys...)...); err != nil {
				return purged, err
			}
		}
		for len(purges) > 0 {
			var count int64
			if count, purges, err = s.purgeSlices(ctx, p, purges); err != nil {
				return purged, err
			}
			purged += count
		}
	}
	return purged, nil
}

// A purge is one that is under way in a partition.
type purge struct {
	entry.Selector
	from string // the name to go on from
}

// purgeSlices takes one step of each purge, and returns those that have more to do.
func (s *Store) purgeSlices(ctx context.Context, p *partition, purges []purge) (purged int64, unfinished []purge, err error) {
	var args []string
	for _, next := range purges {
		args = append(args, next.from, next.Prefix, string(next.Tags), purgeChange(next.Selector))
	}
	reply, err := s.callAhead(ctx, p, purgeScript, 0, args...)
	for i, outcome := range array(reply) {
		fields := array(outcome)
		purged += integer(fields[0])
		if from := text(fields[1]); from != "" {
			unfinished = append(unfinished, purge{purges[i].Selector, from})
		}
		for _, key := range array(fields[2]) {
			s.dropKey(text(key))
		}
	}
	return purged, unfinished, err
}
