package memory

import (
	"context"
	"math"
)

// A Source is where a class's memory comes from.
type Source int

// The sources.
const (
	// Borrowed memory is a part of the account's total. Entries are evicted for it.
	Borrowed Source = iota
	// Pinned memory is that of entries, which can't be evicted while they are read. It is
	// a part of the total too.
	Pinned
	// Spare memory is what neither traffic nor entries are using, so nothing is evicted for it.
	// It may overdraw the total, for what would never fit in that.
	Spare
)

// Limits describe a Class.
type Limits struct {
	// Floor is the part of the total that no other class can take.
	Floor int
	// Max bounds the class's reservations, and apart from them its buffers.
	Max    int
	Source Source
}

// A Class is one kind of traffic's right to memory. A nil Class grants everything.
//
// Release may be called under the lender's lock. The other methods may not.
type Class struct {
	account *Account
	limits  Limits

	// Guarded by account.mu.
	reserved, buffered int
	served             int // requests that have left the queue with their memory
}

// NewClass returns a class of size bytes with an account of its own, which borrows nothing.
func NewClass(size int) *Class {
	return NewAccount(Options{Own: 2 * (size + heapStep)}).Class(Limits{Max: size})
}

// Size is the most that the class can reserve, or hold in buffers.
func (c *Class) Size() int {
	if c == nil {
		return math.MaxInt
	}
	return c.limits.Max
}

// Held is what the class has reserved and holds in buffers.
func (c *Class) Held() int {
	if c == nil {
		return 0
	}
	c.account.mu.Lock()
	defer c.account.mu.Unlock()
	return c.reserved + c.buffered
}

// TryReserve counts n bytes if it can do so without waiting for another request.
func (c *Class) TryReserve(n int) bool {
	return c == nil || c.account.try(request{class: c, n: n})
}

// Reserve counts n bytes, or fails with ErrBusy. It waits until the deadline of ctx.
// If there is none, it waits for as long as others of its class are being served.
func (c *Class) Reserve(ctx context.Context, n int) error {
	if c == nil {
		return nil
	}
	return c.account.take(ctx, request{class: c, n: n})
}

// Release ends the reservation of n bytes.
func (c *Class) Release(n int) {
	if c != nil {
		c.account.giveBack(request{class: c, n: n})
	}
}
