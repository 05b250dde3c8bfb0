package persist

import (
	"errors"

	"github.com/nexcached/nexcached/internal/compress"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/entryjson"
	"github.com/nexcached/nexcached/internal/memory"
)

// An expander holds the plain values of compressed entries until they are stored.
type expander struct {
	borrower
	maxValue int
	buf      *memory.Buffer
}

// crowded reports whether the values held so far should be stored and released
// before one of size bytes is added.
func (x *expander) crowded(size int) bool { return x.buf != nil && len(x.buf.B)+size > windowSize }

// expand replaces a record's value by its plain bytes, and checks them against the ETag.
// With no memory for them it fails with entry.ErrFull.
func (x *expander) expand(rec *record) (err error) {
	e, form := &rec.entry, rec.form
	if x.buf == nil {
		// At its full size from the start, so that earlier values never move.
		x.buf, err = x.borrow(expansionLimit(x.maxValue), max(form.Size, windowSize))
	}
	if errors.Is(err, memory.ErrBusy) {
		return entry.ErrFull
	}
	if err != nil {
		return err
	}
	used := len(x.buf.B)
	plain := x.buf.B[used : used+form.Size]
	err = compress.Expand(plain, e.Value, form)
	if err != nil || e.ETagOf(plain) != form.ETag {
		return rec.locate(entryjson.ErrDamaged)
	}
	x.buf.B, e.Value = x.buf.B[:used+form.Size], plain
	return nil
}

func (x *expander) release() {
	if x.buf != nil {
		x.buf.Release()
		x.buf = nil
	}
}
