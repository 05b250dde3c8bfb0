package persist

import (
	"bytes"
	"encoding/base64"
	"io"
	"strconv"
	"sync"
	"unicode/utf8"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/view"
)

const (
	// WriterMemory is what a Writer holds, however long the values.
	WriterMemory = 64 << 10

	pieceSize = 3 << 10                    // of a value, encoded at a time; whole base64 groups
	flushAt   = WriterMemory - 8*pieceSize // leaves room for a piece that is all escapes
)

// Writer streams JSON that holds entries. After a failed write it does nothing,
// and Close returns the error.
type Writer struct {
	to       io.Writer
	buf      []byte
	piece    []byte
	calendar cache.Calendar
	hour     int64 // since 1970, of the last expiry
	hourText []byte
	err      error
}

var writers = sync.Pool{New: func() any {
	return &Writer{buf: make([]byte, 0, WriterMemory-pieceSize), piece: make([]byte, 0, pieceSize)}
}}

// NewWriter returns a Writer, which must be closed.
func NewWriter(to io.Writer) *Writer {
	w := writers.Get().(*Writer)
	w.to, w.buf, w.calendar, w.err = to, w.buf[:0], cache.NewCalendar(), nil
	return w
}

// Err is the error of the first failed write.
func (w *Writer) Err() error { return w.err }

// Close writes what is buffered.
func (w *Writer) Close() error {
	w.flush()
	err := w.err
	w.to = nil
	writers.Put(w)
	return err
}

// Raw writes JSON syntax as it is.
func (w *Writer) Raw(syntax string) {
	if len(w.buf) >= flushAt {
		w.flush()
	}
	w.buf = append(w.buf, syntax...)
}

// Comma writes the comma that goes before all but the first element of an array.
func (w *Writer) Comma(index int) {
	if index > 0 {
		w.Raw(",")
	}
}

// String writes syntax, then s, which is UTF-8, as a JSON string.
func (w *Writer) String(syntax, s string) {
	w.Raw(syntax)
	w.buf = append(appendEscaped(append(w.buf, '"'), view.Bytes(s)), '"')
}

// Int writes syntax, then n.
func (w *Writer) Int(syntax string, n int) {
	w.Raw(syntax)
	w.buf = strconv.AppendInt(w.buf, int64(n), 10)
}

// Entry writes an entry with its value.
func (w *Writer) Entry(it *cache.Item) {
	w.String(`{"key":`, it.Key)
	if w.isText(it) {
		w.Raw(`,"value":"`)
		w.pieces(it, true, w.text)
	} else {
		w.Raw(`,"value_base64":"`)
		w.pieces(it, false, w.base64)
	}
	w.String(`","content_type":`, it.ContentType)
	if it.Encoding != "" {
		w.String(`,"content_encoding":`, it.Encoding)
	}
	if it.Expires == cache.Never {
		w.Raw(`,"ttl":"never"`)
	} else {
		w.expiry(it.Expires)
	}
	if it.StaleWhileRevalidate > 0 {
		w.String(`,"stale_while_revalidate":`, it.StaleWhileRevalidate.String())
	}
	if it.StaleIfError > 0 {
		w.String(`,"stale_if_error":`, it.StaleIfError.String())
	}
	if it.Tags != "" {
		w.tags(it.Tags)
	}
	w.Raw("}")
}

// Summary writes an entry as a listing shows it.
func (w *Writer) Summary(m *cache.Meta, size int) {
	w.String(`{"key":`, m.Key)
	w.Int(`,"size":`, size)
	if m.Expires == cache.Never {
		w.Raw(`,"expires_at":null`)
	} else {
		w.expiry(m.Expires)
	}
	w.tags(m.Tags)
	w.Raw("}")
}

// expiry writes a time as time.RFC3339Nano does. Formatting each one whole took a
// fifth of a dump's time, and neighbours mostly share their hour.
func (w *Writer) expiry(at cache.Instant) {
	t := w.calendar.Time(at)
	if hour := t.Unix() / 3600; hour != w.hour || w.hourText == nil {
		w.hour, w.hourText = hour, t.AppendFormat(w.hourText[:0], `,"expires_at":"2006-01-02T15:`)
	}
	w.Raw(view.String(w.hourText))
	ms := t.UnixMilli() - w.hour*3_600_000
	digit := func(unit, base int64) byte { return '0' + byte(ms/unit%base) }
	w.buf = append(w.buf, digit(600_000, 6), digit(60_000, 10), ':', digit(10_000, 6), digit(1000, 10), '.', digit(100, 10), digit(10, 10), digit(1, 10))
	w.buf = append(bytes.TrimSuffix(bytes.TrimRight(w.buf, "0"), []byte(".")), `Z"`...)
}

func (w *Writer) tags(tags cache.Tags) {
	w.Raw(`,"tags":[`)
	separator := ""
	for tag := range tags.All {
		w.String(separator, tag)
		separator = ","
	}
	w.Raw("]")
}

// isText reports whether a value is UTF-8 that, once escaped, a reader's window can hold.
func (w *Writer) isText(it *cache.Item) bool {
	valid, escaped := true, it.Size
	w.pieces(it, true, func(piece []byte) bool {
		if valid = utf8.Valid(piece); valid && 6*it.Size > longestText(it.Size) {
			escaped += escapedLength(piece) - len(piece)
		}
		return valid
	})
	return valid && escaped <= longestText(it.Size)
}

// longestText bounds the JSON form of a value of size bytes.
func longestText(size int) int { return max(base64.StdEncoding.EncodedLen(size), 1<<20) }

// pieces yields a value, which may lie in parts of any length, in pieces that
// can be encoded one by one: of whole runes, or else of whole base64 groups.
func (w *Writer) pieces(it *cache.Item, wholeRunes bool, yield func([]byte) bool) {
	piece := w.piece[:0]
	for part := range it.Parts {
		if len(part) == it.Size && len(part) <= pieceSize {
			piece = part
			break
		}
		for len(part) > 0 {
			n := copy(piece[len(piece):pieceSize], part)
			if piece, part = piece[:len(piece)+n], part[n:]; len(piece) < pieceSize {
				break
			}
			cut := pieceSize
			for wholeRunes && cut > pieceSize-utf8.UTFMax {
				if cut--; utf8.RuneStart(piece[cut]) {
					break
				}
			}
			if !yield(piece[:cut]) {
				return
			}
			piece = append(piece[:0], piece[cut:]...)
		}
	}
	yield(piece)
}

// text writes a piece as the inside of a string.
func (w *Writer) text(piece []byte) bool {
	w.Raw("")
	w.buf = appendEscaped(w.buf, piece)
	return w.err == nil
}

func (w *Writer) base64(piece []byte) bool {
	w.Raw("")
	w.buf = base64.StdEncoding.AppendEncode(w.buf, piece)
	return w.err == nil
}

func (w *Writer) flush() {
	if w.err == nil && len(w.buf) > 0 {
		_, w.err = w.to.Write(w.buf)
	}
	w.buf = w.buf[:0]
}
