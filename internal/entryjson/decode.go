package entryjson

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"time"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/compress"
	"github.com/nexcached/nexcached/internal/duration"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/view"
)

// maxCompacted is the longest JSON value whose indentation is undone, which takes a copy.
const maxCompacted = 256 << 10

// timeLayouts are RFC 3339, and what Python's str and strftime's %z make of it.
var timeLayouts = [...]string{time.RFC3339, "2006-01-02 15:04:05Z07:00", "2006-01-02T15:04:05Z0700", "2006-01-02 15:04:05Z0700"}

// A Decoder checks an entry's fields and decodes them, over the text that they lie
// in. The entry's strings and bytes point into that text.
type Decoder struct {
	Calendar     clock.Calendar
	TTL          time.Duration // for an entry that names no lifetime
	Dictionaries *Dictionaries

	fields *Fields
	err    error // the entry's first fault

	// Entries that were written together lie together, and share their expiry.
	expiryText string
	lastExpiry clock.Instant
}

// DumpEntry decodes a dump's entry into e. If its value is compressed, form has a
// Size, and e.Value holds the compressed bytes. After an error e still has its key.
func (d *Decoder) DumpEntry(f *Fields, e *entry.Entry) (form compress.Form, err error) {
	f.compactValue()
	d.decode(f, e, entry.CheckName)
	d.origin(e)
	if d.err != nil || !f.has(compressedField) {
		return form, d.err
	}
	return d.compressed(e)
}

// compactValue undoes the indentation that a tool gave a value that is JSON.
func (f *Fields) compactValue() {
	value := f.raw(valueField)
	if !f.isString(valueField) && len(value) <= maxCompacted && bytes.IndexByte(value, '\n') >= 0 {
		compact := value.Clone()
		_ = compact.Compact() // it has been parsed already
		f.spans[valueField].end = f.spans[valueField].start + uint32(copy(value, compact))
	}
}

// decode decodes the fields that batches and dumps share.
func (d *Decoder) decode(f *Fields, e *entry.Entry, checkKey func(string) error) {
	d.fields, d.err = f, nil
	*e = entry.Entry{}
	e.Key = d.text(keyField)
	if f.repeated {
		d.fail(errors.New("a field is given twice"))
	}
	d.fail(checkKey(e.Key))

	contentType := d.text(contentTypeField)
	isJSON := f.has(valueField) && (f.nexCache || !f.isString(valueField))
	if isJSON && contentType == "" {
		contentType = "application/json"
	}
	d.fail(e.Label(contentType, d.text(encodingField)))
	e.Value = d.value(isJSON)
	e.Tags = d.tags()
	e.Expires = d.expiry()
	e.StaleWhileRevalidate = d.duration(whileRevalidateField, duration.Parse)
	e.StaleIfError = d.duration(ifErrorField, duration.Parse)
}

// fail notes err, which may be nil, unless there was an earlier fault.
func (d *Decoder) fail(err error) {
	if d.err == nil {
		d.err = err
	}
}

func (d *Decoder) value(isJSON bool) []byte {
	given := 0
	for which := valueField; which <= compressedField; which++ {
		if d.fields.has(which) {
			given++
		}
	}
	switch {
	case given != 1:
		d.fail(errors.New("an entry needs exactly one of value and value_base64"))
		return nil
	case isJSON:
		return d.fields.raw(valueField)
	case d.fields.has(valueField):
		return d.bytes(valueField)
	}
	return d.base64(base64Field)
}

func (d *Decoder) expiry() clock.Instant {
	switch hasTime, hasTTL := d.fields.has(expiresAtField), d.fields.has(ttlField); {
	case hasTime && hasTTL:
		d.fail(errors.New("give ttl or expires_at, not both"))
	case hasTTL:
		return d.Calendar.Now.Add(d.duration(ttlField, duration.ParseTTL))
	case !hasTime:
		return d.Calendar.Now.Add(d.TTL)
	}
	text := d.text(expiresAtField)
	if text != "" && text == d.expiryText {
		return d.lastExpiry
	}
	for _, layout := range timeLayouts {
		if at, err := time.Parse(layout, text[:min(len(text), 64)]); err == nil {
			d.expiryText, d.lastExpiry = text, d.Calendar.Instant(at)
			return d.lastExpiry
		}
	}
	d.fail(errors.New("expires_at must be an RFC 3339 time with its zone, such as 2027-01-01T10:00:00Z"))
	return 0
}

func (d *Decoder) tags() entry.Tags {
	if !d.fields.has(tagsField) {
		return ""
	}
	raw := d.fields.raw(tagsField)
	p := parsers.Get().(*Parser)
	defer parsers.Put(p)
	p.Reset(raw)
	isArray := p.Expect('[', "an array") == nil
	tags, err := entry.NewTags(func(yield func(string) bool) {
		for isArray && p.decoder.PeekKind() == '"' {
			tag, _ := p.decoder.ReadValue() // it has been parsed already
			if !yield(view.String(unquote(tag))) {
				return
			}
		}
	})
	d.fail(err)
	if !isArray || p.decoder.PeekKind() != ']' {
		d.fail(errors.New("tags must be an array of strings"))
	}
	// Moved back into the text, so that a batch's tags take no memory of their own.
	return entry.Tags(view.String(raw[:copy(raw, tags)]))
}

func (d *Decoder) lease() string {
	token := d.text(leaseField)
	if token == "" {
		d.fail(errors.New("lease is empty; give its token, or leave the field out"))
	}
	return token
}

// The methods below decode one field, once, and give zero for an absent one.

func (d *Decoder) bytes(which field) []byte {
	if d.fields.isString(which) {
		return unquote(d.fields.raw(which))
	}
	if d.fields.has(which) {
		d.fail(fmt.Errorf("%s must be a string", which))
	}
	return nil
}

func (d *Decoder) text(which field) string { return view.String(d.bytes(which)) }

func (d *Decoder) base64(which field) []byte {
	decoded, err := decodeBase64(d.bytes(which))
	if err != nil {
		d.fail(fmt.Errorf("%s must be standard base64 with padding: %w", which, err))
	}
	return decoded
}

// number returns the text of a number, which may also be given as a string.
func (d *Decoder) number(which field) string {
	if d.fields.isString(which) {
		return d.text(which)
	}
	return view.String(d.fields.raw(which))
}

func (d *Decoder) duration(which field, parse func(string) (time.Duration, error)) time.Duration {
	if !d.fields.has(which) {
		return 0
	}
	parsed, err := parse(d.number(which))
	if err != nil {
		d.fail(fmt.Errorf("%s: %w", which, err))
	}
	return parsed
}

// decodeBase64 decodes over its input, which TestDecodingInPlace holds the library to.
func decodeBase64(encoded []byte) ([]byte, error) {
	n, err := base64.StdEncoding.Decode(encoded, encoded)
	return encoded[:n], err
}
