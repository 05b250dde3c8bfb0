package nexcached

import (
	"math"
	"strconv"
	"time"
)

// Forever is the lifetime of an entry that does not expire. It can still be evicted.
const Forever time.Duration = math.MaxInt64

// maxLifetime is the longest that the server counts: ten years. A longer one is sent as Forever.
const maxLifetime = 3653 * 24 * time.Hour

// Options say how a value is stored. Each is optional.
type Options struct {
	// TTL is the entry's lifetime. The default is the server's TTL setting.
	TTL time.Duration
	// Tags let PurgeTag remove the entry.
	Tags []string
	// StaleWhileRevalidate is how long after its lifetime GetOrLoad returns the value while refreshing it.
	// It is rounded up to whole seconds.
	StaleWhileRevalidate time.Duration
	// Lease is how soon another caller takes over if this process dies during a load. A caller waits for another's
	// load for twice as long. The default is 10 seconds, and the limit 5 minutes.
	Lease time.Duration
}

// An Adjust sets the TTL, Tags or StaleWhileRevalidate of one value. It gets a copy of the call's options.
// If it makes the TTL of a loaded value negative, that value is not stored.
type Adjust[T any] func(value T, options *Options)

// durationText spells a duration as the server reads it. Zero, which stands for the default, is empty.
func durationText(d time.Duration) string {
	switch {
	case d == 0:
		return ""
	case d > maxLifetime:
		return "never"
	case d%time.Millisecond > 0:
		d += time.Millisecond
	}
	var text [24]byte
	return string(append(strconv.AppendInt(text[:0], d.Milliseconds(), 10), "ms"...))
}

// param returns a query parameter, or nothing if it has no value.
func param(name, value string) string {
	if value == "" {
		return ""
	}
	return "&" + name + "=" + value
}
