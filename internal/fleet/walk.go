package fleet

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/memory"
)

// A place is where a walk goes on. Partitions come in order, and so do the keys in each.
type place struct {
	partition int
	key       string
}

// cursor is a checksum, the partition and the key.
func (at place) cursor() string {
	body := append([]byte{byte(at.partition)}, at.key...)
	return base64.RawURLEncoding.EncodeToString(append(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(body)), body...))
}

func parseCursor(cursor string) (at place, err error) {
	if cursor == "" {
		return at, nil
	}
	if raw, _ := base64.RawURLEncoding.DecodeString(cursor); len(raw) > crc32.Size {
		at = place{int(raw[crc32.Size]), string(raw[crc32.Size+1:])}
	}
	if at.cursor() != cursor {
		return at, entry.ErrCursor
	}
	return at, nil
}

// walk visits the records that sel covers, from a place on, with values of up to inline bytes.
func (s *Store) walk(ctx context.Context, sel entry.Selector, at place, inline int, visit func(*partition, place, *record) error) error {
	// Not from the calls' quota, since visit may block for long while a page is held.
	if !s.opts.Memory.TryReserve(pageMemory) {
		return memory.ErrBusy
	}
	defer s.opts.Memory.Release(pageMemory)
	for partitions := *s.partitions.Load(); at.partition < len(partitions); {
		p := partitions[at.partition]
		reply, err := s.call(ctx, p, listScript, 0, max(at.key, sel.Prefix), sel.Prefix, string(sel.Tags), number(inline), number(pageBytes))
		if err != nil {
			return err
		}
		for _, found := range array(array(reply)[0]) {
			r := p.decode(found)
			if err := visit(p, place{at.partition, r.Key}, r); err != nil {
				return err
			}
		}
		at.key = text(array(reply)[1])
		if at.key == "" {
			at.partition++
		}
	}
	return nil
}

var errPageFull = errors.New("the page is full")

// List returns the page of up to limit present entries that starts at cursor,
// which may be from any instance.
func (s *Store) List(ctx context.Context, sel entry.Selector, cursor string, limit int) (cache.Page, error) {
	from, err := parseCursor(cursor)
	if err != nil {
		return nil, err
	}
	return func(yield func(*entry.Meta, int) error) (next string, err error) {
		err = s.walk(ctx, sel, from, 0, func(_ *partition, at place, r *record) error {
			if !r.Present(clock.Now()) {
				return nil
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

// Walk yields every entry of the fleet, and makes no near copy. It leaves out remembered
// 404s, and values over MaxValue, which it logs. Each Item is borrowed for the call.
func (s *Store) Walk(ctx context.Context, yield func(*cache.Item) error) error {
	oversized := 0
	err := s.walk(ctx, entry.Selector{}, place{}, maxInline, func(p *partition, _ place, r *record) error {
		r, err := s.complete(ctx, p, r)
		switch {
		case errors.Is(err, entry.ErrOversized):
			oversized++
			return nil
		case isMiss(err):
			return nil
		case err != nil:
			return err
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
