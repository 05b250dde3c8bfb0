package fleet

import (
	"context"
	"errors"
	"strconv"

	"github.com/valkey-io/valkey-go"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
)

// Every write deals with the near copy before it returns, also after an error:
// Valkey may have applied it all the same.

// What a write expects to find, beside a revision.
const (
	anything = ""
	nothing  = "0"
)

// errUnexpected says that a write did not find what it expected.
var errUnexpected = errors.New("the entry has changed since it was read")

// What put.lua says of an entry, unless it has simply created it.
const (
	putReplaced    = 'r'
	putProvisional = 'p'
	putTooLate     = 't'
	putUnexpected  = 'u'
	putLeaseEnded  = 'l'
)

// Put stores e and removes its key's variants, if cond holds.
func (s *Store) Put(ctx context.Context, e *entry.Entry, cond entry.Condition) (cache.Written, error) {
	p, etag := s.partitionOf(e.Key), e.ETag()
	g := s.near.Guard(e.Key)
	defer s.near.Release(g)
	var outcome byte
	err := s.writeIf(ctx, p, e.Key, cond, func(expected string) (err error) {
		args := append(make([]string, 0, 10), expected, cond.Lease)
		outcome, err = s.put(ctx, p, len(e.Value), p.appendEntry(args, &e.Meta, etag, e.Value))
		if outcome == putUnexpected {
			return errUnexpected
		}
		return err
	})
	switch {
	case err != nil:
		return cache.Written{}, err
	case outcome == putLeaseEnded:
		return cache.Written{}, entry.ErrLeaseEnded
	case outcome == putTooLate:
		s.dropKey(e.Key)
		return cache.Written{}, entry.ErrLeaseEnded
	case outcome == putProvisional:
		s.dropKey(e.Key) // only Valkey knows when it expires
	default:
		s.keepCopy(g, e)
		s.near.DropVariants(e.Key)
	}
	return cache.Written{Created: outcome != putReplaced, ETag: etag}, nil
}

// Check fails as a Put of an entry with this Meta would now, and stores nothing.
func (s *Store) Check(ctx context.Context, m *entry.Meta, cond entry.Condition) error {
	p := s.partitionOf(m.Key)
	return s.writeIf(ctx, p, m.Key, cond, func(string) error {
		if cond.Lease == "" {
			return nil
		}
		holds, err := s.call(ctx, p, holdsScript, 0, cond.Lease, m.Key, string(m.Tags))
		if err == nil && integer(holds) == 0 {
			return entry.ErrLeaseEnded
		}
		return err
	})
}

// put runs put.lua for one entry, together with others if its value is short.
func (s *Store) put(ctx context.Context, p *partition, size int, args []string) (outcome byte, err error) {
	var (
		outcomes string
		place    int
	)
	if size > maxInline {
		outcomes, err = s.send(ctx, p, putScript, args...)
	} else {
		var reply valkey.ValkeyMessage
		reply, place, err = s.combine(ctx, p, &p.puts, args...)
		outcomes = text(reply)
	}
	if err != nil {
		return 0, err
	}
	return outcomes[place], nil
}

// writeIf checks cond's ETags against key's entry, and has write apply to that very
// revision. If another write comes between the two, it starts again. If cond fails
// the near copy goes, so a client that is told to read again sees why.
func (s *Store) writeIf(ctx context.Context, p *partition, key string, cond entry.Condition, write func(expected string) error) error {
	for {
		expected, err := s.expectation(ctx, p, key, cond)
		if err != nil {
			s.near.DropCopy(key)
			return err
		}
		err = write(expected)
		if errors.Is(err, errUnexpected) {
			continue
		}
		if errors.Is(err, entry.ErrUnreachable) {
			s.dropKey(key)
		}
		return err
	}
}

func (s *Store) expectation(ctx context.Context, p *partition, key string, cond entry.Condition) (string, error) {
	if !cond.NamesETags() {
		return anything, nil
	}
	r, err := s.read(ctx, p, key)
	if err != nil && !isMiss(err) {
		return "", err
	}
	switch present := r != nil && r.Present(clock.Now()); {
	case present && cond.Holds(true, r.etag):
		return number(r.revision), nil
	case !present && cond.Holds(false, 0):
		return nothing, nil
	}
	return "", entry.ErrCondition
}

// Incr adds by to key's value. An absent key starts at zero and lives until expires. If
// that is zero, it stays absent and the error is entry.ErrCondition.
func (s *Store) Incr(ctx context.Context, key string, by int64, expires clock.Instant) (int64, error) {
	p := s.partitionOf(key)
	ifAbsent := ""
	if expires != 0 {
		ifAbsent = number(p.serverTime(expires))
	}
	reply, err := s.call(ctx, p, incrScript, 0, key, number(by), ifAbsent, labels(entry.Attributes{ContentType: entry.CounterType}))
	switch text(reply) {
	case "absent":
		s.near.DropCopy(key) // as in writeIf
		return 0, entry.ErrCondition
	case "integer":
		return 0, entry.ErrNotInteger
	case "overflow":
		return 0, entry.ErrOverflow
	}
	s.dropKey(key)
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(text(reply), 10, 64)
}
