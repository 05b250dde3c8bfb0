package entryjson

import (
	"encoding/base64"
	"time"
	"unicode/utf8"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
)

// alwaysText is the size up to which any UTF-8 fits in LongestValue, even if it is all escapes.
const alwaysText = (1 << 20) / longestEscape

// LongestValue bounds the JSON string that a Writer makes of size bytes.
func LongestValue(size int) int { return max(base64.StdEncoding.EncodedLen(size), 1<<20) }

// Entry writes an entry as a batch shows it.
func (w *Writer) Entry(it *cache.Item) {
	w.String(`{"key":`, it.Key)
	w.value(it)
	w.String(`,"content_type":`, it.ContentType)
	w.meta(&it.Meta)
	w.Raw("}")
}

// DumpEntry writes an entry as a dump holds it. With dictionaries it is as short as can
// be: a compressed value stays so, and the default content type is left out.
func (w *Writer) DumpEntry(it *cache.Item, dictionaries *Dictionaries) {
	w.String(`{"key":`, it.Key)
	written := dictionaries != nil && w.compressed(it, dictionaries)
	if !written {
		w.value(it)
	}
	if dictionaries == nil || it.ContentType != entry.BinaryType {
		w.String(`,"content_type":`, it.ContentType)
	}
	w.meta(&it.Meta)
	w.origin(&it.Origin)
	w.Raw("}")
}

// Summary writes an entry as a listing shows it. A variant has the key that it belongs to.
func (w *Writer) Summary(m *entry.Meta, size int) {
	key := entry.KeyOf(m.Key)
	w.String(`{"key":`, key)
	w.Int(`,"size":`, size)
	if m.Expires == clock.Never {
		w.Raw(`,"expires_at":null`)
	} else {
		w.expiry(m.Expires)
	}
	w.tags(m.Tags)
	if m.Expires <= w.calendar.Now {
		w.Raw(`,"stale":true`)
	}
	if key != m.Key {
		w.Raw(`,"variant":true`)
	}
	if !m.IsValue() {
		w.Int(`,"status":`, m.Origin.Status)
	}
	if m.Origin.Date != 0 {
		w.Raw(`,"origin_date":"`)
		w.buf = append(time.Unix(m.Origin.Date, 0).UTC().AppendFormat(w.buf, time.RFC3339), '"')
	}
	w.Raw("}")
}

func (w *Writer) meta(m *entry.Meta) {
	if m.Encoding != "" {
		w.String(`,"content_encoding":`, m.Encoding)
	}
	if m.Expires == clock.Never {
		w.Raw(`,"ttl":"never"`)
	} else {
		w.expiry(m.Expires)
	}
	if m.StaleWhileRevalidate > 0 {
		w.String(`,"stale_while_revalidate":`, m.StaleWhileRevalidate.String())
	}
	if m.StaleIfError > 0 {
		w.String(`,"stale_if_error":`, m.StaleIfError.String())
	}
	if m.Tags != "" {
		w.tags(m.Tags)
	}
}

func (w *Writer) expiry(at clock.Instant) {
	if at != w.lastExpiry {
		w.lastExpiry, w.expiryText = at, w.calendar.Time(at).AppendFormat(w.expiryText[:0], time.RFC3339Nano)
	}
	w.Raw(`,"expires_at":"`)
	w.buf = append(w.buf, w.expiryText...)
	w.buf = append(w.buf, '"')
}

func (w *Writer) tags(tags entry.Tags) {
	w.Raw(`,"tags":[`)
	separator := ""
	for tag := range tags.All {
		w.String(separator, tag)
		separator = ","
	}
	w.Raw("]")
}

// value writes a value as text if it is UTF-8 whose escapes fit in LongestValue, and
// otherwise in base64. One that comes in several parts is read twice: once to tell which.
func (w *Writer) value(it *cache.Item) {
	var check textCheck
	for part := range it.Parts {
		if len(part) == it.Size && len(part) <= alwaysText && utf8.Valid(part) {
			w.Raw(`,"value":"`)
			w.escaped(part)
			w.buf = append(w.buf, '"')
			return
		}
		check.add(part, it.Size > alwaysText)
		if check.invalid {
			break
		}
	}
	if check.isUTF8() && check.escapedLength <= LongestValue(it.Size) {
		w.Raw(`,"value":"`)
		w.parts(it, w.escaped)
		w.Raw(`"`)
	} else {
		w.Raw(`,"value_base64":"`)
		w.parts(it, w.base64)
		w.endBase64()
	}
}

func (w *Writer) parts(it *cache.Item, write func([]byte)) {
	for part := range it.Parts {
		write(part)
		if w.err != nil {
			return
		}
	}
	if w.err == nil {
		w.err = it.Err()
	}
}

// A textCheck tells whether a value is UTF-8, from parts that may split a character.
type textCheck struct {
	invalid       bool
	escapedLength int
	split         [utf8.UTFMax]byte // the start of a character that the next part ends
	splitLength   int
}

func (c *textCheck) add(part []byte, measure bool) {
	if measure {
		c.escapedLength += escapedLength(part)
	}
	for ; c.splitLength > 0 && len(part) > 0; part = part[1:] {
		c.split[c.splitLength] = part[0]
		c.splitLength++
		if character := c.split[:c.splitLength]; utf8.FullRune(character) {
			c.invalid, c.splitLength = c.invalid || !utf8.Valid(character), 0
		}
	}
	for i := max(len(part)-utf8.UTFMax+1, 0); i < len(part); i++ {
		if !utf8.FullRune(part[i:]) {
			c.splitLength = copy(c.split[:], part[i:])
			part = part[:i]
		}
	}
	c.invalid = c.invalid || !utf8.Valid(part)
}

func (c *textCheck) isUTF8() bool { return !c.invalid && c.splitLength == 0 }
