package arena

// A chain holds a long value in as many chunks as it takes, so that any free
// memory can serve a value of any size. Each link starts with the next one's
// Ref and its own share of the bytes.
const (
	nextLink   = 4
	linkLength = 8
	linkHeader = 8

	// goodLink is the size from which links cost a reader next to nothing.
	goodLink = 32 << 10
)

// Crowded reports whether so little is free, beside size bytes, that evicting
// is a better answer to a failed Alloc than using scraps.
func (a *Arena) Crowded(size int) bool { return a.free < size+len(a.mem)/32 }

// AllocChain returns a chain of size bytes, or zero if there is no room for it.
// It calls evict, which reports whether there was anything to evict, when room
// is short. Scraps are used last: left alone they merge, while a cache that
// always used them up would cut its values ever finer.
func (a *Arena) AllocChain(size int, evict func() bool) Ref {
	var first, last Ref
	for size > 0 {
		length := size
		link := a.Alloc(linkHeader + length)
		if link == 0 {
			length = a.roomiest() - linkHeader
			scarce := a.free < size+goodLink || length < goodLink && a.Crowded(size)
			if (scarce || length <= 0) && evict() {
				continue
			}
			if length <= 0 {
				a.FreeChain(first)
				return 0
			}
			link = a.Alloc(linkHeader + length)
		}
		a.setWord(link, nextLink, 0)
		a.setWord(link, linkLength, uint32(length))
		if last == 0 {
			first = link
		} else {
			a.setWord(last, nextLink, uint32(link))
		}
		last, size = link, size-length
	}
	return first
}

// FreeChain takes a chain back.
func (a *Arena) FreeChain(link Ref) {
	for link != 0 {
		next := Ref(a.word(link, nextLink))
		a.Free(link)
		link = next
	}
}

// Link returns the bytes that one link of a chain holds, and the next link.
func (a *Arena) Link(link Ref) ([]byte, Ref) {
	return a.At(link)[linkHeader:][:a.word(link, linkLength)], Ref(a.word(link, nextLink))
}
