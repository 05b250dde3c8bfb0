package entry

import (
	"slices"
	"time"
)

// MaxLease is the longest that a lease lasts from its grant, however often it is extended.
const MaxLease = 5 * time.Minute

// LeasesAwaited is how many leases a caller waits for, if each leaves no value. If each of 30
// callers waited for its turn at a computation that fails, the last would wait for 29 failures.
const LeasesAwaited = 2

// ETags is one side of a Condition. The zero value sets no condition.
type ETags struct {
	Given bool
	Any   bool
	List  []uint64
}

// Match reports whether a present value with this ETag is among them.
func (t ETags) Match(etag uint64) bool { return t.Any || slices.Contains(t.List, etag) }

// Condition is what a write demands of the key that it finds.
type Condition struct {
	IfMatch, IfNoneMatch ETags
	// Lease is the token of a lease that must still be open, or empty.
	Lease string
}

// NamesETags reports whether there is an If-Match or an If-None-Match to check.
func (c Condition) NamesETags() bool { return c.IfMatch.Given || c.IfNoneMatch.Given }

// Holds checks the ETags against a key's state. An absent key has no ETag.
func (c Condition) Holds(present bool, etag uint64) bool {
	if !present {
		return !c.IfMatch.Given
	}
	return (!c.IfMatch.Given || c.IfMatch.Match(etag)) && !c.IfNoneMatch.Match(etag)
}
