package lru

// Bits returns a record's eight bits, which outlast a Rewrite as its flags don't. Those that no Walk uses are the caller's.
func (l *LRU) Bits(rec Record) byte { return rec[atBits] ^ l.flipped }

// SetBits changes a record's bits. A Walk's bit may only be cleared.
func (l *LRU) SetBits(rec Record, bits byte) { rec[atBits] = bits ^ l.flipped }

// A Walk visits each record that has its bit, once, and clears the bit. It stays
// valid while records come, go and move.
//
// The cursor down goes from the newest record to the oldest. That alone would miss some:
//
//  1. Down has passed the newest records, and has yet to reach X.
//  2. X is read, which moves it to the newest end, behind down.
//
// So the cursor up starts at the first record that arrives there with the bit, and goes
// towards the newest.
type Walk struct {
	lru      *LRU
	bit      byte
	down, up Ref
}

// StartWalk gives every record a bit, which none may have, and returns a walk from the
// newest. It touches no record: each stores its bits XORed with l.flipped, so to flip a
// bit there flips it for all.
func (l *LRU) StartWalk(bit byte) *Walk {
	w := &Walk{lru: l, bit: bit, down: l.newest}
	l.flipped ^= bit
	l.walks = append(l.walks, w)
	return w
}

// Done reports whether no record has the bit.
func (w *Walk) Done() bool { return w.up == 0 && w.down == 0 }

// End forgets a walk that is done.
func (w *Walk) End() { w.lru.walks = without(w.lru.walks, w) }

// Step passes one record. It returns it if it had the bit, and else zero.
func (w *Walk) Step() Ref {
	r := w.advance()
	rec := w.lru.Record(r)
	bits := w.lru.Bits(rec)
	if bits&w.bit == 0 {
		return 0
	}
	w.lru.SetBits(rec, bits&^w.bit)
	return r
}

// Ahead yields the records that the next steps would pass, and changes nothing.
func (w *Walk) Ahead(yield func(Ref) bool) {
	for ahead := *w; !ahead.Done(); {
		if !yield(ahead.advance()) {
			return
		}
	}
}

func (w *Walk) advance() Ref {
	if r := w.up; r != 0 {
		w.up = w.lru.Record(r).newer().get()
		return r
	}
	r := w.down
	w.down = w.lru.Record(r).older().get()
	return r
}

// linked takes note of a record at either end of the list.
func (w *Walk) linked(r Ref, newest bool) {
	switch {
	case w.lru.Bits(w.lru.Record(r))&w.bit == 0:
	case newest && w.up == 0:
		w.up = r
	case !newest && w.down == 0:
		w.down = r
	}
}

// replace moves the cursors that are at r.
func (w *Walk) replace(r, up, down Ref) {
	if w.up == r {
		w.up = up
	}
	if w.down == r {
		w.down = down
	}
}
