package cache

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nexcached/nexcached/internal/compressor"
)

// longValue is some blocks and a part of a page, and compresses to about a fifth.
func longValue(id int) []byte { return corpus[id*100:][:100_000] }

// fullOfLongValues returns a cache that evicts, and the id of its newest compressed value.
func fullOfLongValues(t *testing.T) (c *Cache, newest int) {
	c = newCache(t, Options{Memory: 8 * mib, Compression: true})
	for ; c.Stats().Evictions == 0; newest++ {
		e := sample(fmt.Sprint(newest), 0, "")
		e.Value = longValue(newest)
		e.Expires = e.Expires.Add(time.Hour)
		put(t, c, e)
	}
	synctest.Wait()
	return c, newest - 10
}

// readLong checks a value some times, and reports whether it was last held compressed.
func readLong(t *testing.T, c *Cache, id, times int) (compressed bool) {
	t.Helper()
	for range times {
		it, err := c.Get(ctx, fmt.Sprint(id), Read{})
		if err != nil {
			t.Fatal(err)
		}
		if value := longValue(id); !bytes.Equal(valueOf(it), value) || it.ETag() != it.ETagOf(value) {
			t.Fatalf("value %d is wrong", id)
		}
		_, compressed = it.Compressed()
		_ = it.Close()
	}
	synctest.Wait()
	return compressed
}

func TestAHotLongValueIsPlainForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, id := fullOfLongValues(t)
		for range 3 {
			if !readLong(t, c, id, compressor.HotReads-1) {
				t.Fatal("a value that is seldom read was expanded")
			}
			time.Sleep(time.Second)
		}
		readLong(t, c, id, compressor.HotReads)
		if readLong(t, c, id, 1) {
			t.Fatal("a hot value is still compressed")
		}
		restart(t, c)
		time.Sleep(compressor.HotTime)
		synctest.Wait()
		if !readLong(t, c, id, 1) {
			t.Error("a value that is no longer hot is still plain")
		}
		restart(t, c)
	})
}

func TestHotValuesTakeAnEighthOfTheRoomAtMost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, newest := fullOfLongValues(t)
		before := c.Stats().Entries
		for id := newest - 100; id < newest; id++ {
			readLong(t, c, id, compressor.HotReads)
		}
		if after := c.Stats().Entries; after < before*6/7 || after > before*19/20 {
			t.Errorf("%d of %d entries are left, want about seven eighths", after, before)
		}
		restart(t, c)
		time.Sleep(compressor.HotTime)
		synctest.Wait()
		readLong(t, c, newest, compressor.HotReads)
		if readLong(t, c, newest, 1) {
			t.Error("values that are no longer hot have kept another from being expanded")
		}
		restart(t, c)
	})
}

func TestAWriteWinsOverAnExpansion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, id := fullOfLongValues(t)
		key, store := fmt.Sprint(id), &compressorStore{pacer: pacer{cache: c}}
		store.Visit(c.lru.Hash(key), func(v compressor.Value) {
			put(t, c, sample(key, 3, ""))
			_ = v.Append(longValue(id))
			v.CommitPlain()
		})
		it, err := c.Get(ctx, key, Read{})
		if err != nil || it.Size != 3 {
			t.Fatalf("the write is lost: %v", err)
		}
		_ = it.Close()
		restart(t, c)
		c.DeleteFunc(func(string) bool { return true })
		wantEmpty(t, c)
	})
}

// A hot value is dumped plain, and its compressed form may need more room than a restore has left.
func TestCompressingDuringARestoreEvictsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, random := newCache(t, Options{Memory: 8 * mib, Compression: true}), rand.NewChaCha8([32]byte{})
		e := sample("long", mib, "")
		for at := 0; at < mib; at += 1024 {
			_, _ = random.Read(e.Value[at:][:800])
		}
		restored := 0
		for ; c.Restore(e, nil) == nil; restored++ {
			e = sample(fmt.Sprint(restored), 5000, "")
			e.Encoding = "gzip"
		}
		synctest.Wait()
		if s := c.Stats(); s.Entries != restored || s.Bytes < s.MaxBytes*99/100 {
			t.Errorf("%d of %d entries are left, in %d of %d bytes", s.Entries, restored, s.Bytes, s.MaxBytes)
		}
		restart(t, c)
	})
}
