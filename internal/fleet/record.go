package fleet

import (
	"strconv"
	"strings"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/view"
)

// A record is an entry as Valkey returns it. A long value is left out.
type record struct {
	cache.Entry
	size     int
	etag     uint64
	revision int64 // changes with every write
}

func (r *record) whole() bool { return len(r.Value) == r.size }

// appendEntry adds an entry to a script's arguments, as replace in partition.lua reads them.
func (p *partition) appendEntry(args []string, e *cache.Entry, etag uint64) []string {
	found := "1"
	if e.NotFound {
		found = "0"
	}
	return append(args, e.Key, number(p.serverTime(e.Expires)), number(e.Deadline()-e.Expires), found,
		string(e.Tags), strconv.FormatUint(etag, 36), labels(&e.Meta), view.String(e.Value))
}

// labels joins the parts of an entry that no script looks at.
func labels(m *cache.Meta) string {
	return m.ContentType + "\n" + m.Encoding + "\n" + number(m.StaleWhileRevalidate) + "\n" + number(m.StaleIfError)
}

// decode reads what record in partition.lua returns. Nil stays nil.
func (p *partition) decode(m valkey.ValkeyMessage) *record {
	if m.IsNil() {
		return nil
	}
	fields := array(m)
	r := &record{size: int(integer(fields[6])), revision: integer(fields[7])}
	r.Key, r.Expires, r.NotFound = text(fields[0]), p.instant(integer(fields[1])), integer(fields[2]) == 0
	r.Tags, r.Value = cache.Tags(text(fields[3])), view.Bytes(text(fields[8]))

	rest := text(fields[5])
	label := func() (next string) {
		next, rest, _ = strings.Cut(rest, "\n")
		return next
	}
	window := func() time.Duration {
		n, _ := strconv.ParseInt(label(), 10, 64) // as labels wrote it
		return time.Duration(n)
	}
	r.ContentType, r.Encoding, r.StaleWhileRevalidate, r.StaleIfError = label(), label(), window(), window()

	var err error
	if r.etag, err = strconv.ParseUint(text(fields[4]), 36, 64); err != nil { // a counter has none
		r.etag = r.ETag()
	}
	return r
}
