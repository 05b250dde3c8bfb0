package persist

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/memory"
)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func newReader(maxValue int) Reader { return readerWithRoom(maxValue, 64<<20) }

func readerWithRoom(maxValue, room int) Reader {
	return Reader{MaxValue: maxValue, TTL: time.Hour, Memory: memory.NewClass(room)}
}

func newCache(tb testing.TB, memory int, compression bool) *cache.Cache {
	c, err := cache.New(cache.Options{Memory: memory, Compression: compression})
	must(tb, err)
	tb.Cleanup(c.Close)
	return c
}

func open(tb testing.TB, path string, c *cache.Cache) *File {
	tb.Helper()
	f, err := Open(path, c, zerolog.Nop())
	must(tb, err)
	must(tb, f.Restore(tb.Context(), newReader(1<<20)))
	return f
}

func newEntry(key string, value []byte) *entry.Entry {
	e := &entry.Entry{Value: value}
	e.Key, e.ContentType, e.Expires = key, entry.BinaryType, clock.Now().Add(time.Hour)
	return e
}

func put(tb testing.TB, c *cache.Cache, e *entry.Entry) {
	_, err := c.Put(tb.Context(), e, entry.Condition{})
	must(tb, err)
}

func walkOf(c *cache.Cache) func(func(*cache.Item) error) error {
	return func(yield func(*cache.Item) error) error { return c.Walk(context.Background(), yield) }
}

// show is all of an entry but its expiry, which may count from now.
func show(e *entry.Entry) string {
	return fmt.Sprintf("%s %+v %d:%x", e.Key, e.Attributes, len(e.Value), e.ETag())
}

// contents shows a cache's entries, the most recent first.
func contents(tb testing.TB, c *cache.Cache) (shown []string) {
	must(tb, c.Walk(tb.Context(), func(it *cache.Item) error {
		var value bytes.Buffer
		_, err := it.WriteTo(&value)
		e := entry.Entry{Meta: it.Meta, Value: value.Bytes()}
		if e.ETag() != it.ETag() {
			tb.Errorf("the ETag of %s is not that of its bytes", it.Key)
		}
		shown = append(shown, show(&e))
		return err
	}))
	return shown
}

// A recorder is a store that takes everything, and shows it.
type recorder struct {
	shown []string
	calls int
}

func (*recorder) GuardAll() (*cache.Guard, error) { return nil, nil }
func (*recorder) Release(*cache.Guard)            {}

func (r *recorder) Import(_ context.Context, _ *cache.Guard, entries []entry.Entry) (int, error) {
	r.calls++
	for i := range entries {
		r.shown = append(r.shown, show(&entries[i]))
	}
	return len(entries), nil
}

func importAll(r Reader, from io.Reader) (shown []string, tally Tally, err error) {
	var store recorder
	tally, err = r.Import(context.Background(), from, &store)
	return store.shown, tally, err
}

// A readerFunc runs when the dump has been read up to its place, and adds nothing to it.
type readerFunc func()

func (f readerFunc) Read([]byte) (int, error) {
	f()
	return 0, io.EOF
}
