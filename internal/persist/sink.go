package persist

import (
	"cmp"
	"errors"

	"github.com/nexcached/nexcached/internal/compress"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/entryjson"
	"github.com/nexcached/nexcached/internal/memory"
)

// A sink stores a dump's entries, most recent first, until one finds no room: a smaller
// one further down must not get in ahead of it.
type sink struct {
	// store stores entries in order and counts them. It stops with entry.ErrFull.
	store func(entries []*dumpEntry) (stored int, err error)
	// refuse hears of each entry that is not given to store, with its err set. An error ends the reading.
	refuse func(e *dumpEntry) error
	// holdDictionary accounts for a dictionary until release, which may be nil, is called.
	holdDictionary func(d *compress.Dictionary) (release func(), err error)
	// hasOwnRoom, unless it is nil, picks the keys that are tried when others have found no room.
	hasOwnRoom      func(key string) bool
	keepsCompressed bool
	longestSkipped  int64 // the longest value that is passed over rather than refused

	memory   *memory.Class
	maxValue int
	pending  []*dumpEntry   // stored together, since each call to a fleet is a round trip
	expanded *memory.Buffer // the plain values of the pending entries that were compressed
	full     bool

	seen, stored int
}

func (s *sink) take(chunk []dumpEntry) error {
	for i := range chunk {
		if err := s.add(&chunk[i]); err != nil {
			return cmp.Or(s.flush(), err)
		}
	}
	return s.flush()
}

func (s *sink) add(e *dumpEntry) error {
	expands := e.form.Size > 0 && !s.keepsCompressed
	if expands && s.expanded != nil && len(s.expanded.B)+e.form.Size > windowSize {
		if err := s.flush(); err != nil {
			return err
		}
	}
	if e.err == nil && s.full && (s.hasOwnRoom == nil || !s.hasOwnRoom(e.Key)) {
		e.err = errSkipped
	}
	if e.err == nil && expands {
		e.err = s.expand(e)
	}
	s.seen++
	if e.err != nil {
		return s.refuse(e)
	}
	s.pending = append(s.pending, e)
	return nil
}

// expand replaces an entry's value by its plain bytes, and checks them against the ETag.
func (s *sink) expand(e *dumpEntry) (err error) {
	if s.expanded == nil {
		// At its full size from the start, so that earlier values never move.
		s.expanded, err = borrow(s.memory, max(s.maxValue, windowSize), max(e.form.Size, windowSize))
	}
	if errors.Is(err, memory.ErrBusy) {
		s.full = true
		return errSkipped
	}
	if err != nil {
		return err
	}
	used := len(s.expanded.B)
	plain := s.expanded.B[used : used+e.form.Size]
	err = compress.Expand(plain, e.Value, e.form)
	if err != nil || e.ETagOf(plain) != e.form.ETag {
		return e.locate(entryjson.ErrDamaged)
	}
	s.expanded.B = s.expanded.B[:used+len(plain)]
	e.Value, e.form = plain, compress.Form{}
	return nil
}

func (s *sink) flush() (err error) {
	if len(s.pending) > 0 {
		var stored int
		stored, err = s.store(s.pending)
		s.stored += stored
		s.pending = s.pending[:0]
	}
	if s.expanded != nil {
		s.expanded.Release()
		s.expanded = nil
	}
	if errors.Is(err, entry.ErrFull) {
		s.full = true
		return nil
	}
	return err
}
