package memory

import (
	"math/bits"
	"sync"
)

// Pool is the memory under all Budgets.
type Pool struct {
	own, largest int
	lender       Lender

	mu       sync.Mutex
	borrowed int
	urgent   int // of borrowed, what only buffers of that priority may use
	used     int
	peak     int // of used, since the last Trim
	spared   int
	spares   [bits.UintSize][]mapping // by size class
}

// A mapping has addresses for the largest buffer, so a buffer grows in place.
// Only its first bytes were ever touched, and only those count.
type mapping struct {
	mem     []byte
	touched int
}

// NewPool returns a pool for buffers of up to largest bytes, which has own bytes
// before it must borrow. With a nil lender it has no more.
func NewPool(own, largest int, lender Lender) *Pool {
	return &Pool{own: own, largest: roundUp(largest), lender: lender}
}

// Used is the number of bytes that buffers hold.
func (p *Pool) Used() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.used
}

// Trim gives back what was borrowed and has not been needed since the last Trim.
func (p *Pool) Trim() {
	p.mu.Lock()
	unneeded := p.borrowed - min(p.borrowed, RoundUp(max(p.peak-p.own, 0), LoanUnit))
	p.borrowed -= unneeded
	p.urgent = max(p.urgent-unneeded, 0)
	p.peak = p.used
	p.dropSpares()
	p.mu.Unlock()
	if unneeded > 0 {
		p.lender.Reclaim(unneeded)
	}
}

// Close gives back all of a pool whose buffers have been released.
func (p *Pool) Close() {
	p.mu.Lock()
	p.own = 0
	p.mu.Unlock()
	p.TrimToUse()
}

// TrimToUse gives back what was borrowed and is not needed now.
func (p *Pool) TrimToUse() {
	p.mu.Lock()
	p.peak = p.used
	p.mu.Unlock()
	p.Trim()
}

// extend lets m, which may be empty, touch size bytes. It fails with ErrBusy
// if the lender can't give that much now.
func (p *Pool) extend(m *mapping, size int, priority Priority) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if m.mem == nil && p.reuse(m, size) {
		return nil
	}
	for p.used+size-m.touched > p.usable(priority) {
		loan := RoundUp(p.used+size-m.touched-p.usable(priority), LoanUnit)
		p.peak = max(p.peak, p.own+p.borrowed+loan)
		p.mu.Unlock() // evicting takes time, in which other bodies go on
		lent := p.lender != nil && p.lender.Lend(loan, priority)
		p.mu.Lock()
		if !lent {
			return ErrBusy
		}
		p.borrowed += loan
		if priority == Urgent {
			p.urgent += loan
		}
	}
	if m.mem == nil {
		var err error
		if m.mem, err = Map(p.largest); err != nil {
			return err
		}
	}
	p.use(size - m.touched)
	m.touched = size
	p.dropSpares()
	return nil
}

func (p *Pool) usable(priority Priority) int {
	if priority == Urgent {
		return p.own + p.borrowed
	}
	return p.own + p.borrowed - p.urgent
}

// reuse gives m a spare of its size class, since fresh pages cost several times as
// much to touch as to fill. It reports whether that is all that m needs.
func (p *Pool) reuse(m *mapping, size int) bool {
	if len(p.spares[classOf(size)]) == 0 {
		return false
	}
	*m = p.popSpare(classOf(size))
	p.use(m.touched)
	return m.touched >= size
}

func (p *Pool) use(n int) {
	p.used += n
	p.peak = max(p.peak, p.used)
}

func (p *Pool) release(m mapping) {
	p.mu.Lock()
	defer p.mu.Unlock()
	class := classOf(m.touched)
	p.spares[class] = append(p.spares[class], m)
	p.used -= m.touched
	p.spared += m.touched
}

func (p *Pool) dropSpares() {
	for class := len(p.spares) - 1; p.used+p.spared > p.own+p.borrowed; {
		if len(p.spares[class]) == 0 {
			class--
			continue
		}
		Unmap(p.popSpare(class).mem)
	}
}

func (p *Pool) popSpare(class int) mapping {
	last := len(p.spares[class]) - 1
	m := p.spares[class][last]
	p.spares[class] = p.spares[class][:last]
	p.spared -= m.touched
	return m
}

func classOf(size int) int { return bits.Len(uint(size - 1)) }
