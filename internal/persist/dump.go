// Package persist owns the JSON form of entries, which batches and dumps share,
// and the dump file. It promises that the file is always whole, and that a crash
// brings back nothing that had been replaced or removed.
package persist

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/transit"
)

const (
	formatName = "nexcached"
	version    = 1
	maxMembers = 64
)

// ErrNewer says that a dump is of a version that this program does not know.
var ErrNewer = fmt.Errorf("the dump's version is newer than %d", version)

// Codec reads entries.
type Codec struct {
	MaxValue int
	TTL      time.Duration // for an entry that names no lifetime
	Budget   *transit.Budget
}

// LongestEntry is the most memory that reading a dump takes from the budget.
func LongestEntry(maxValue int) int { return longestText(maxValue) + 64<<10 }

// WriteDump writes the entries that walk yields, and counts them.
func WriteDump(to io.Writer, walk func(yield func(*cache.Item) error) error) (entries int, err error) {
	w := NewWriter(to)
	w.String(`{"format":`, formatName)
	w.Int(`,"version":`, version)
	w.Raw(`,"entries":[`)
	err = walk(func(it *cache.Item) error {
		w.Comma(entries)
		w.Raw("\n")
		w.Entry(it)
		entries++
		return w.Err()
	})
	if err == nil {
		w.Raw("\n]}\n")
	}
	return entries, errors.Join(err, w.Close())
}

// asUTF8 honours the byte order mark that Windows tools write.
func asUTF8(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// Stand-ins for the JSON that has been read: see window.step.
const (
	inObject     = `{`
	afterMember  = `{"":""`
	inEntries    = `{"":[`
	inLibrary    = `[`
	afterElement = `""`
	afterAll     = `""`
)

// A dumpReader reads our dump, or GSF-nexCache's, and hands over each entry
// that is whole.
type dumpReader struct {
	window
	relay    relay
	passOver int64 // the longest value that is skipped rather than refused
}

// readDump calls visit with each entry in order, from another goroutine. The entry
// is borrowed for the call. Invalid is transit.ErrTooLarge, or an *InputError; e
// then has its key, if it has one.
func (c Codec) readDump(from io.Reader, passOver int64, visit func(e *cache.Entry, invalid error) error) error {
	r := &dumpReader{relay: relay{Codec: c, visit: visit}, passOver: passOver}
	r.source, r.buf, r.vacate = asUTF8(from), c.Budget.Buffer(LongestEntry(c.MaxValue)), r.relay.drain
	defer r.buf.Release()
	defer r.relay.start()()
	r.reset(nil)

	var kind jsontext.Kind
	err := r.step("", func() error {
		token, err := r.ReadToken()
		if kind = token.Kind(); err == nil && kind != '{' && kind != '[' && kind != 'n' {
			return errors.New("expected a dump, which is an object or an array")
		}
		return err
	})
	switch {
	case err == nil && kind == '{':
		err = r.members()
	case err == nil && kind == '[':
		err = r.entries(inLibrary)
	}
	if err != nil {
		return err
	}
	return r.end()
}

// members reads the outer object, in any order, since tools sort it.
func (r *dumpReader) members() error {
	sawEntries := false
	for n, within := 0, inObject; ; n, within = n+1, afterMember {
		var (
			name   string
			raw    jsontext.Value
			closed bool
		)
		err := r.step(within, func() (err error) {
			if closed = r.PeekKind() == '}'; closed {
				_, err = r.ReadToken()
			} else if name, err = r.name(); err == nil && name == "entries" {
				err = r.expect('[', "an array of entries")
			} else if err == nil {
				raw, err = r.value()
			}
			return err
		})
		switch {
		case err != nil || closed && sawEntries:
			return err
		case closed:
			return r.fault(errors.New(`there is no "entries" array`), r.base)
		case n == maxMembers:
			return r.fault(fmt.Errorf("a dump has at most %d fields beside its entries", maxMembers), r.base)
		case name == "entries":
			sawEntries, err = true, r.entries(inEntries)
		case name == "format" && string(raw) != strconv.Quote(formatName):
			err = r.fault(fmt.Errorf("the format is not %q", formatName), r.base)
		case name == "version":
			if v, _ := strconv.ParseFloat(string(raw), 64); v > version {
				err = ErrNewer
			} else if v != version {
				err = r.fault(fmt.Errorf("the version must be the number %d", version), r.base)
			}
		}
		if err != nil {
			return err
		}
	}
}

func (r *dumpReader) entries(within string) error {
	var (
		next   parsed
		closed bool
		later  = within + afterElement
	)
	read := func() (err error) {
		if closed = r.PeekKind() == ']'; closed {
			_, err = r.ReadToken()
			return err
		}
		return r.entry(&next.fields)
	}
	for ; ; next.index, within = next.index+1, later {
		err := r.step(within, read)
		if next.tooLong = errors.Is(err, ErrEntryTooLong) && next.valueAt > 0; next.tooLong {
			if err = r.emptyString(within, next.valueAt, r.passOver); err == nil {
				err = r.step(within, read)
			}
		}
		if err != nil {
			return cmp.Or(r.relay.drain(), fmt.Errorf("entries[%d]: %w", next.index, err))
		}
		if closed {
			return r.relay.drain()
		}
		next.end = r.base + r.InputOffset()
		r.relay.add(&next)
	}
}

// compact undoes the indentation that a tool gave a value that is JSON. The
// library copies the value to do it, so a long one stays as it is.
func (f *fields) compact() {
	if f.value.Kind() != '"' && len(f.value) <= windowSize && bytes.IndexByte(f.value, '\n') >= 0 {
		_ = f.value.Compact() // it has been parsed already
	}
}

func (r *dumpReader) end() error {
	return r.step(afterAll, func() error {
		_, err := r.ReadToken()
		switch {
		case errors.Is(err, io.EOF) && errors.Is(r.ended, io.EOF):
			return nil
		case errors.Is(err, io.EOF):
			return err
		}
		return errors.New("there is more after the end of the dump")
	})
}
