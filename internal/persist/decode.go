package persist

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/duration"
	"github.com/nexcached/nexcached/internal/view"
)

// maxDepth bounds the nesting of a value that is given as JSON.
const maxDepth = 512

// InputError is a fault in JSON that was read. Its text quotes no key or value.
type InputError struct {
	Where string
	Cause error
}

func (e *InputError) Error() string { return e.Where + ": " + e.Cause.Error() }
func (e *InputError) Unwrap() error { return e.Cause }

// A parser reads JSON that lies in memory, and decodes it in place: no value is
// copied, so a large one takes its memory once.
type parser struct {
	jsontext.Decoder
	data []byte
}

func (p *parser) reset(data []byte) {
	p.data = data
	p.Reset(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true))
}

func (p *parser) offset() int { return int(p.InputOffset()) }

// fault places an error. The library's own text is cut down to its cause,
// because it quotes the names on the way.
func (p *parser) fault(err error, base int64) error {
	at := p.InputOffset()
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		at, err = syntax.ByteOffset, syntax.Err
	}
	return faultAt(base+at, err)
}

func faultAt(offset int64, cause error) error {
	return &InputError{Where: fmt.Sprintf("at byte %d", offset), Cause: cause}
}

// expect reads a token of the given kind.
func (p *parser) expect(kind jsontext.Kind, what string) error {
	token, err := p.ReadToken()
	if err == nil && token.Kind() != kind {
		return fmt.Errorf("expected %s", what)
	}
	return err
}

// name reads the name of an object's next member.
func (p *parser) name() (string, error) {
	raw, err := p.ReadValue()
	if err != nil {
		return "", err
	}
	if bytes.IndexByte(raw, '\\') < 0 {
		return view.String(raw[1 : len(raw)-1]), nil
	}
	unquoted, err := jsontext.AppendUnquote(nil, raw[:min(len(raw), cache.MaxKey)])
	return view.String(unquoted), err
}

// value reads the next value's text. Nested ones go by token, because reading
// them whole recurses, and a deep one would take megabytes of stack.
func (p *parser) value() (jsontext.Value, error) {
	if kind := p.PeekKind(); kind != '{' && kind != '[' {
		return p.ReadValue()
	}
	depth, start := p.StackDepth(), -1
	for start < 0 || p.StackDepth() > depth {
		if _, err := p.ReadToken(); err != nil {
			return nil, err
		}
		if start < 0 {
			start = p.offset() - 1
		}
		if p.StackDepth() > depth+maxDepth {
			return nil, fmt.Errorf("JSON may nest %d levels at most", maxDepth)
		}
	}
	return p.data[start:p.offset():p.offset()], nil
}

// unquote decodes a valid JSON string over itself. The result never overtakes
// what is still to be read, which TestUnquoteInPlace holds the library to.
func unquote(raw []byte) []byte {
	if bytes.IndexByte(raw, '\\') < 0 {
		return raw[1 : len(raw)-1]
	}
	text, _ := jsontext.AppendUnquote(raw[:0], raw)
	return text
}

// fields are the members of one entry, not yet decoded.
type fields struct {
	key, value, base64, contentType, encoding, tags jsontext.Value
	expiresAt, ttl, whileRevalidate, ifError        jsontext.Value

	library bool   // the entry is GSF-nexCache's, whose strings are JSON too
	unknown []byte // a name that is none of the above, quoted
	twice   bool
	valueAt int // where the value's name ends, once it is read
}

func (f *fields) slot(name string) *jsontext.Value {
	switch name {
	case "key", "Key":
		return &f.key
	case "Value":
		f.library = true
		return &f.value
	case "value":
		return &f.value
	case "value_base64":
		return &f.base64
	case "content_type":
		return &f.contentType
	case "content_encoding":
		return &f.encoding
	case "tags":
		return &f.tags
	case "expires_at", "ExpiresAt":
		return &f.expiresAt
	case "ttl":
		return &f.ttl
	case "stale_while_revalidate":
		return &f.whileRevalidate
	case "stale_if_error":
		return &f.ifError
	}
	return nil
}

// entry reads an entry's members. It leaves the input unchanged, so it can be
// tried again with more of it.
func (p *parser) entry(f *fields) error {
	*f = fields{}
	if err := p.expect('{', "an entry, which is an object"); err != nil {
		return err
	}
	for p.PeekKind() != '}' {
		name, err := p.name()
		if err != nil {
			return err
		}
		slot := f.slot(name)
		if slot == &f.value || slot == &f.base64 {
			f.valueAt = p.offset()
		}
		raw, err := p.value()
		switch {
		case err != nil:
			return err
		case slot == nil:
			f.unknown = fmt.Appendf(f.unknown[:0], "%.40q", name)
		case raw.Kind() != 'n' || slot == &f.value:
			f.twice = f.twice || *slot != nil
			*slot = raw
		}
	}
	_, err := p.ReadToken()
	return err
}

