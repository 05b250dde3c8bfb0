package persist

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/zeebo/xxh3"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/compress"
	"github.com/nexcached/nexcached/internal/entryjson"
)

const commonText = `{"kind":"a record that many values have in common","id":`

func compressValue(value []byte, d *compress.Dictionary) (stored []byte) {
	for block := range slices.Chunk(value, compress.BlockSize) {
		stored = compress.AppendBlock(stored, block, d)
	}
	return stored
}

// compressedCache holds values with a dictionary and without, one of them a thousandfold, and a plain one.
func compressedCache(tb testing.TB) *cache.Cache {
	c := newCache(tb, 8<<20, true)
	dictionary, err := compress.NewDictionary([]byte(commonText))
	must(tb, err)
	release, _ := c.HoldDictionary(dictionary)
	defer release()
	for i, value := range []string{commonText + "1}", strings.Repeat("0", 1<<20), commonText + "2}", strings.Repeat(commonText, 1000)} {
		e := newEntry(fmt.Sprint(i), []byte(value))
		form := compress.Form{Size: len(value), ETag: e.ETag()}
		if i != 1 {
			form.Dictionary = dictionary
		}
		e.Value = compressValue(e.Value, form.Dictionary)
		must(tb, c.Restore(e, &form))
	}
	must(tb, c.Restore(newEntry("plain", []byte("v")), nil))
	return c
}

func dumpOf(tb testing.TB, c *cache.Cache) []byte {
	var dump bytes.Buffer
	_, err := document{version: compressedVersion, dictionaries: c.Dictionaries()}.write(&dump, walkOf(c))
	must(tb, err)
	return dump.Bytes()
}

// eachWayIn reads a dump into an empty cache in each way that there is.
func eachWayIn(t *testing.T, dump []byte, reader Reader, check func(way string, c *cache.Cache)) {
	for way, compression := range map[string]bool{"a restore": true, "a restore with compression off": false} {
		fill := filler{cache: newCache(t, 8<<20, compression), leftOut: func(string) {}}
		_, _ = fill.read(t.Context(), reader, bytes.NewReader(dump)) // the entries tell
		check(way, fill.cache)
	}
	c := newCache(t, 8<<20, true)
	_, _ = reader.Import(t.Context(), bytes.NewReader(dump), c)
	check("an upload", c)
	if held := reader.Memory.Held(); held != 0 {
		t.Errorf("%d bytes are still borrowed", held)
	}
}

func TestCompressedValuesAreSavedAsTheyAreHeld(t *testing.T) {
	path, c := filepath.Join(t.TempDir(), "dump.json"), compressedCache(t)
	f := open(t, path, c)
	must(t, f.SaveLast())
	f.Close()
	dump, err := os.ReadFile(path)
	if err != nil || !bytes.Contains(dump, []byte(`"version":2`)) || len(dump) > 3000 {
		t.Fatalf("got %d bytes, %v: %.100s", len(dump), err, dump)
	}
	eachWayIn(t, dump, newReader(1<<20), func(way string, got *cache.Cache) {
		if !slices.Equal(contents(t, got), contents(t, c)) || (got.Stats().Compressed == 4) != (way == "a restore") {
			t.Errorf("%s gave %q, %d of them compressed", way, contents(t, got), got.Stats().Compressed)
		}
	})
}

