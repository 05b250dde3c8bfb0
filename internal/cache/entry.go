package cache

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/zeebo/xxh3"
)

// Limits on an entry, in bytes, except MaxTags.
const (
	MaxKey     = 1024
	MaxTags    = 32
	MaxTag     = 256
	MaxLabel   = 1024 // a content type or encoding
	BinaryType = "application/octet-stream"
)

// Meta is all of an entry but its value.
type Meta struct {
	Key         string
	ContentType string
	Encoding    string
	Tags        Tags
	Expires     Instant
	// The stale windows count from Expires.
	StaleWhileRevalidate, StaleIfError time.Duration
	// NotFound marks the memory of a loader's 404, which has no value.
	NotFound bool
}

// Entry is what a write brings. The cache copies it.
type Entry struct {
	Meta
	Value []byte
}

// Present reports whether the entry is a value within its lifetime.
func (m *Meta) Present(now Instant) bool { return now < m.Expires && !m.NotFound }

// Deadline is the end of the lifetime and of the stale windows.
func (m *Meta) Deadline() Instant {
	return m.Expires.Add(max(m.StaleWhileRevalidate, m.StaleIfError))
}

// Label checks and sets the content type and encoding.
func (m *Meta) Label(contentType, encoding string) error {
	for _, label := range [...]string{contentType, encoding} {
		if len(label) > MaxLabel || !isText(strings.ReplaceAll(label, "\t", " ")) {
			return fmt.Errorf("a content type or encoding must be at most %d bytes of UTF-8 with no control character", MaxLabel)
		}
	}
	m.ContentType, m.Encoding = cmp.Or(strings.TrimSpace(contentType), BinaryType), strings.TrimSpace(encoding)
	return nil
}

// ETag is a hash of the entry's bytes, type and encoding.
func (e *Entry) ETag() uint64 { return etagOf(&e.Meta, e.Value) }

func etagOf(m *Meta, value []byte) uint64 {
	return xxh3.HashStringSeed(m.ContentType, xxh3.HashStringSeed(m.Encoding, xxh3.Hash(value)))
}

// CheckKey says what is wrong with a key, without quoting it.
func CheckKey(key string) error {
	if key == "" {
		return fmt.Errorf("the key is empty; name one of 1 to %d bytes", MaxKey)
	}
	if len(key) > MaxKey {
		return fmt.Errorf("a key must be 1 to %d bytes, and this one has %d; hash a longer one", MaxKey, len(key))
	}
	if !isText(key) {
		return errors.New("a key must be UTF-8 with no control character; hash or encode any other")
	}
	if strings.IndexByte(key, '.') >= 0 {
		for segment := range strings.SplitSeq(key, "/") {
			if segment == "." || segment == ".." {
				return errors.New(`a key must have no "." or ".." segment; hash or encode such a key`)
			}
		}
	}
	return nil
}

func isText(s string) bool {
	for i := range len(s) {
		if s[i] < ' ' || s[i] > '~' {
			return utf8.ValidString(s[i:]) && !strings.ContainsFunc(s[i:], unicode.IsControl)
		}
	}
	return true
}

// Tags is a set of tags, joined by commas.
type Tags string

// NewTags checks and joins tags. Blank and repeated ones are left out.
func NewTags(tags iter.Seq[string]) (Tags, error) {
	set := make([]string, 0, MaxTags)
	for tag := range tags {
		switch tag = strings.TrimSpace(tag); {
		case tag == "" || slices.Contains(set, tag):
		case len(tag) > MaxTag || !isText(tag) || strings.Contains(tag, ","):
			return "", fmt.Errorf("a tag must be at most %d bytes of UTF-8 with no comma or control character", MaxTag)
		case len(set) == MaxTags:
			return "", fmt.Errorf("at most %d tags are allowed", MaxTags)
		default:
			set = append(set, tag)
		}
	}
	return Tags(strings.Join(set, ",")), nil
}

// ParseTags reads the two headers that carry tags: Cache-Tag, apart by commas, and
// Surrogate-Key, apart by spaces.
func ParseTags(cacheTag, surrogateKey string) (Tags, error) {
	if cacheTag == "" && surrogateKey == "" {
		return "", nil
	}
	return NewTags(strings.SplitSeq(cacheTag+","+strings.Join(strings.Fields(surrogateKey), ","), ","))
}

// All yields each tag.
func (t Tags) All(yield func(string) bool) {
	for rest := string(t); rest != ""; {
		var tag string
		if tag, rest, _ = strings.Cut(rest, ","); !yield(tag) {
			return
		}
	}
}

// Overlap reports whether the two sets share a tag.
func (t Tags) Overlap(other Tags) bool {
	for a := range t.All {
		for b := range other.All {
			if a == b {
				return true
			}
		}
	}
	return false
}

// Selector picks the entries that have the prefix and, if there are Tags, any
// one of them. The zero Selector picks all.
type Selector struct {
	Prefix string
	Tags   Tags
}

// Covers reports whether s picks an entry with this key and these tags.
func (s Selector) Covers(key string, tags Tags) bool {
	return strings.HasPrefix(key, s.Prefix) && (s.Tags == "" || s.Tags.Overlap(tags))
}
