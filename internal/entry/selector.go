package entry

import (
	"strings"

	"github.com/nexcached/nexcached/internal/clock"
)

// Selector picks the entries that have the prefix and, if there are Tags, any
// one of them. The zero Selector picks all.
type Selector struct {
	Prefix string
	Tags   Tags

	// The rest is for listings, which otherwise show only the keys that are present.
	Stale    bool // also values that are past their lifetime, and still held
	Variants bool // also each variant
	Exact    bool // Prefix is a whole key, and a remembered status is shown too
}

// Covers reports whether s picks an entry with this name and these tags.
func (s Selector) Covers(name string, tags Tags) bool {
	return s.CoversName(name) && (s.Tags == "" || s.Tags.Overlap(tags))
}

// CoversName is Covers, but for the tags. A prefix is matched with the key alone, or
// a client could find out a variant's digest letter by letter.
func (s Selector) CoversName(name string) bool {
	return strings.HasPrefix(name, s.Prefix) && !IsVariant(s.Prefix) && (!s.Exact || KeyOf(name) == s.Prefix)
}

// Lists reports whether a listing shows an entry.
func (s Selector) Lists(m *Meta, now clock.Instant) bool {
	return s.Covers(m.Key, m.Tags) &&
		(s.Variants || !IsVariant(m.Key)) &&
		(s.Exact || m.IsValue()) &&
		(now < m.Expires || s.Stale && now < m.Deadline())
}
