package persist

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/transit"
	"github.com/nexcached/nexcached/internal/view"
)

// MaxBatch is the most keys or entries in one batch.
const MaxBatch = 1000

var parsers = sync.Pool{New: func() any { return new(parser) }}

// ReadBatch reads the body of a batch, of at most MaxValue bytes.
func (c Codec) ReadBatch(r io.Reader, declared int64) (*transit.Buffer, error) {
	body, err := c.Budget.ReadAll(r, declared, c.MaxValue)
	if err != nil || len(body.B) == 0 || body.B[0] < 0xef { // no byte order mark
		return body, err
	}
	defer body.Release()
	return c.Budget.ReadAll(asUTF8(bytes.NewReader(body.B)), -1, c.MaxValue)
}

// Keys decodes {"keys":[…]}. The keys point into body.
func (Codec) Keys(body []byte) ([]string, error) {
	return decodeBatch(body, "keys", func(p *parser, key *string) (invalid, err error) {
		raw, err := p.value()
		if err != nil {
			return nil, err
		}
		if raw.Kind() != '"' {
			return errors.New("a key must be a string"), nil
		}
		*key = view.String(unquote(raw))
		return cache.CheckKey(*key), nil
	})
}

// Entries decodes {"entries":[…]}. The entries point into body.
func (c Codec) Entries(body []byte) ([]cache.Entry, error) {
	calendar := cache.NewCalendar()
	var f fields
	return decodeBatch(body, "entries", func(p *parser, e *cache.Entry) (invalid, err error) {
		if err := p.entry(&f); err != nil {
			return nil, err
		}
		if f.unknown != nil {
			return fmt.Errorf("an entry has no field %s", f.unknown), nil
		}
		return f.decode(e, calendar, c.TTL), nil
	})
}

// BatchLength is a bound on the number of keys or entries in body.
func BatchLength(body []byte) int { return min(MaxBatch, bytes.Count(body, []byte{','})+1) }

// decodeBatch reads an object whose one member is an array. Element reads one of
// its elements, and tells an invalid one from broken JSON.
func decodeBatch[T any](body []byte, member string, element func(*parser, *T) (invalid, err error)) ([]T, error) {
	p := parsers.Get().(*parser)
	defer parsers.Put(p)
	p.reset(body)
	misshapen := func(err error) error {
		if err == nil || errors.Is(err, io.EOF) {
			err = errors.New("unexpected input")
		}
		return fmt.Errorf(`%w; the body must be {"%s":[…]}`, p.fault(err, 0), member)
	}
	if err := p.expect('{', "an object"); err != nil || p.PeekKind() == '}' {
		return nil, misshapen(err)
	}
	if name, err := p.name(); err != nil || name != member {
		return nil, misshapen(err)
	}
	if err := p.expect('[', "an array"); err != nil {
		return nil, misshapen(err)
	}
	most := BatchLength(body) // far too many, if values have commas
	list := make([]T, 0, min(most, 128))
	for i := 0; p.PeekKind() != ']'; i++ {
		if i == MaxBatch {
			return nil, &InputError{member, fmt.Errorf("a batch holds at most %d; split it", MaxBatch)}
		}
		if i == cap(list) {
			list = append(make([]T, 0, most), list...)
		}
		list = append(list, *new(T))
		invalid, err := element(p, &list[i])
		if err != nil {
			invalid = p.fault(err, 0)
		}
		if invalid != nil {
			return nil, &InputError{fmt.Sprintf("%s[%d]", member, i), invalid}
		}
	}
	_, _ = p.ReadToken() // the bracket that was peeked
	if err := p.expect('}', "the end of the object"); err != nil {
		return nil, misshapen(err)
	}
	if _, err := p.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, misshapen(err)
	}
	return list, nil
}
