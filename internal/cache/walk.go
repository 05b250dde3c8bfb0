package cache

import "github.com/nexcached/nexcached/internal/arena"

// A record's visits byte has a bit for each walk that can run at once, and two
// that say which checkpoints hold the record. A walk flips the meaning of its
// bit when it starts, so starting costs nothing.
const (
	walkSlots = 6 // the first is kept for checkpoints
	walkBits  = 1<<walkSlots - 1

	batchBytes = 32 << 10
	batchItems = 128
)

type walks struct {
	visited byte // the walk bits of a record that every walk has seen
	active  []*walk
	saved   checkpoint // the last one that was kept
	saving  checkpoint // the one being made, if its bit is set
}

// A walk goes down the LRU list. An entry that is used before the walk reaches
// it jumps to the top, so a second cursor picks those up.
type walk struct {
	bit      byte
	down, up arena.Ref
}

// A checkpoint is a copy of the cache that somebody keeps, and wants to hear
// when a part of it is no longer true.
type checkpoint struct {
	bit  byte
	gone func(key string)
}

// Walk yields every entry once, the most recent first, except remembered 404s.
// Each Item is borrowed for the call. A key that is present throughout is
// yielded, whatever is read or written meanwhile.
func (c *Cache) Walk(yield func(*Item) error) error {
	return c.whenRoom(func(Instant) error {
		var taken byte = 1
		for _, w := range c.active {
			taken |= w.bit
		}
		if taken == walkBits {
			return ErrBusy
		}
		return c.walk(^taken&(taken+1), 0, yield)
	})
}

// Checkpoint makes a copy that can be trusted after a crash: save must walk the
// cache, once, and keep what it is given. From the moment that an entry is
// copied, gone is called, under the lock, before the entry is removed or
// replaced. If save succeeds the previous checkpoint hears no more; if it
// fails, this one doesn't. Only one Checkpoint may run at a time.
func (c *Cache) Checkpoint(gone func(key string), save func(walk func(func(*Item) error) error) error) error {
	err := save(func(yield func(*Item) error) error {
		return c.locked(func(Instant) error {
			c.saving = checkpoint{bit: 1 << walkSlots, gone: gone}
			if c.saved.bit == c.saving.bit {
				c.saving.bit <<= 1
			}
			return c.walk(1, c.saving.bit, yield)
		})
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		c.saved = c.saving
	}
	c.saving = checkpoint{}
	return err
}

// Resume makes the entries that Restore adds the last checkpoint, and gone its
// listener. Nil ends the reports.
func (c *Cache) Resume(gone func(key string)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.saved = (checkpoint{}); gone != nil {
		c.saved = checkpoint{bit: 1 << walkSlots, gone: gone}
	}
}

func (c *Cache) reportGone(rec record) {
	visits := rec[atVisits]
	if visits&c.saved.bit != 0 {
		c.saved.gone(rec.key())
	}
	// Until the walk has seen the record, its bit is left over from an older checkpoint.
	if visits&c.saving.bit != 0 && c.seen(rec, 1) {
		c.saving.gone(rec.key())
	}
}

func (c *Cache) seen(rec record, bit byte) bool { return (rec[atVisits]^c.visited)&bit == 0 }

// walk is called with the lock held, and releases it to yield. After an error it
// still goes to the end, so that the next walk finds every bit in one state.
func (c *Cache) walk(bit, savedBit byte, yield func(*Item) error) (err error) {
	w := &walk{bit: bit, down: c.newest}
	c.visited ^= bit
	c.active = append(c.active, w)
	defer func() { c.active = without(c.active, w) }()

	pace := pacer{cache: c}
	batch, buf := make([]Item, batchItems), make([]byte, 0, batchBytes+2*maxInline)
	for w.up != 0 || w.down != 0 {
		n, bytes, now := 0, 0, Now()
		for steps := 0; steps < batchItems && bytes < batchBytes && (w.up != 0 || w.down != 0); steps++ {
			rec := c.step(w)
			if c.seen(rec, bit) {
				continue
			}
			rec[atVisits] = (rec[atVisits] ^ bit) &^ savedBit
			if err == nil && !rec.dead(now) && !rec.is(isNotFound) {
				rec[atVisits] |= savedBit
				buf = c.read(&batch[n], rec, buf, now)
				bytes += rec.length() + batch[n].Size
				n++
			}
		}
		pace.unlocked(func() {
			for i := range batch[:n] {
				if err == nil {
					err = yield(&batch[i])
				}
				batch[i].empty()
			}
		})
		buf = buf[:0]
	}
	return err
}

func (c *Cache) step(w *walk) record {
	if w.up != 0 {
		rec := c.record(w.up)
		w.up = rec.newer().get()
		return rec
	}
	rec := c.record(w.down)
	w.down = rec.older().get()
	return rec
}

func (c *Cache) walksSawLink(r arena.Ref) {
	for _, w := range c.active {
		if w.up == 0 && !c.seen(c.record(r), w.bit) {
			w.up = r
		}
	}
}

func (c *Cache) walksSawUnlink(r arena.Ref) {
	for _, w := range c.active {
		if w.down == r {
			w.down = c.record(r).older().get()
		}
		if w.up == r {
			w.up = c.record(r).newer().get()
		}
	}
}
