package memory

import (
	"slices"
	"time"
)

const (
	// stallTime is how long a body may go without growing before others stop leaving room
	// for the rest of it.
	stallTime = 100 * time.Millisecond
	// Headroom is the most that a body must leave free for shorter ones.
	Headroom = 256 << 10
)

// allowsGrowth lets a body have n more bytes only if there is room for all the rest of it.
// So bodies never block each other for good: the one that grew last can finish, and that
// frees enough for the one before it.
func (a *Account) allowsGrowth(buf *Buffer, n int) bool {
	switch {
	case !a.fits(buf, n):
		return false
	case !a.fits(buf, buf.claim()):
		return !buf.sized && a.mayTakeItsChance(buf, n)
	case !buf.sized || buf.held > 0:
		return true
	}
	// A new body also leaves room for those that are arriving. Hundreds would otherwise
	// begin, and then have the room to finish only one at a time.
	promised := 0
	for _, other := range a.growing {
		if other.class == buf.class && other.sized && other.arriving() {
			promised += other.rest()
		}
	}
	return a.fits(buf, promised+buf.claim())
}

// mayTakeItsChance is for a body of unknown length, which is probably far short of its
// limit. It may grow within its class's floor. So may the largest of its class beyond
// that, unless a body that is sure to finish is arriving.
func (a *Account) mayTakeItsChance(buf *Buffer, n int) bool {
	c := buf.class
	return c.buffered+n <= min(c.limits.Floor, Headroom) || !slices.ContainsFunc(a.growing, func(other *Buffer) bool {
		return other.class == c && other.held > buf.held || other.arriving() && a.fits(other, other.claim())
	})
}

func (a *Account) fits(buf *Buffer, n int) bool {
	return buf.class.buffered+n <= buf.class.limits.Max && a.hasRoom(buf.class, n)
}

// rest is what the buffer has yet to take to reach its limit.
func (buf *Buffer) rest() int { return max(RoundUp(buf.limit, pageSize)-buf.held, 0) }

// claim is the rest, and the headroom.
func (buf *Buffer) claim() int {
	return min(buf.rest()+min(buf.limit/8, Headroom), buf.class.limits.Max-buf.held)
}

func (buf *Buffer) arriving() bool { return time.Since(buf.grewAt) < stallTime }

func (buf *Buffer) stopGrowing() {
	if buf.held == 0 {
		return
	}
	a := buf.class.account
	a.mu.Lock()
	defer a.mu.Unlock()
	buf.limit = len(buf.B)
	a.resize(buf, 0)
	a.serveQueue()
}

// resize counts n more bytes for buf, or fewer if n is negative.
func (a *Account) resize(buf *Buffer, n int) {
	buf.held += n
	a.growing = slices.DeleteFunc(a.growing, func(other *Buffer) bool { return other == buf })
	if buf.held > 0 && buf.rest() > 0 {
		a.growing, buf.grewAt = append(a.growing, buf), time.Now()
	}

	if buf.mapping == nil {
		buf.mapping = a.findMapping(buf.limit)
	}
	m := buf.mapping
	m.used = buf.held
	a.touched += max(m.used-m.touched, 0)
	m.touched = max(m.touched, m.used)
	if m.used == 0 {
		a.unused, buf.mapping = append(a.unused, m), nil
	}
}
