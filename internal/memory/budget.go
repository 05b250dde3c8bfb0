package memory

import (
	"context"
	"errors"
	"math/bits"
	"slices"
	"sync"
	"time"
)

const (
	// retryInterval is how often a waiting buffer asks the lender again.
	retryInterval = 20 * time.Millisecond
	// shortBody is the longest body that takes about as much as its request does anyway.
	shortBody = 32 << 10
)

// Limits describe a Budget.
type Limits struct {
	// Total is the most that its buffers hold together.
	Total int
	// Priority says whether the pool may evict entries for them.
	Priority Priority
}

// Budget is one kind of body's right to a Pool.
type Budget struct {
	Limits
	pool *Pool

	mu       sync.Mutex
	held     int
	finished [bits.UintSize]uint32 // buffers released, by size class
	growing  map[*Buffer]struct{}
	freed    chan struct{} // closed when memory comes back; nil while nobody waits
}

// Budget returns a new budget.
func (p *Pool) Budget(limits Limits) *Budget {
	limits.Total = roundUp(limits.Total)
	return &Budget{Limits: limits, pool: p, growing: map[*Buffer]struct{}{}}
}

// Held is the number of bytes that the budget's buffers hold.
func (b *Budget) Held() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.held
}

// extend lets buf use size bytes, waiting for room if need be.
func (b *Budget) extend(ctx context.Context, buf *Buffer, size int) error {
	_, patient := ctx.Deadline()
	err := b.tryExtend(buf, size)
	for round := 0; errors.Is(err, ErrBusy) && ctx.Err() == nil && (patient || round < 3); round++ {
		before := b.finishedFrom(size)
		err = b.awaitExtend(ctx, buf, size)
		if !patient && slices.Equal(before, b.finishedFrom(size)) {
			break
		}
	}
	return err
}

// finishedFrom returns the counts of released buffers from size's class up.
func (b *Budget) finishedFrom(size int) []uint32 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.finished[classOf(size):])
}

// awaitExtend keeps trying for Patience.
func (b *Budget) awaitExtend(ctx context.Context, buf *Buffer, size int) error {
	timeout, retry := time.After(Patience), time.Tick(retryInterval)
	for {
		freed := b.nextRelease()
		if err := b.tryExtend(buf, size); !errors.Is(err, ErrBusy) {
			return err
		}
		select {
		case <-freed:
		case <-retry:
		case <-timeout:
			return ErrBusy
		case <-ctx.Done():
			return refusal(ctx)
		}
	}
}

func (b *Budget) nextRelease() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.freed == nil {
		b.freed = make(chan struct{})
	}
	return b.freed
}

func (b *Budget) tryExtend(buf *Buffer, size int) error {
	before := buf.granted
	b.mu.Lock()
	admitted := b.admits(buf, size)
	if admitted {
		b.grant(buf, size)
	}
	b.mu.Unlock()
	if !admitted {
		return ErrBusy
	}
	if size <= buf.touched {
		return nil
	}
	err := b.pool.extend(&buf.mapping, size, b.Priority)
	if err != nil && b.Priority == Bulk && buf.limit <= shortBody { // long ones have taken all that they may
		err = b.pool.extend(&buf.mapping, size, Urgent)
	}
	if err != nil {
		b.mu.Lock()
		b.grant(buf, before)
		b.mu.Unlock()
	}
	return err
}

// admits keeps bodies of unknown length from sharing out the budget so that
// none can finish: the largest of them must always be able to reach its limit.
func (b *Budget) admits(buf *Buffer, size int) bool {
	if b.held+size-buf.granted > b.Total {
		return false
	}
	if size >= buf.limit {
		return true
	}
	held, largest, largestLimit := size, size, buf.limit
	for other := range b.growing {
		if other == buf {
			continue
		}
		held += other.granted
		if other.granted > largest {
			largest, largestLimit = other.granted, other.limit
		}
	}
	return held-largest+largestLimit <= b.Total
}

func (b *Budget) grant(buf *Buffer, size int) {
	b.held += size - buf.granted
	buf.granted = size
	if size > 0 && size < buf.limit {
		b.growing[buf] = struct{}{}
	} else {
		delete(b.growing, buf)
	}
}

// returnSpareRoom ends loans at once if the budget evicts nothing: it is an import's,
// whose next entries need that room.
func (b *Budget) returnSpareRoom() {
	if b.Priority == Spare {
		b.pool.TrimToUse()
	}
}

// reduce lowers what buf holds, and its limit, and wakes the buffers that wait.
func (b *Budget) reduce(buf *Buffer, size, limit int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if size == 0 {
		b.finished[classOf(buf.granted)]++
	}
	buf.limit = limit
	b.grant(buf, size)
	if b.freed != nil {
		close(b.freed)
		b.freed = nil
	}
}
