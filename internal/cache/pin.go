package cache

import (
	"errors"
	"sync"
	"time"

	"github.com/nexcached/nexcached/internal/arena"
	"github.com/nexcached/nexcached/internal/transit"
)

// A pin keeps a chained value in place while it is copied in or sent out, even
// if its entry goes meanwhile.
type pin struct {
	cache    *Cache
	first    arena.Ref
	size     int
	holders  int
	orphaned bool
	filling  sync.Mutex // held by the writer while it copies, which a reader may have to wait for
}

type pins struct {
	pinOf       map[arena.Ref]*pin
	pinnedBytes int
}

var sparePins = sync.Pool{New: func() any { return new(pin) }}

// mostPinned caps what slow readers hold, since it can't be evicted.
func (c *Cache) mostPinned() int { return max(c.room/3, c.limits.MaxValue) }

func (c *Cache) mayPin(rec record) bool {
	return c.pinnedBytes+rec.size() <= c.mostPinned() || c.pinOf[rec.firstLink()] != nil
}

func (c *Cache) pin(first arena.Ref, size int) *pin {
	p := c.pinOf[first]
	if p == nil {
		p = sparePins.Get().(*pin)
		p.cache, p.first, p.size, p.orphaned = c, first, size, false
		c.pinOf[first] = p
		c.pinnedBytes += size
	}
	p.holders++
	return p
}

func (p *pin) release() {
	c := p.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	if p.holders--; p.holders > 0 {
		return
	}
	delete(c.pinOf, p.first)
	c.pinnedBytes -= p.size
	if p.orphaned {
		c.arena.FreeChain(p.first)
	}
	sparePins.Put(p)
}

func (c *Cache) freeChain(first arena.Ref) {
	if p := c.pinOf[first]; p != nil {
		p.orphaned = true
	} else {
		c.arena.FreeChain(first)
	}
}

func (p *pin) parts(yield func([]byte) bool) {
	for link := p.first; link != 0; {
		var part []byte
		if part, link = p.cache.arena.Link(link); !yield(part) {
			return
		}
	}
}

func (p *pin) awaitFill() {
	p.filling.Lock()
	defer p.filling.Unlock()
}

// fill copies a new value into its chain, and lets its readers go on.
func (p *pin) fill(value []byte) {
	for part := range p.parts {
		value = value[copy(part, value):]
	}
	p.filling.Unlock()
	p.release()
}

// whenRoom runs op under the lock, and again for a while if pins are in its way.
func (c *Cache) whenRoom(op func(now Instant) error) error {
	const step = 5 * time.Millisecond
	for waited := time.Duration(0); ; waited += step {
		err := c.locked(op)
		if !errors.Is(err, ErrBusy) || waited >= transit.Patience {
			return err
		}
		time.Sleep(step)
	}
}

func (c *Cache) locked(op func(now Instant) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return op(Now())
}
