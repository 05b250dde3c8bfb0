package memory

import (
	"runtime/debug"
	"sync"
	"sync/atomic"
)

// heapStep is how much the heap borrows at a time.
const heapStep = 16 * LoanUnit

// Heap is the account of what connections, requests and loads hold on the Go heap
// and stacks. A nil Heap grants everything.
type Heap struct {
	reserved, granted atomic.Int64

	runtime, own int64
	mu           sync.Mutex // held to change granted
	lender       Lender
}

// NewHeap returns an account that has own bytes before it must borrow. It keeps the
// Go runtime's memory limit at what it has, plus runtime bytes that nobody reserves.
func NewHeap(runtime, own int, lender Lender) *Heap {
	h := &Heap{runtime: int64(runtime), own: int64(own), lender: lender}
	h.grant(h.own)
	return h
}

// Reserve counts n bytes, unless they can't be had. It never waits for another
// request, and must not be called under the lender's lock.
func (h *Heap) Reserve(n int) bool {
	return h == nil || h.tryReserve(n) || h.borrowUntil(func() bool { return h.tryReserve(n) })
}

func (h *Heap) borrowUntil(enough func() bool) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	for !enough() {
		if !h.lender.Lend(heapStep, Urgent) {
			return false
		}
		h.grant(h.granted.Load() + heapStep)
	}
	return true
}

func (h *Heap) tryReserve(n int) bool {
	if h.reserved.Add(int64(n)) <= h.granted.Load() {
		return true
	}
	h.Release(n)
	return false
}

// Release ends the reservation of n bytes.
func (h *Heap) Release(n int) {
	if h != nil {
		h.reserved.Add(-int64(n))
	}
}

// Trim gives back what was borrowed and is not reserved now.
func (h *Heap) Trim() {
	h.mu.Lock()
	before := h.granted.Load()
	// Lowered before reserved is read. Otherwise a Reserve could come after that read,
	// pass under the old figure, and use memory that is about to be given back.
	h.granted.Store(h.own)
	needed := h.own + int64(RoundUp(int(max(h.reserved.Load()-h.own, 0)), heapStep))
	after := min(before, needed)
	h.grant(after)
	h.mu.Unlock()
	if after < before {
		debug.FreeOSMemory()
		h.lender.Reclaim(int(before - after))
	}
}

func (h *Heap) grant(n int64) {
	debug.SetMemoryLimit(h.runtime + n)
	h.granted.Store(n)
}
