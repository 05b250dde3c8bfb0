package fleet

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"strconv"
	"strings"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
)

// A place is where a walk goes on. Partitions come in order, and so do the names in each.
// No client may learn a variant's digest, so a variant's place is its rank among its key's.
type place struct {
	partition int
	key       string
	variant   int // from 1; zero for the key itself
}

// next returns the place of a name that comes right after at's.
func (at place) next(partition int, name string) place {
	next := place{partition: partition, key: entry.KeyOf(name)}
	if entry.IsVariant(name) {
		next.variant = 1
		if next.key == at.key {
			next.variant += at.variant
		}
	}
	return next
}

// cursor is a checksum, the partition, the key and any rank.
func (at place) cursor() string {
	body := append([]byte{byte(at.partition)}, at.key...)
	if at.variant > 0 {
		body = strconv.AppendInt(append(body, 0), int64(at.variant), 10)
	}
	return base64.RawURLEncoding.EncodeToString(append(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(body)), body...))
}

func parseCursor(cursor string) (at place, err error) {
	if cursor == "" {
		return at, nil
	}
	if raw, _ := base64.RawURLEncoding.DecodeString(cursor); len(raw) > crc32.Size {
		key, rank, _ := strings.Cut(string(raw[crc32.Size+1:]), "\x00")
		at = place{partition: int(raw[crc32.Size]), key: key}
		at.variant, _ = strconv.Atoi(rank) // checked below
	}
	if at.cursor() != cursor {
		return at, entry.ErrCursor
	}
	return at, nil
}

// walk visits the entries that sel may list, from a place's key on, with values of up to inline bytes.
func (s *Store) walk(ctx context.Context, sel entry.Selector, from place, inline int, visit func(partition int, r *stored) error) error {
	// For the whole walk, since visit may block for long while a page is held.
	if err := s.opts.Values.Reserve(ctx, pageMemory); err != nil {
		return err
	}
	defer s.opts.Values.Release(pageMemory)
	end := sel.Prefix + "\xff"
	if sel.Exact {
		end = sel.Prefix + "\x01"
	}
	partitions := *s.partitions.Load()
	for i, name := from.partition, from.key; i < len(partitions); {
		p := partitions[i]
		reply, err := s.call(ctx, p, listScript, 0, max(name, sel.Prefix), end, string(sel.Tags), flag(sel.Variants || sel.Exact), number(inline), number(pageBytes))
		if err != nil {
			return err
		}
		for _, found := range array(array(reply)[0]) {
			if err := visit(i, p.decode(text(array(found)[0]), array(found)[1])); err != nil {
				return err
			}
		}
		name = text(array(reply)[1])
		if name == "" {
			i++
		}
	}
	return nil
}

var errPageFull = errors.New("the page is full")

// List returns the page of up to limit entries that sel lists. It starts at cursor, which
// may be from any instance, and names a key that sel covers.
func (s *Store) List(ctx context.Context, sel entry.Selector, cursor string, limit int) (cache.Page, error) {
	from, err := parseCursor(cursor)
	if err != nil {
		return nil, err
	}
	return func(yield func(*entry.Meta, int) error) (next string, err error) {
		var at place
		err = s.walk(ctx, sel, from, 0, func(partition int, r *stored) error {
			if !sel.Lists(&r.Meta, clock.Now()) {
				return nil
			}
			at = at.next(partition, r.Key)
			if at.key == from.key && at.variant < from.variant {
				return nil // an earlier page had it
			}
			if limit == 0 {
				next = at.cursor()
				return errPageFull
			}
			limit--
			return yield(&r.Meta, r.size)
		})
		if errors.Is(err, errPageFull) {
			err = nil
		}
		return next, err
	}, s.Ping()
}

// Walk yields every entry of the fleet, and makes no near copy. It leaves out variants,
// remembered statuses, and values over MaxValue, which it logs. Each Item is borrowed for the call.
func (s *Store) Walk(ctx context.Context, yield func(*cache.Item) error) error {
	oversized := 0
	err := s.walk(ctx, entry.Selector{}, place{}, maxInline, func(_ int, r *stored) error {
		r, err := s.complete(ctx, s.partitionOf(r.Key), r)
		switch {
		case errors.Is(err, entry.ErrOversized):
			oversized++
			return nil
		case isMiss(err):
			return nil
		case err != nil:
			return err
		}
		if r.Provisional { // a dump doesn't say so, and a 304 could make it last
			r.Origin.ETag, r.Origin.LastModified = "", ""
		}
		it := cache.Hold(&r.Entry, r.release)
		defer it.Close()
		if !it.IsValue() {
			return nil
		}
		return yield(it)
	})
	if oversized > 0 {
		s.opts.Log.Warn().Int("entries", oversized).Msg("a dump leaves out the fleet's values that are over this instance's NEXCACHED_MAX_VALUE")
	}
	return err
}
