package arena

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

type held struct {
	ref     Ref
	chained bool
	want    []byte
}

func (h held) parts(a *Arena) (parts [][]byte) {
	if !h.chained {
		return [][]byte{a.At(h.ref)[:len(h.want)]}
	}
	for link := h.ref; link != 0; {
		var part []byte
		part, link = a.Link(link)
		parts = append(parts, part)
	}
	return parts
}

// FuzzArena checks that chunks never overlap, and that all memory merges again.
// Each pair of bytes is an operation and its size.
func FuzzArena(f *testing.F) {
	for seed := range byte(8) {
		script := make([]byte, 4000)
		_, _ = rand.NewChaCha8([32]byte{seed}).Read(script)
		f.Add(script)
	}
	f.Fuzz(func(t *testing.T, script []byte) {
		a, err := New(256 << 10)
		if err != nil {
			t.Fatal(err)
		}
		defer a.Close()
		room := a.Available()
		var live []held
		free := func(i int) bool {
			if len(live) == 0 {
				return false
			}
			i %= len(live)
			h := live[i]
			if !bytes.Equal(bytes.Join(h.parts(a), nil), h.want) {
				t.Fatalf("chunk %d was overwritten", h.ref)
			}
			if h.chained {
				a.FreeChain(h.ref)
			} else {
				a.Free(h.ref)
			}
			live = slices.Delete(live, i, i+1)
			return true
		}
		for i := 0; i+1 < len(script); i += 2 {
			op, n := script[i]%8, int(script[i+1])
			h := held{want: bytes.Repeat([]byte{byte(i/2) | 1}, n)}
			switch {
			case op < 2:
				free(n)
				continue
			case op < 7:
				h.want = bytes.Repeat(h.want, int(op-1))
				h.ref = a.Alloc(len(h.want))
			default:
				h.want, h.chained = bytes.Repeat([]byte{byte(i)}, 1+n*n), true
				if h.ref = a.AllocChain(len(h.want), func() bool { return free(n) }); h.ref == 0 {
					t.Fatalf("no chain of %d bytes, with everything evicted", len(h.want))
				}
			}
			if h.ref != 0 {
				rest := h.want
				for _, part := range h.parts(a) {
					rest = rest[copy(part, rest):]
				}
				live = append(live, h)
			}
		}
		for free(0) {
		}
		if a.Available() != room || a.Alloc(room-headerSize) == 0 {
			t.Fatalf("%d of %d bytes came back, or not in one piece", a.Available(), room)
		}
	})
}

func TestChainUsesScrapsAndFailsCleanly(t *testing.T) {
	a, err := New(64 << 10)
	if err != nil {
		t.Fatal(err)
	}
	defer a.Close()
	var chunks []Ref
	for r := a.Alloc(100); r != 0; r = a.Alloc(100) {
		chunks = append(chunks, r)
	}
	for i := 0; i < len(chunks); i += 2 {
		a.Free(chunks[i])
	}
	never, free := func() bool { return false }, a.Available()
	if a.AllocChain(free, never) != 0 || a.Available() != free {
		t.Fatalf("a chain with no room for its links was made, or kept %d bytes", free-a.Available())
	}
	if a.AllocChain(free*3/4, never) == 0 {
		t.Fatal("the holes between chunks were not used")
	}
}

func TestBinsCoverEveryLength(t *testing.T) {
	last := uint(0)
	for units := uint32(1); units < 1<<maxUnitsBits; units += 1 + units/64 {
		if bin := binOf(units); bin < last || bin >= binCount {
			t.Fatalf("%d units go in bin %d, after bin %d", units, bin, last)
		}
		last = binOf(units)
	}
}
