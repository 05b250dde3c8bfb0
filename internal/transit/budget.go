// Package transit lends memory to bodies on their way in or out: uploads, loader
// replies, batches and dumps. All of them together stay within one budget, and
// the memory is mapped apart from the Go heap, so the budget is exact.
package transit

import (
	"context"
	"errors"
	"math/bits"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/nexcached/nexcached/internal/arena"
)

// Patience is how long anything waits for room before it is refused.
const Patience = 2 * time.Second

// ErrBusy says that the budget had no room for Patience.
var ErrBusy = errors.New("other transfers hold all the memory set aside for them")

// Acquire takes n from a semaphore, unless it has no room for Patience.
func Acquire(from *semaphore.Weighted, n int64) bool {
	if from.TryAcquire(n) {
		return true
	}
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	return from.Acquire(ctx, n) == nil
}

// Budget is a fixed amount of memory, lent as Buffers.
type Budget struct {
	total, largest int

	mu       sync.Mutex
	lent     int
	spared   int
	returned [bits.UintSize]uint32    // buffers released, by size class
	spares   [bits.UintSize][]mapping // by size class
	growing  map[*Buffer]struct{}
	freed    chan struct{} // closed when memory comes back; nil while nobody waits
}

// A mapping has addresses for the largest buffer, so a buffer grows in place.
// Only its first bytes were ever touched, and only those count.
type mapping struct {
	mem     []byte
	touched int
}

// NewBudget returns a budget of total bytes, for buffers of up to largest bytes.
func NewBudget(total, largest int) *Budget {
	return &Budget{total: total, largest: roundUp(largest), growing: map[*Buffer]struct{}{}}
}

// Lent is the number of bytes in use.
func (b *Budget) Lent() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.lent
}

// extend lets buf touch size bytes, waiting for room if need be.
func (b *Budget) extend(buf *Buffer, size int) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.admits(buf, size) && !b.await(buf, size) {
		return ErrBusy
	}
	held := buf.touched
	if buf.mem == nil {
		if err := b.attach(buf, size); err != nil {
			return err
		}
	}
	buf.touched = max(buf.touched, size)
	b.lent += buf.touched - held
	if size < buf.limit {
		b.growing[buf] = struct{}{}
	}
	b.dropSpares()
	return nil
}

// await waits for Patience, and for up to twice as long again while the queue
// moves: as long as memory of this size keeps coming back, though to others.
func (b *Budget) await(buf *Buffer, size int) bool {
	for range 3 {
		mark := b.returned
		for expired, timeout := false, time.After(Patience); !expired; {
			if b.freed == nil {
				b.freed = make(chan struct{})
			}
			freed := b.freed
			b.mu.Unlock()
			select {
			case <-freed:
			case <-timeout:
				expired = true
			}
			if b.mu.Lock(); b.admits(buf, size) {
				return true
			}
		}
		if class := classOf(size); slices.Equal(b.returned[class:], mark[class:]) {
			break
		}
	}
	return false
}

// admits keeps bodies of unknown length from sharing out the budget so that
// none can finish: the largest of them must always be able to reach its limit.
func (b *Budget) admits(buf *Buffer, size int) bool {
	if b.lent+size-buf.touched > b.total {
		return false
	}
	if size >= buf.limit {
		return true
	}
	held, leader, leaderLimit := size, size, buf.limit
	for other := range b.growing {
		if other == buf {
			continue
		}
		if held += other.touched; other.touched > leader {
			leader, leaderLimit = other.touched, other.limit
		}
	}
	return held-leader+leaderLimit <= b.total
}

// attach gives buf a mapping: a spare of its size if there is one, since fresh
// pages cost several times as much to touch as to fill.
func (b *Budget) attach(buf *Buffer, size int) (err error) {
	spares := &b.spares[classOf(size)]
	if last := len(*spares) - 1; last >= 0 && b.lent+(*spares)[last].touched <= b.total {
		buf.mapping = b.popSpare(spares)
		return nil
	}
	buf.mem, err = arena.Map(b.largest)
	return err
}

func (b *Budget) dropSpares() {
	for class := len(b.spares) - 1; b.lent+b.spared > b.total; {
		if spares := &b.spares[class]; len(*spares) > 0 {
			arena.Unmap(b.popSpare(spares).mem)
		} else {
			class--
		}
	}
}

func (b *Budget) popSpare(spares *[]mapping) mapping {
	m := (*spares)[len(*spares)-1]
	*spares = (*spares)[:len(*spares)-1]
	b.spared -= m.touched
	return m
}

// settle notes that buf will grow no more; with release, its memory comes back.
func (b *Budget) settle(buf *Buffer, release bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.growing, buf)
	if release {
		class := classOf(buf.touched)
		b.spares[class] = append(b.spares[class], buf.mapping)
		b.lent -= buf.touched
		b.returned[class]++
		b.spared += buf.touched
	}
	if b.freed != nil {
		close(b.freed)
		b.freed = nil
	}
}

func classOf(size int) int { return bits.Len(uint(size - 1)) }
