package memory

import (
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
)

// heapStep is how much the runtime's limit changes by, since a change stops the world.
const heapStep = 16 * LoanUnit

// errUncovered is ErrBusy for a request that fits the total, and has no memory behind it.
var errUncovered = fmt.Errorf("%w", ErrBusy)

// A loan is the memory behind an Account. What the account has of its own and what it has
// borrowed is divided in two: heapLimit for the Go runtime, and mapLimit for buffers.
type loan struct {
	heap, buffered, pinned int // what the classes hold

	mappings []*mapping
	unused   []*mapping // the one that was used last is last
	touched  int        // of all mappings

	changing            sync.Mutex // held to change the rest, and taken before Account.mu
	borrowed            int
	heapLimit, mapLimit int
}

// A mapping has addresses for all of a buffer, which so grows in place. It is kept for the
// next buffer, since fresh pages cost several times as much to touch as to fill.
type mapping struct {
	mem           []byte
	used, touched int
}

// Buffered is the number of bytes that buffers hold.
func (a *Account) Buffered() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.buffered
}

// mayBorrow is the cap on the loan now. Pins take the entries' room as a loan does.
func (a *Account) mayBorrow() int {
	overdraft := max(a.taken-a.opts.Total(), 0) // by Spare classes
	return RoundUp(max(a.opts.MaxLoan-a.pinned+overdraft, 0), LoanUnit)
}

// covered reports whether there is memory behind all that the classes hold.
func (a *Account) covered() bool {
	return a.heap <= a.heapLimit && a.touched <= a.mapLimit && a.borrowed <= a.mayBorrow()
}

// cover puts memory behind r, which has been counted. If there is none, it takes r back.
func (a *Account) cover(r request) error {
	a.changing.Lock()
	defer a.changing.Unlock()
	evict := r.class.limits.Source != Spare
	a.mu.Lock()
	affordable := a.mayBorrow()
	if !evict {
		affordable = min(affordable, a.borrowed)
	}
	covered, heapIsInTheWay := a.covered(), a.heapLimit+a.buffered > a.opts.Own+affordable
	a.mu.Unlock()
	if covered {
		return nil
	}
	if heapIsInTheWay {
		a.lowerHeapLimit(0)
	}
	if a.redivide(0, a.borrowed, evict) {
		return nil
	}
	a.giveBack(r)
	a.redivide(0, a.borrowed, false)
	return errUncovered
}

// Trim gives back what is not held now.
func (a *Account) Trim() {
	a.changing.Lock()
	defer a.changing.Unlock()
	a.mu.Lock()
	a.discardDownTo(0)
	heapLimit := min(a.opts.LeastHeap, a.opts.Own-a.buffered)
	a.mu.Unlock()
	a.lowerHeapLimit(heapLimit)
	a.redivide(heapLimit, 0, false)
}

// redivide sets the limits and the loan to what is held, or to heapLimit and borrowed
// where those are more. It reports whether the cap and the lender allowed that.
func (a *Account) redivide(heapLimit, borrowed int, evict bool) bool {
	a.mu.Lock()
	heapLimit = max(heapLimit, a.heapLimit, RoundUp(a.heap, heapStep))
	needed := RoundUp(max(heapLimit+a.buffered-a.opts.Own, 0), LoanUnit)
	if needed > a.mayBorrow() {
		a.mu.Unlock()
		return false
	}
	borrowed = max(needed, min(borrowed, a.mayBorrow()))
	mapLimit := a.opts.Own + borrowed - heapLimit

	// Limits fall first, and rise only when the memory is there. Meanwhile a request that
	// needs more is not covered, and so waits for this call to end.
	a.mapLimit = min(a.mapLimit, mapLimit)
	a.discardDownTo(mapLimit)
	a.mu.Unlock()

	more := borrowed - a.borrowed
	if more < 0 {
		a.opts.Lender.Reclaim(-more)
	}
	if more > 0 && (a.opts.Lender == nil || !a.opts.Lender.Lend(more, evict)) {
		return false
	}
	if heapLimit > a.heapLimit && a.opts.Runtime > 0 {
		debug.SetMemoryLimit(int64(a.opts.Runtime + heapLimit))
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	a.borrowed, a.heapLimit, a.mapLimit = borrowed, heapLimit, mapLimit
	return true
}

// trimLoan is Trim, unless nothing is borrowed.
func (a *Account) trimLoan() {
	a.mu.Lock()
	borrowed := a.borrowed
	a.mu.Unlock()
	if borrowed > 0 {
		a.Trim()
	}
}

// findMapping returns a mapping for up to size bytes. If it is new, mapNow gives it addresses.
func (a *Account) findMapping(size int) *mapping {
	for i, m := range slices.Backward(a.unused) {
		if len(m.mem) >= size {
			a.unused = slices.Delete(a.unused, i, i+1)
			return m
		}
	}
	m := new(mapping)
	a.mappings = append(a.mappings, m)
	return m
}

// mapNow rounds size up, so that the mapping suits more of the buffers to come.
func (a *Account) mapNow(m *mapping, size int) error {
	mem, err := Map(RoundUp(size, hugePage))
	a.mu.Lock()
	defer a.mu.Unlock()
	m.mem = mem
	return err
}

// discardDownTo makes pages that no buffer uses not resident, until only limit bytes are.
func (a *Account) discardDownTo(limit int) {
	for len(a.unused) > 0 && a.touched > limit {
		m := a.unused[0]
		a.unused = slices.Delete(a.unused, 0, 1)
		a.mappings = slices.DeleteFunc(a.mappings, func(other *mapping) bool { return other == m })
		a.touched -= m.touched
		Unmap(m.mem) // which may be nil
	}
	for _, m := range a.mappings {
		if a.touched > limit && m.touched > m.used && m.mem != nil {
			Discard(m.mem[m.used:m.touched])
			a.touched -= m.touched - m.used
			m.touched = m.used
		}
	}
}
