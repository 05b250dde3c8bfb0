package compressor

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/nexcached/nexcached/internal/compress"
)

// The cache's tests run the compressor on a real store.

type value struct {
	plain, appended []byte
	compressed      bool
}

func (v *value) Size() int                             { return len(v.plain) }
func (v *value) IsCompressed() bool                    { return v.compressed }
func (v *value) Parts(yield func([]byte) bool)         { yield(v.plain) }
func (v *value) CommitCompressed(*compress.Dictionary) { v.compressed = true }
func (v *value) CommitPlain()                          { v.compressed = false }

func (v *value) Append(part []byte) error {
	v.appended = append(v.appended, part...)
	return nil
}

// visit picks 64 values at a time before it compresses any, as the cache does.
func visit(c *Compressor, plain []byte, count int) (tried int) {
	var picked []*value
	for range count {
		if c.pick(len(plain)) {
			picked = append(picked, &value{plain: plain})
			tried++
		}
		if len(picked) == 64 {
			for _, v := range picked {
				c.compress(v)
			}
			picked = nil
		}
	}
	return tried
}

func TestFewValuesAreTriedWhileNoneShrink(t *testing.T) {
	c, noise := new(Compressor), make([]byte, 100)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	if tried := visit(c, noise, 16_000); tried > 1100 {
		t.Errorf("%d of 16,000 random values were tried", tried)
	}
	if tried := visit(c, make([]byte, 100), 16_000); tried < 15_000 {
		t.Errorf("only %d of 16,000 values that shrink were tried afterwards", tried)
	}
}

func TestAValueShrinksByAnEighthOrStaysAsItIs(t *testing.T) {
	random, compressed := rand.New(rand.NewPCG(1, 2)), 0
	for range 300 {
		v := &value{plain: make([]byte, 1+random.IntN(1<<random.IntN(17)))}
		for i := range random.IntN(len(v.plain) + 1) {
			v.plain[len(v.plain)-1-i] = byte(random.Uint32())
		}
		c := new(Compressor)
		c.compress(v)
		if !v.compressed {
			continue
		}
		compressed++
		c.compress(v) // must add nothing
		back := make([]byte, len(v.plain))
		err := compress.Expand(back, v.appended, compress.Form{Size: len(back)})
		if err != nil || !bytes.Equal(back, v.plain) || len(v.appended) > len(v.plain)*7/8 {
			t.Fatalf("%d bytes became %d: %v", len(v.plain), len(v.appended), err)
		}
	}
	if compressed < 100 {
		t.Errorf("only %d values were compressed", compressed)
	}
}
