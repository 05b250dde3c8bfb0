package cache_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/rs/zerolog"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/persist"
)

func init() {
	cache.DumpAndRestore = func(t *testing.T, from, to *cache.Cache) {
		path := filepath.Join(t.TempDir(), "dump.json")
		stopped, err := persist.Open(path, from, zerolog.Nop())
		if err != nil {
			t.Fatal(err)
		}
		saveErr := stopped.SaveLast()
		stopped.Close()
		started, err := persist.Open(path, to, zerolog.New(zerolog.NewTestWriter(t)).Level(zerolog.WarnLevel))
		if err != nil {
			t.Fatal(err)
		}
		defer started.Close() // which freezes the cache
		restoreErr := started.Restore(t.Context(), persist.Reader{MaxValue: 1 << 20})
		if err := errors.Join(saveErr, restoreErr, os.Remove(path)); err != nil {
			t.Fatal(err)
		}
	}
}
