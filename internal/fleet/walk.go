package fleet

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/nexcached/nexcached/internal/cache"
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
		return at, cache.ErrCursor
	}
	return at, nil
}

// walk visits the records that sel covers, from a place on, with values of up to inline bytes.
func (s *Store) walk(sel cache.Selector, at place, inline int, visit func(*partition, place, *record) error) error {
	for partitions := *s.partitions.Load(); at.partition < len(partitions); {
		p := partitions[at.partition]
		reply, err := s.call(p, s.scripts.list, max(at.key, sel.Prefix), sel.Prefix, string(sel.Tags), number(inline), number(callBytes))
		if err != nil {
			return err
		}
		for _, found := range array(array(reply)[0]) {
			r := p.decode(found)
			if err := visit(p, place{at.partition, r.Key}, r); err != nil {
				return err
			}
		}
		if at.key = text(array(reply)[1]); at.key == "" {
			at.partition++
		}
	}
	return nil
}

var errPageFull = errors.New("the page is full")

// List returns the page of up to limit present entries that starts at cursor,
// which may be from any instance.
func (s *Store) List(sel cache.Selector, cursor string, limit int) (cache.Page, error) {
	from, err := parseCursor(cursor)
	if err != nil {
		return nil, err
	}
	return func(yield func(*cache.Meta, int) error) (next string, err error) {
		err = s.walk(sel, from, 0, func(_ *partition, at place, r *record) error {
			if !r.Present(cache.Now()) {
				return nil
			}
			if limit--; limit < 0 {
				next = at.cursor()
				return errPageFull
			}
			return yield(&r.Meta, r.size)
		})
		if errors.Is(err, errPageFull) {
			err = nil
		}
		return next, err
	}, s.Reach()
}

// Walk yields every entry of the fleet, except remembered 404s, and copies none.
// Each Item is borrowed for the call.
func (s *Store) Walk(yield func(*cache.Item) error) error {
	return s.walk(cache.Selector{}, place{}, maxInline, func(p *partition, _ place, r *record) (err error) {
		var release func()
		if !r.whole() {
			if r, release, err = s.readWhole(p, r.Key, 0); r == nil {
				return err
			}
		}
		it := cache.Hold(&r.Entry, release)
		defer it.Close()
		if it.NotFound {
			return nil
		}
		return yield(it)
	})
}
