package entryjson

import (
	"fmt"
	"io"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
)

const batchSize = 100

// documents returns values of 256 bytes that read like JSON: too many for a processor to learn their branches.
func documents() [][]byte {
	random := rand.New(rand.NewPCG(1, 1))
	values := make([][]byte, 20*batchSize)
	for i := range values {
		for len(values[i]) < 256 {
			values[i] = fmt.Appendf(values[i], `{"id":%d,"name":"%x %x","stock":%d},`, random.Uint32(), random.Uint64(), random.Uint32(), random.IntN(1000))
		}
		values[i] = values[i][:256]
	}
	return values
}

func BenchmarkWriteBatch(b *testing.B) {
	var items []*cache.Item
	for i, value := range documents() {
		e := entry.Entry{Value: value}
		e.Key, e.ContentType, e.Expires = fmt.Sprintf("key:%012d", i), entry.BinaryType, clock.Now()+clock.Instant(7*i)
		items = append(items, cache.Hold(&e, nil))
	}
	for i := 0; b.Loop(); i += batchSize {
		w := NewWriter(io.Discard)
		for _, it := range items[i%len(items):][:batchSize] {
			w.Entry(it)
		}
		_ = w.Close()
	}
}

func BenchmarkReadBatch(b *testing.B) {
	var bodies [][]byte
	for i, value := range documents() {
		if i%batchSize == 0 {
			bodies = append(bodies, []byte(`{"entries":[{"key":"first","value":""}`))
		}
		bodies[i/batchSize] = fmt.Appendf(bodies[i/batchSize], `,{"key":"key:%012d","value":%q}`, i, value)
	}
	body, space := []byte(nil), make([]entry.Entry, 0, 2*batchSize)
	for i := 0; b.Loop(); i++ {
		body = append(append(body[:0], bodies[i%len(bodies)]...), "]}"...)
		if _, _, err := Entries(space, body, time.Hour); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkEscapes(b *testing.B) {
	plain := documents()
	var quoted [][]byte
	for _, value := range plain {
		quoted = append(quoted, fmt.Appendf(nil, "%q", value))
	}
	buf := make([]byte, 0, 4<<10)
	run := func(name string, inputs [][]byte, convert func([]byte)) {
		b.Run(name, func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				convert(inputs[i%len(inputs)])
			}
		})
	}
	run("quote/table", plain, func(text []byte) { appendEscaped(buf, text) })
	run("quote/library", plain, func(text []byte) { _, _ = jsontext.AppendQuote(buf, text) })
	run("unquote/table", quoted, func(text []byte) { unquote(append(buf, text...)) })
	run("unquote/library", quoted, func(text []byte) { _, _ = jsontext.AppendUnquote(buf, append(buf, text...)) })
}
