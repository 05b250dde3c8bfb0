package memory

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// A Class is one kind of traffic's right to memory. A nil Class grants everything.
type Class struct {
	heap     *Heap
	size     int
	free     *semaphore.Weighted
	bodies   *Budget
	reserved atomic.Int64
}

// NewClass returns a class of size bytes that belongs to no account.
func NewClass(size int) *Class {
	return NewPool(size, size, nil).Class(nil, size, Bulk)
}

// Class returns a class of size bytes.
func (p *Pool) Class(heap *Heap, size int, priority Priority) *Class {
	return &Class{heap: heap, size: size, free: semaphore.NewWeighted(int64(size)), bodies: p.Budget(Limits{Total: size, Priority: priority})}
}

// Size is the most that the class can hold.
func (c *Class) Size() int {
	if c == nil {
		return math.MaxInt
	}
	return c.size
}

// Held is what the class holds now.
func (c *Class) Held() int { return c.bodies.Held() + int(c.reserved.Load()) }

// TryReserve counts n bytes if it can do so at once.
func (c *Class) TryReserve(n int) bool {
	if c == nil {
		return true
	}
	if !c.free.TryAcquire(int64(n)) {
		return false
	}
	if !c.heap.Reserve(n) {
		c.free.Release(int64(n))
		return false
	}
	c.reserved.Add(int64(n))
	return true
}

// Reserve counts n bytes. It waits for them until the deadline of ctx, or for Patience
// if it has none, and then fails with ErrBusy.
func (c *Class) Reserve(ctx context.Context, n int) error {
	if c.TryReserve(n) {
		return nil
	}
	if _, ok := ctx.Deadline(); !ok {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, Patience)
		defer cancel()
	}
	if c.free.Acquire(ctx, int64(n)) != nil {
		return refusal(ctx)
	}
	for !c.heap.Reserve(n) {
		select {
		case <-time.After(retryInterval):
		case <-ctx.Done():
			c.free.Release(int64(n))
			return refusal(ctx)
		}
	}
	c.reserved.Add(int64(n))
	return nil
}

// refusal is the error of a wait that ctx has ended.
func refusal(ctx context.Context) error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return ErrBusy
	}
	return context.Cause(ctx)
}

// Release ends the reservation of n bytes.
func (c *Class) Release(n int) {
	if c == nil {
		return
	}
	c.reserved.Add(-int64(n))
	c.heap.Release(n)
	c.free.Release(int64(n))
}
