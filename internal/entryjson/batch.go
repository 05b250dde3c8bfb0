package entryjson

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/memory"
	"github.com/nexcached/nexcached/internal/view"
)

const (
	// MaxBatch is the most keys or entries in one batch.
	MaxBatch = 1000

	usualBatch = 128
)

// MayHaveBOM reports whether text may start with the byte order mark that Windows
// tools write. Other text is UTF-8 already, and is spared the copy that AsUTF8 makes.
func MayHaveBOM(text []byte) bool { return len(text) > 0 && text[0] >= 0xef }

// AsUTF8 decodes r as its byte order mark says.
func AsUTF8(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// ReadBatch reads the body of a batch, of at most limit bytes. Declared is its
// announced length, or negative.
func ReadBatch(ctx context.Context, budget *memory.Class, r io.Reader, declared int64, limit int) (*memory.Buffer, error) {
	body, err := budget.ReadAll(ctx, r, declared, limit)
	if err != nil || !MayHaveBOM(body.B) {
		return body, err
	}
	defer body.Release()
	return budget.ReadAll(ctx, AsUTF8(bytes.NewReader(body.B)), -1, limit)
}

// BatchLength is a bound on the number of keys or entries in body.
func BatchLength(body []byte) int { return min(MaxBatch, bytes.Count(body, []byte{','})+1) }

// Keys decodes {"keys":[…]}. The keys point into body.
func Keys(body []byte) ([]string, error) {
	return decodeBatch(nil, body, "keys", func(p *Parser, _ int, key *string) error {
		raw, err := p.Value()
		if err != nil {
			return p.Locate(err, 0)
		}
		if raw.Kind() != '"' {
			return errors.New("a key must be a string")
		}
		*key = view.String(unquote(raw))
		return entry.CheckKey(*key)
	})
}

// Entries decodes {"entries":[…]}, into space if that is large enough. Those that name
// no lifetime get ttl. Leases has each entry's lease, or "" for none, and is nil if no
// entry has one. Both lists point into body.
func Entries(space []entry.Entry, body []byte, ttl time.Duration) (entries []entry.Entry, leases []string, err error) {
	decoder := Decoder{Calendar: clock.NewCalendar(), TTL: ttl}
	var fields Fields
	entries, err = decodeBatch(space, body, "entries", func(p *Parser, index int, e *entry.Entry) error {
		if err := p.entry(&fields, false); err != nil {
			return p.Locate(err, 0)
		}
		decoder.decode(&fields, e, entry.CheckKey)
		if fields.has(leaseField) {
			leases = append(leases, make([]string, index-len(leases))...)
			leases = append(leases, decoder.lease())
		}
		return decoder.err
	})
	if err != nil || leases == nil {
		return entries, nil, err
	}
	return entries, append(leases, make([]string, len(entries)-len(leases))...), nil
}

// nextCapacity is the room for a list that has outgrown length. BatchLength is far too
// many if values have commas, so it is not the first step.
func nextCapacity(length int, body []byte) int {
	most := max(BatchLength(body), length+1)
	if length < usualBatch {
		return min(most, usualBatch)
	}
	return most
}

// decodeBatch reads an object whose one member is an array, with element for each of its elements.
func decodeBatch[T string | entry.Entry](space []T, body []byte, member string, element func(*Parser, int, *T) error) ([]T, error) {
	p := parsers.Get().(*Parser)
	defer parsers.Put(p)
	p.Reset(body)
	misshapen := func(err error) error {
		if err == nil || errors.Is(err, io.EOF) {
			err = errors.New("unexpected input")
		}
		return fmt.Errorf(`%w; the body must be {"%s":[…]}`, p.Locate(err, 0), member)
	}
	if err := p.Expect('{', "an object"); err != nil || p.decoder.PeekKind() == '}' {
		return nil, misshapen(err)
	}
	if name, err := p.Name(); err != nil || name != member {
		return nil, misshapen(err)
	}
	if err := p.Expect('[', "an array"); err != nil {
		return nil, misshapen(err)
	}
	list := space[:0]
	for i := 0; p.decoder.PeekKind() != ']'; i++ {
		if i == MaxBatch {
			return nil, &InputError{member, fmt.Errorf("a batch holds at most %d; split it", MaxBatch)}
		}
		if i == cap(list) {
			list = append(make([]T, 0, nextCapacity(i, body)), list...)
		}
		list = list[:i+1]
		if err := element(p, i, &list[i]); err != nil {
			return nil, &InputError{fmt.Sprintf("%s[%d]", member, i), err}
		}
	}
	_, _ = p.decoder.ReadToken() // the bracket that was peeked
	if err := p.Expect('}', "the end of the object"); err != nil {
		return nil, misshapen(err)
	}
	if _, err := p.decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, misshapen(err)
	}
	return list, nil
}
