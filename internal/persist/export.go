package persist

import (
	"io"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/compress"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/entryjson"
)

const (
	formatName = "nexcached"

	// A dump has the lowest version that holds its entries, so that the most releases can read it.
	plainVersion      = 1
	compressedVersion = 2
	variantsVersion   = 3
	latestVersion     = variantsVersion
)

// A document is what a dump holds beside its entries.
type document struct {
	id           string // empty for none
	version      int
	dictionaries []*compress.Dictionary
}

// versionFor is the version of a cache's dump file.
func versionFor(stats cache.Stats) int {
	switch {
	case stats.Variants > 0:
		return variantsVersion
	case stats.Compressed > 0:
		return compressedVersion
	}
	return plainVersion
}

// Export writes the entries that walk yields as a dump with plain values and no variants, and counts them.
func Export(to io.Writer, walk func(yield func(*cache.Item) error) error) (int, error) {
	return document{version: plainVersion}.write(to, walk)
}

func (d document) write(to io.Writer, walk func(yield func(*cache.Item) error) error) (entries int, err error) {
	w := entryjson.NewWriter(to)
	dictionaries := d.writeHead(w)
	err = walk(func(it *cache.Item) error {
		if d.version < variantsVersion && entry.IsVariant(it.Key) {
			return nil
		}
		w.Comma(entries)
		w.Raw("\n")
		w.DumpEntry(it, dictionaries)
		entries++
		return w.Err()
	})
	if err != nil {
		_ = w.Close() // the dump stays open, so that no reader takes it for whole
		return entries, err
	}
	w.Raw("\n]")
	if d.id != "" {
		w.String(`,"id":`, d.id)
	}
	w.Raw("}\n")
	return entries, w.Close()
}

// writeHead writes all that comes before the first entry. It returns nil for a plain dump.
func (d document) writeHead(w *entryjson.Writer) *entryjson.Dictionaries {
	w.String(`{"format":`, formatName)
	w.Int(`,"version":`, d.version)
	if d.version == plainVersion {
		w.Raw(`,"entries":[`)
		return nil
	}
	w.Raw(`,"dictionaries":[`)
	var written entryjson.Dictionaries
	for i, dictionary := range d.dictionaries {
		w.Comma(i)
		w.Base64("\n", dictionary.Bytes())
		written.Add(dictionary)
	}
	w.Raw("\n" + `],"entries":[`)
	return &written
}
