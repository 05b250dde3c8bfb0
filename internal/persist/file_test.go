package persist

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/rs/zerolog"

	"github.com/nexcached/nexcached/internal/cache"
)

func open(tb testing.TB, path string) (*File, *cache.Cache) {
	tb.Helper()
	c, err := cache.New(cache.Limits{Memory: 200 << 20, MaxValue: 1 << 20})
	must(tb, err)
	f, err := Open(path, c, newCodec(1<<20), zerolog.Nop())
	must(tb, err)
	must(tb, f.Restore(tb.Context()))
	return f, c
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func put(tb testing.TB, c *cache.Cache, key string, value []byte) {
	e := cache.Entry{Meta: cache.Meta{Key: key, ContentType: cache.BinaryType, Expires: cache.Now() + 1e7}, Value: value}
	_, err := c.Put(&e, cache.Condition{})
	must(tb, err)
}

// A kill at a random moment rarely lands between two renames, so the states on
// either side of them are set up here.
func TestCrashBetweenRenamesRevivesNothing(t *testing.T) {
	for name, crash := range map[string]func(path string){
		"the dump is renamed, its marks not": func(path string) {
			must(t, os.Rename(path+marksSuffix, path+nextMarksSuffix))
			must(t, os.WriteFile(path+marksSuffix, make([]byte, 1000), 0o600))
		},
		"neither is renamed, and the draft looks like the dump": func(path string) {
			marks, err := os.ReadFile(path + marksSuffix)
			must(t, err)
			clear(marks[marksHeader:])
			must(t, os.WriteFile(path+nextMarksSuffix, marks, 0o600))
			must(t, os.WriteFile(path+draftSuffix, nil, 0o600))
		},
	} {
		path := filepath.Join(t.TempDir(), "dump.json")
		f, c := open(t, path)
		put(t, c, "kept", nil)
		put(t, c, "deleted", nil)
		_, err := f.Save(t.Context())
		must(t, err)
		_, _ = c.Delete("deleted", cache.Condition{})
		f.Close()
		crash(path)
		for range 2 { // the second start follows a crash with no new dump
			f, c = open(t, path)
			if missing, _ := c.Missing([]string{"kept", "deleted"}); !slices.Equal(missing, []bool{false, true}) {
				t.Errorf("%s: missing is %v", name, missing)
			}
			f.Close()
		}
		if left, _ := filepath.Glob(path + "*"); !slices.Equal(left, []string{path, path + marksSuffix}) {
			t.Errorf("%s: left %q", name, left)
		}
	}
}

func BenchmarkMillion(b *testing.B) {
	path := filepath.Join(b.TempDir(), "dump.json")
	f, c := open(b, path)
	for i := range 1_000_000 {
		put(b, c, fmt.Sprintf("key:%012d", i), fmt.Appendf(nil, `{"id":%010d,"name":"%040x","tags":["new","sale"],"n":%03d}`, i, i, i%1000))
	}
	b.Run("save", func(b *testing.B) {
		for b.Loop() {
			must(b, f.SaveLast())
		}
	})
	f.Close()
	b.Run("restore", func(b *testing.B) {
		for b.Loop() {
			f, c := open(b, path)
			f.Close()
			c.Close()
		}
	})
}