func TestAValueWhoseDictionaryCameLaterIsSavedPlain(t *testing.T) {
	c := compressedCache(t)
	var dump bytes.Buffer
	_, err := document{version: compressedVersion}.write(&dump, walkOf(c))
	must(t, err)
	if got, _, err := importAll(newReader(1<<20), &dump); err != nil || !slices.Equal(got, contents(t, c)) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAnEditedCompressedEntryIsSkipped(t *testing.T) {
	c := compressedCache(t)
	dump, all := string(dumpOf(t, c)), contents(t, c)
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	for name, edit := range map[string]struct {
		old, edited string
		maxValue    int
		want        []string
	}{
		"its type":          {`"expires_at"`, `"content_type":"text/html","expires_at"`, 1 << 20, all[1:]},
		"its key":           {`"key":"0"`, `"key":"9"`, 1 << 20, all[1:]},
		"its encoding":      {`"expires_at"`, `"content_encoding":"br","expires_at"`, 1 << 20, all[1:]},
		"its bytes":         {`"value_compressed":"AT`, `"value_compressed":"AU`, 1 << 20, all[1:]},
		"its base64":        {`"value_compressed":"A`, `"value_compressed":"*`, 1 << 20, all[1:]},
		"its dictionary":    {encode(commonText), encode(strings.ToUpper(commonText)), 1 << 20, []string{all[1], all[4]}},
		"no dictionaries":   {`"dictionaries"`, `"other"`, 1 << 20, []string{all[1], all[4]}},
		"a lower MAX_VALUE": {"", "", 1000, []string{all[0], all[2], all[4]}},
	} {
		edited := strings.Replace(dump, edit.old, edit.edited, 1)
		eachWayIn(t, []byte(edited), newReader(edit.maxValue), func(way string, got *cache.Cache) {
			if !slices.Equal(contents(t, got), edit.want) {
				t.Errorf("%s: %s gave %q", name, way, contents(t, got))
			}
		})
	}
}

// FuzzDamage changes one byte of a dump. No key that was compressed may then have another value.
func FuzzDamage(f *testing.F) {
	c := compressedCache(f)
	dump, reader := dumpOf(f, c), newReader(1<<20)
	var etags []uint64
	must(f, c.Walk(f.Context(), func(it *cache.Item) error {
		etags = append(etags, it.ETag())
		return nil
	}))
	for at := 0; at < len(dump); at += 61 {
		f.Add(uint16(at), byte('A'))
	}
	f.Fuzz(func(t *testing.T, at uint16, b byte) {
		damaged := slices.Clone(dump)
		damaged[int(at)%len(dump)] = b
		eachWayIn(t, damaged, reader, func(way string, got *cache.Cache) {
			contents(t, got) // which checks the bytes against the ETag
			must(t, got.Walk(t.Context(), func(it *cache.Item) error {
				if it.Key != "plain" && it.Size > 1 && !slices.Contains(etags, it.ETag()) {
					t.Errorf("%s gave %q another value", way, it.Key)
				}
				return nil
			}))
		})
	})
}

// FuzzForged gives any bytes and size a checksum that fits. They must never expand past
// the limit, and an upload must take them only if they give the value of their ETag.
func FuzzForged(f *testing.F) {
	const limit = 100_000
	for _, size := range []int{100, limit, limit + 1} {
		e := newEntry("k", make([]byte, size))
		f.Add(compressValue(e.Value, nil), uint32(size), e.ETag())
		f.Add(compressValue(e.Value, nil), uint32(99), e.ETag())
		f.Add(compressValue(e.Value, nil), uint32(size), uint64(0))
	}
	reader := newReader(limit)
	f.Fuzz(func(t *testing.T, stored []byte, size uint32, etag uint64) {
		little := binary.LittleEndian
		packed := append(little.AppendUint64(little.AppendUint32([]byte{0}, size), etag), stored...)
		hashes := little.AppendUint64(little.AppendUint64(little.AppendUint64(nil, xxh3.Hash(packed)), xxh3.HashString("k")), 0)
		packed = little.AppendUint64(packed, newEntry("k", hashes).ETag())
		dump := fmt.Appendf(nil, `{"entries":[{"key":"k","value_compressed":%q}]}`, base64.StdEncoding.EncodeToString(packed))

		plain := make([]byte, min(size, limit))
		genuine := size <= limit && compress.Expand(plain, stored, compress.Form{Size: len(plain)}) == nil &&
			newEntry("k", plain).ETag() == etag && size > 0
		eachWayIn(t, dump, reader, func(way string, got *cache.Cache) {
			if stats := got.Stats(); stats.Compressed == 0 && (stats.Entries == 1) != genuine {
				t.Errorf("%s stored %d entries; genuine is %v", way, stats.Entries, genuine)
			}
			must(t, got.Walk(t.Context(), func(it *cache.Item) error {
				w := entryjson.NewWriter(new(bytes.Buffer))
				w.Entry(it)
				if err := w.Close(); it.Size > limit || err != nil && !errors.Is(err, compress.ErrDamaged) {
					t.Errorf("%s stored %d bytes: %v", way, it.Size, err)
				}
				return nil
			}))
		})
	})
}
