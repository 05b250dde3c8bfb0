package slab

// A Chain is a list of whole pages. They never move, so they can be sent from where
// they lie. The zero Chain is empty.
type Chain struct{ First, Pages uint32 }

// Size is the number of bytes in the chain.
func (c Chain) Size() int { return int(c.Pages) * PageSize }

// Extend returns c with so many pages more, and those pages as a chain of their own.
// Prepare must have allowed for them. C must not be pinned.
func (a *Allocator) Extend(c Chain, pages int) (whole, added Chain) {
	for range pages {
		id := a.takePage()
		if c.Pages == 0 {
			c.First = uint32(id)
		} else {
			a.pages[a.pages[c.First].prev].next = id
		}
		a.pages[c.First].prev = id // the first page names the last
		c.Pages++
		if added.Pages == 0 {
			added = Chain{uint32(id), uint32(pages)}
		}
	}
	a.used += added.Size()
	return c, added
}

// FreeChain takes a chain back, once it is not pinned.
func (a *Allocator) FreeChain(c Chain) {
	if c.Pages == 0 {
		return
	}
	first := &a.pages[c.First]
	if first.pins > 0 {
		first.orphaned = true
		return
	}
	a.pages[first.prev].next = a.freed // in order, so that neighbours stay neighbours
	a.freed = pageID(c.First)
	a.freePages += int(c.Pages)
	a.used -= c.Size()
}

// Pin keeps a chain, which is not empty, from being freed until Unpin.
func (a *Allocator) Pin(c Chain) {
	first := &a.pages[c.First]
	if first.pins == 0 {
		a.pinned += c.Size()
	}
	first.pins++
}

// Unpin undoes one Pin.
func (a *Allocator) Unpin(c Chain) {
	first := &a.pages[c.First]
	first.pins--
	if first.pins > 0 {
		return
	}
	a.pinned -= c.Size()
	if first.orphaned {
		a.FreeChain(c)
	}
}

// Cut returns the bytes of c's first pages, as far as they are adjacent, and the rest of c.
func (a *Allocator) Cut(c Chain) (run []byte, rest Chain) {
	last, count := pageID(c.First), uint32(1)
	for count < c.Pages && a.pages[last].next == last+1 {
		last++
		count++
	}
	if count < c.Pages {
		rest = Chain{uint32(a.pages[last].next), c.Pages - count}
	}
	return a.bytes(pageID(c.First), int(count)), rest
}

// Fill copies the start of data into c.
func (a *Allocator) Fill(c Chain, data []byte) {
	for c.Pages > 0 {
		var run []byte
		run, c = a.Cut(c)
		data = data[copy(run, data):]
	}
}