// decode turns the fields into e, whose strings and bytes point into the input.
// It sets the key first, so that a caller knows which entry failed.
func (f *fields) decode(e *cache.Entry, calendar cache.Calendar, ttl time.Duration) error {
	var err error
	text := func(name string, raw jsontext.Value) string {
		if raw.Kind() == '"' {
			return view.String(unquote(raw))
		}
		if raw != nil && err == nil {
			err = fmt.Errorf("%s must be a string", name)
		}
		return ""
	}
	*e = cache.Entry{Meta: cache.Meta{Key: text("key", f.key)}}
	contentType, encoding := text("content_type", f.contentType), text("content_encoding", f.encoding)
	expiresAt := text("expires_at", f.expiresAt)
	if err != nil {
		return err
	}
	if f.twice {
		return errors.New("a field is given twice")
	}
	if err := cache.CheckKey(e.Key); err != nil {
		return err
	}
	isJSON := f.value != nil && (f.library || f.value.Kind() != '"')
	if isJSON && contentType == "" {
		contentType = "application/json"
	}
	if err := e.Label(contentType, encoding); err != nil {
		return err
	}
	if e.Value, err = f.bytes(isJSON); err != nil {
		return err
	}
	if e.Tags, err = decodeTags(f.tags); err != nil {
		return err
	}
	return f.lifetime(&e.Meta, expiresAt, calendar, ttl)
}

func (f *fields) bytes(isJSON bool) ([]byte, error) {
	switch {
	case (f.value == nil) == (f.base64 == nil):
		return nil, errors.New("an entry needs exactly one of value and value_base64")
	case isJSON:
		return f.value, nil
	case f.value != nil:
		return unquote(f.value), nil
	case f.base64.Kind() != '"':
		return nil, errors.New("value_base64 must be a string")
	}
	encoded := unquote(f.base64)
	n, err := base64.StdEncoding.Decode(encoded, encoded) // in place, like unquote
	if err != nil {
		return nil, fmt.Errorf("value_base64 must be standard base64 with padding: %w", err)
	}
	return encoded[:n], nil
}

func (f *fields) lifetime(m *cache.Meta, expiresAt string, calendar cache.Calendar, ttl time.Duration) (err error) {
	span := func(name string, raw jsontext.Value, parse func(string) (time.Duration, error), otherwise time.Duration) time.Duration {
		if raw == nil || err != nil {
			return otherwise
		}
		if raw.Kind() == '"' {
			raw = unquote(raw)
		}
		d, parseErr := parse(view.String(raw))
		if parseErr != nil {
			err = fmt.Errorf("%s: %w", name, parseErr)
		}
		return d
	}
	m.Expires = calendar.Now.Add(span("ttl", f.ttl, duration.ParseTTL, ttl))
	m.StaleWhileRevalidate = span("stale_while_revalidate", f.whileRevalidate, duration.Parse, 0)
	m.StaleIfError = span("stale_if_error", f.ifError, duration.Parse, 0)
	if err != nil || f.expiresAt == nil {
		return err
	}
	if f.ttl != nil {
		return errors.New("give ttl or expires_at, not both")
	}
	for _, layout := range timeLayouts {
		if at, err := time.Parse(layout, expiresAt[:min(len(expiresAt), 64)]); err == nil {
			m.Expires = calendar.Instant(at)
			return nil
		}
	}
	return errors.New("expires_at must be an RFC 3339 time with its zone, such as 2027-01-01T10:00:00Z")
}

// timeLayouts are RFC 3339, and what Python's str and strftime's %z make of it.
var timeLayouts = [...]string{time.RFC3339, "2006-01-02 15:04:05Z07:00", "2006-01-02T15:04:05Z0700", "2006-01-02 15:04:05Z0700"}

func decodeTags(raw jsontext.Value) (cache.Tags, error) {
	if raw == nil {
		return "", nil
	}
	p := parsers.Get().(*parser)
	defer parsers.Put(p)
	p.reset(raw)
	wellFormed := p.expect('[', "") == nil
	tags, err := cache.NewTags(func(yield func(string) bool) {
		for wellFormed && p.PeekKind() != ']' {
			if wellFormed = p.PeekKind() == '"'; wellFormed {
				tag, _ := p.ReadValue() // it was valid the first time
				if !yield(view.String(unquote(tag))) {
					return
				}
			}
		}
	})
	if !wellFormed {
		return "", errors.New("tags must be an array of strings")
	}
	// Moved back into the input, so that a batch's tags take no memory of their own.
	return cache.Tags(view.String(raw[:copy(raw, tags)])), err
}
