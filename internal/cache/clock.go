package cache

import (
	"time"

	"github.com/nexcached/nexcached/internal/duration"
)

// Instant is a moment on the monotonic clock, in milliseconds. It equals Unix
// time until somebody sets the wall clock.
type Instant int64

// Never is later than any expiry.
const Never Instant = 1 << 47

var start = time.Now()

// Now reads the monotonic clock.
func Now() Instant { return Instant((start.UnixNano() + int64(time.Since(start))) / 1e6) }

// Add returns the instant d later, rounded up. duration.Never gives Never.
func (i Instant) Add(d time.Duration) Instant {
	if d == duration.Never {
		return Never
	}
	return min(i+Instant((d+time.Millisecond-1)/time.Millisecond), Never)
}

// Sub returns the time from earlier to i. Never gives duration.Never.
func (i Instant) Sub(earlier Instant) time.Duration {
	if i-earlier >= Instant(duration.Never/time.Millisecond) {
		return duration.Never
	}
	return time.Duration(i-earlier) * time.Millisecond
}

// Calendar converts between instants and wall-clock times, as the two clocks
// stood when it was made.
type Calendar struct {
	Now  Instant
	skew int64
}

// NewCalendar reads both clocks. Their difference is rounded, so that an expiry
// is written the same way every time.
func NewCalendar() Calendar {
	now := time.Now()
	skew := now.Round(0).Sub(start.Round(0)) - now.Sub(start)
	return Calendar{Now: Now(), skew: skew.Round(100 * time.Millisecond).Milliseconds()}
}

// Time returns the wall-clock time of i, in UTC.
func (c Calendar) Time(i Instant) time.Time { return time.UnixMilli(int64(i) + c.skew).UTC() }

// Instant returns the instant of t.
func (c Calendar) Instant(t time.Time) Instant {
	return min(max(Instant(t.UnixMilli()-c.skew), 0), Never)
}
