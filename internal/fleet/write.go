package fleet

import (
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/nexcached/nexcached/internal/cache"
)

// Every write deals with the near copy before it returns, also after an error:
// Valkey may have applied it all the same.

// What a write expects to find, beside a revision, and its reply when it doesn't.
const (
	anything   = ""
	nothing    = "0"
	unexpected = -1
)

// elementBytes is what a key or an entry of a batch counts as, beside its text.
const elementBytes = 256

// Put stores e, if cond holds.
func (s *Store) Put(e *cache.Entry, cond cache.Condition) (cache.Written, error) {
	p, etag, w := s.partitionOf(e.Key), e.ETag(), s.near.watch(e.Key)
	replaced, err := s.provided(p, e.Key, cond, func(expected string) (int64, error) {
		return s.send(p, s.scripts.put, p.appendEntry([]string{expected}, e, etag)...)
	})
	if err == nil {
		s.near.Beat(e.Key)
		if it := s.near.Mirror(e, etag, w.advance); it != nil {
			_ = it.Close()
		}
	}
	return cache.Written{Created: replaced == 0, ETag: etag}, err
}

// Delete removes key if cond holds, and reports whether it was present.
func (s *Store) Delete(key string, cond cache.Condition) (bool, error) {
	p := s.partitionOf(key)
	deleted, err := s.provided(p, key, cond, func(expected string) (int64, error) {
		return s.send(p, s.scripts.delete, expected, key)
	})
	if err == nil {
		s.near.written(key)
	}
	return deleted == 1, err
}

// provided checks cond against key's entry, and has write apply to that very
// revision. If another write comes between the two, it starts again. After an
// error the near copy is gone, so a client that is told to read again sees why.
func (s *Store) provided(p *partition, key string, cond cache.Condition, write func(expected string) (int64, error)) (int64, error) {
	for {
		expected, err := s.expectation(p, key, cond)
		if err != nil {
			s.near.outdated(key)
			return 0, err
		}
		n, err := write(expected)
		if err != nil {
			s.near.written(key)
		}
		if n != unexpected {
			return n, err
		}
	}
}

func (s *Store) expectation(p *partition, key string, cond cache.Condition) (string, error) {
	if !cond.Given() {
		return anything, nil
	}
	records, err := s.read(p, 0, key)
	if err != nil {
		return "", err
	}
	r := p.decode(records[0])
	switch present := r != nil && r.Present(cache.Now()); {
	case present && cond.Holds(true, r.etag):
		return number(r.revision), nil
	case !present && cond.Holds(false, 0):
		return nothing, nil
	}
	return "", cache.ErrCondition
}

// Add stores e, unless its key is present (cache.ErrExists).
func (s *Store) Add(e *cache.Entry) error {
	p := s.partitionOf(e.Key)
	n, err := s.send(p, s.scripts.put, p.appendEntry([]string{nothing}, e, e.ETag())...)
	if n == unexpected {
		return cache.ErrExists
	}
	s.near.written(e.Key)
	return err
}

// PutAll stores entries, those of one key in order.
func (s *Store) PutAll(entries []cache.Entry) error {
	_, err := s.batch(s.scripts.put, len(entries), func(i int) string { return entries[i].Key },
		func(p *partition, args []string, i int) []string {
			return p.appendEntry(args, &entries[i], entries[i].ETag())
		})
	return err
}

// DeleteAll removes keys, and counts those that were present.
func (s *Store) DeleteAll(keys []string) (int, error) {
	return s.batch(s.scripts.delete, len(keys), func(i int) string { return keys[i] },
		func(_ *partition, args []string, i int) []string { return append(args, keys[i]) })
}

// batch writes n elements, many to a call, and adds up the replies.
func (s *Store) batch(sc script, n int, key func(int) string, add func(p *partition, args []string, i int) []string) (int, error) {
	var total atomic.Int64
	err := s.spread(n, key, func(p *partition, indexes []int) error {
		args, bytes := []string{anything}, 0
		for done, i := range indexes {
			from := len(args)
			args, bytes = add(p, args, i), bytes+elementBytes
			for _, arg := range args[from:] {
				bytes += len(arg)
			}
			// A long value must come last, for send to see it.
			if bytes < callBytes && len(args[len(args)-1]) <= maxInline && done < len(indexes)-1 {
				continue
			}
			count, err := s.send(p, sc, args...)
			if err != nil {
				return err
			}
			total.Add(count)
			args, bytes = args[:1], 0
		}
		return nil
	})
	for i := range n {
		s.near.written(key(i))
	}
	return int(total.Load()), err
}

// Incr adds by to key's value. An absent key starts at zero and lives until expires.
func (s *Store) Incr(key string, by int64, expires cache.Instant) (int64, error) {
	p := s.partitionOf(key)
	reply, err := s.call(p, s.scripts.incr, key, number(by), number(p.serverTime(expires)), labels(&cache.Meta{ContentType: cache.CounterType}))
	switch text(reply) {
	case "integer":
		return 0, cache.ErrNotInteger
	case "overflow":
		return 0, cache.ErrOverflow
	}
	if s.near.written(key); err != nil {
		return 0, err
	}
	return strconv.ParseInt(text(reply), 10, 64)
}

// Purge removes the entries that sel covers, by its tags or else its prefix, and
// beats the loads that it covers. It counts the entries that were present.
func (s *Store) Purge(sel cache.Selector) (int, error) {
	if len(sel.Prefix) > cache.MaxKey || strings.Contains(sel.Prefix, "\n") {
		return 0, nil // it covers no key, and would not fit in a line of the log
	}
	defer s.near.purged(sel)
	change := prefixChange + sel.Prefix
	if sel.Tags != "" {
		change = tagsChange + string(sel.Tags)
	}
	var (
		purged atomic.Int64
		group  errgroup.Group
	)
	group.SetLimit(sideBySide)
	for _, p := range *s.partitions.Load() {
		group.Go(func() error {
			for from := sel.Prefix; ; {
				reply, err := s.call(p, s.scripts.purge, from, sel.Prefix, string(sel.Tags), change)
				if err != nil {
					return err
				}
				purged.Add(integer(array(reply)[0]))
				if from = text(array(reply)[1]); from == "" {
					return nil
				}
			}
		})
	}
	err := group.Wait()
	return int(purged.Load()), err
}
