package memory

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// Reservations only estimate what the Go runtime needs. When most of a crowd has left, for one,
// the stacks and objects of the rest are spread over pages that it must keep. So its limit is
// never left below what it is measured to keep.

const (
	// garbageRoom is what a new limit has beyond what the runtime keeps. The collector
	// aims 1 MiB below the limit, and would never rest if no garbage fitted below that.
	garbageRoom = 1280 << 10
	// trimInterval is how often memory that traffic has borrowed goes back to the entries.
	trimInterval = 5 * time.Second
)

// Run keeps the loan to what is needed, until ctx ends.
func (a *Account) Run(ctx context.Context) {
	for tick, collected := time.Tick(trimInterval), nextCollection(); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			a.Trim()
		case <-collected:
			collected = nextCollection()
			a.raiseHeapLimit()
		}
	}
}

// nextCollection returns a channel that is closed after the next garbage collection.
func nextCollection() <-chan struct{} {
	collected := make(chan struct{})
	runtime.AddCleanup(new(*byte), func(c chan struct{}) { close(c) }, collected)
	return collected
}

// runtimeKeeps returns what the runtime could not free at its last collection.
func runtimeKeeps() int {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/released:bytes"},
		{Name: "/memory/classes/heap/free:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"},
		{Name: "/gc/heap/live:bytes"},
	}
	metrics.Read(samples)
	size := func(i int) int { return int(samples[i].Value.Uint64()) }
	total, released, free, objects, live := size(0), size(1), size(2), size(3), size(4)
	return total - released - free - objects + live
}

// raiseHeapLimit borrows for a runtime that has outgrown its limit, as far as the cap allows.
func (a *Account) raiseHeapLimit() {
	a.changing.Lock()
	defer a.changing.Unlock()
	kept := runtimeKeeps() - a.opts.Runtime
	if kept <= a.heapLimit {
		return
	}
	a.mu.Lock()
	affordable := a.affordableHeap()
	a.mu.Unlock()
	a.redivide(min(RoundUp(kept+garbageRoom, heapStep), affordable), a.borrowed, true)
}

// affordableHeap is the highest limit that the cap on the loan allows now.
func (a *Account) affordableHeap() int { return a.opts.Own + a.mayBorrow() - a.buffered }

// lowerHeapLimit goes as near to target as the reservations and the runtime allow.
// The caller holds a.changing.
func (a *Account) lowerHeapLimit(target int) {
	a.mu.Lock()
	before := a.heapLimit
	target = max(target, RoundUp(a.heap, heapStep))
	a.heapLimit = min(before, target) // a reservation beyond it is not covered, and waits for this call
	a.mu.Unlock()
	if target >= before || a.opts.Runtime == 0 {
		return
	}
	debug.FreeOSMemory()
	kept := runtimeKeeps() - a.opts.Runtime
	a.mu.Lock()
	roomy := min(RoundUp(kept+garbageRoom, heapStep), a.affordableHeap()) // bodies come before garbage
	limit := min(before, max(target, kept, roomy))
	a.heapLimit = limit
	a.mu.Unlock()
	debug.SetMemoryLimit(int64(a.opts.Runtime + limit))
}
