package fleet

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/memory"
	"github.com/nexcached/nexcached/internal/view"
)

// stored is an entry as Valkey returns it. A long value is left out, until it is downloaded.
type stored struct {
	entry.Entry
	size     int
	etag     uint64
	revision int64 // changes with every write

	heap int            // the bytes that the reply took
	body *memory.Buffer // holds a downloaded value
}

func (r *stored) whole() bool { return len(r.Value) == r.size }

func (r *stored) release() {
	if r.body != nil {
		r.body.Release()
	}
}

// appendEntry adds an entry to a script's arguments, as entryAt in save.lua reads them.
func (p *partition) appendEntry(args []string, m *entry.Meta, etag uint64, value []byte) []string {
	return append(args, m.Key, number(p.serverTime(m.Expires)), number(m.Deadline()-m.Expires), kindOf(m),
		string(m.Tags), strconv.FormatUint(etag, 36), labels(m.Attributes), view.String(value))
}

// kindOf returns an entry's kind, as find.lua lists them.
func kindOf(m *entry.Meta) string {
	switch {
	case m.IsValue():
		return "1"
	case m.NotFound():
		return "0"
	}
	return "2"
}

// labels joins the attributes other than tags: four lines that every release reads, and
// then the rest in their binary form.
func labels(a entry.Attributes) string {
	lines := a.ContentType + "\n" + a.Encoding + "\n" + number(a.StaleWhileRevalidate) + "\n" + number(a.StaleIfError)
	a.ContentType, a.Encoding, a.Tags, a.StaleWhileRevalidate, a.StaleIfError = "", "", "", 0, 0
	if a == (entry.Attributes{}) {
		return lines
	}
	return string(a.Append([]byte(lines + "\n")))
}

// decode reads what encode in find.lua returns. Nil stays nil.
func (p *partition) decode(name string, m valkey.ValkeyMessage) *stored {
	fields := array(m)
	if len(fields) == 0 {
		return nil
	}
	r := &stored{size: int(integer(fields[5])), revision: integer(fields[6])}
	r.Key, r.Expires = name, p.instant(integer(fields[0]))
	r.Tags, r.Value = entry.Tags(text(fields[2])), view.Bytes(text(fields[7]))

	rest := text(fields[4])
	r.heap = entryOverhead + len(r.Key) + len(r.Tags) + len(r.Value) + len(rest)
	line := func() (next string) {
		next, rest, _ = strings.Cut(rest, "\n")
		return next
	}
	window := func() time.Duration {
		n, _ := strconv.ParseInt(line(), 10, 64) // as labels wrote it
		return time.Duration(n)
	}
	r.ContentType, r.Encoding, r.StaleWhileRevalidate, r.StaleIfError = line(), line(), window(), window()
	_ = r.Decode(view.Bytes(rest)) // likewise
	if integer(fields[1]) == 0 {
		r.Origin.Status = cmp.Or(r.Origin.Status, http.StatusNotFound)
	}

	if len(fields) > 8 {
		markProvisional(&r.Attributes)
	}

	var err error
	if r.etag, err = strconv.ParseUint(text(fields[3]), 36, 64); err != nil { // a counter has none
		r.etag = r.ETag()
	}
	return r
}

// entryOverhead is what a key or an entry counts as, beside its text.
const entryOverhead = 512
