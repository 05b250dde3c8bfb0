// Package entry says what an entry is: its parts, their limits, the conditions and
// selectors that pick entries, and the one binary form of an entry's attributes.
package entry

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/zeebo/xxh3"

	"github.com/nexcached/nexcached/internal/clock"
)

// Limits on an entry, in bytes.
const (
	MaxKey   = 4096
	MaxLabel = 1024 // a content type, an encoding, or one of the origin's validators
)

// Content types that an entry gets when it is given none.
const (
	BinaryType  = "application/octet-stream"
	CounterType = "text/plain"
)

// RevalidationWindow is how long past its expiry an entry is kept if the origin
// can be asked whether it has changed.
const RevalidationWindow = time.Hour

// Entry is a value and all that is known of it.
type Entry struct {
	Meta
	Value []byte
}

// Meta is all of an entry but its value.
type Meta struct {
	Key     string
	Expires clock.Instant
	Attributes
}

// Attributes are the parts of an entry that a store keeps without looking into
// most of them. A new one needs a line in binary.go, and its JSON form.
type Attributes struct {
	ContentType string
	Encoding    string
	Tags        Tags
	// The stale windows count from Expires.
	StaleWhileRevalidate, StaleIfError time.Duration
	Origin                             Origin
	// Provisional marks what a fleet keeps for under a second, since it may be out of date.
	Provisional bool
}

// Origin is what a loaded entry keeps of the reply that brought it. It is zero in
// an entry that a client wrote.
type Origin struct {
	// Status is zero for 200. An entry that is no value is the memory of that answer.
	Status  int
	Headers Headers
	// ETag and LastModified are the origin's validators, as it sent them.
	ETag, LastModified string
	// Lifetime is what a 304 that names none renews the entry for.
	Lifetime time.Duration
	// Date is when the origin made the reply, in Unix seconds. Age counts from it.
	Date int64
	// Dated is the reply's own Date header, by the origin's clock, or zero if it had none.
	Dated int64
}

// IsValue reports whether the entry is a value, and not the memory of another answer
// of the origin, such as a 404 or a 301.
func (a *Attributes) IsValue() bool {
	status := a.Origin.Status
	return status == 0 || status == http.StatusNonAuthoritativeInfo || status == http.StatusNoContent
}

// NotFound reports whether the entry is a remembered 404 or 410.
func (a *Attributes) NotFound() bool {
	return a.Origin.Status == http.StatusNotFound || a.Origin.Status == http.StatusGone
}

// Revalidatable reports whether the origin can be asked if the value has changed.
func (a *Attributes) Revalidatable() bool {
	return !a.Provisional && (a.Origin.ETag != "" || a.Origin.LastModified != "")
}

// Present reports whether the entry is a value within its lifetime.
func (m *Meta) Present(now clock.Instant) bool { return now < m.Expires && m.IsValue() }

// Deadline is when the entry is of no more use, even stale or for a revalidation.
func (m *Meta) Deadline() clock.Instant {
	kept := max(m.StaleWhileRevalidate, m.StaleIfError)
	if m.Revalidatable() {
		kept = max(kept, RevalidationWindow)
	}
	return m.Expires.Add(kept)
}

// Clone returns a copy of m that borrows no string.
func (m *Meta) Clone() *Meta {
	clone := &Meta{Key: strings.Clone(m.Key), Expires: m.Expires}
	_ = clone.Decode(m.Append(nil)) // what Append writes is valid
	return clone
}

// Label checks and sets the content type and encoding.
func (a *Attributes) Label(contentType, encoding string) error {
	if !IsLabel(contentType) || !IsLabel(encoding) {
		return fmt.Errorf("a content type or encoding must be at most %d bytes of UTF-8 with no control character", MaxLabel)
	}
	a.ContentType = cmp.Or(strings.TrimSpace(contentType), BinaryType)
	a.Encoding = strings.TrimSpace(encoding)
	return nil
}

// IsLabel reports whether s may be a content type, an encoding or a validator.
func IsLabel(s string) bool {
	return len(s) <= MaxLabel && (isText(s) || isText(strings.ReplaceAll(s, "\t", " ")))
}

// ETag is a hash of the entry's bytes, type and encoding.
func (e *Entry) ETag() uint64 { return e.ETagOf(e.Value) }

// ETagOf is the ETag that a value has under these attributes.
func (a *Attributes) ETagOf(value []byte) uint64 {
	return xxh3.HashStringSeed(a.ContentType, xxh3.HashStringSeed(a.Encoding, xxh3.Hash(value)))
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
		path := key
		if query := strings.IndexByte(key, '?'); query >= 0 {
			path = key[:query+1] // what follows, as in a key of /through/, has no segments
		}
		for segment := range strings.SplitSeq(path, "/") {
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
