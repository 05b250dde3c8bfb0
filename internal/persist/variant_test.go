package persist

import (
	"bytes"
	"crypto/sha256"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/entry"
)

func variantOf(key string) string {
	return string(entry.AppendVariant(nil, key, sha256.Sum256([]byte("Authorization"))))
}

func load(t *testing.T, c *cache.Cache, name string) {
	guard := c.Guard(name)
	defer c.Release(guard)
	must(t, c.Commit(guard, newEntry(name, []byte("for "+name))))
}

// withVariants returns a dump file whose cache has two keys, each with a variant that is more recent.
func withVariants(t *testing.T) (path string, f *File, c *cache.Cache) {
	path, c = filepath.Join(t.TempDir(), "dump.json"), newCache(t, 8<<20, true)
	f = open(t, path, c)
	for _, key := range []string{"a", strings.Repeat("k", entry.MaxKey)} {
		load(t, c, key)
		load(t, c, variantOf(key))
	}
	_, err := f.Save(t.Context())
	must(t, err)
	return path, f, c
}

func TestOnlyTheFileHoldsVariants(t *testing.T) {
	path, f, c := withVariants(t)
	must(t, f.SaveLast())
	f.Close()
	restored := newCache(t, 8<<20, true)
	open(t, path, restored).Close()
	all := contents(t, c)
	if got := contents(t, restored); len(got) != 4 || !slices.Equal(got, all) {
		t.Errorf("a restore gave %.60q", got)
	}

	var exported bytes.Buffer
	entries, err := Export(&exported, walkOf(c))
	if digest := variantOf("")[1:]; err != nil || entries != 2 || strings.Contains(exported.String(), digest) {
		t.Errorf("an export has %d entries, or a variant: %v", entries, err)
	}

	dump, err := os.ReadFile(path)
	must(t, err)
	got, tally, err := importAll(newReader(1<<20), bytes.NewReader(dump))
	if err != nil || tally != (Tally{2, 2}) || !slices.Equal(got, []string{all[1], all[3]}) {
		t.Errorf("an upload gave %+v, %v and %.60q", tally, err, got)
	}
}

func TestACrashRevivesNoVariant(t *testing.T) {
	for name, remove := range map[string]func(*cache.Cache) error{
		"a write": func(c *cache.Cache) error {
			_, err := c.Put(t.Context(), newEntry("a", nil), entry.Condition{})
			return err
		},
		"a delete": func(c *cache.Cache) error {
			_, err := c.Delete(t.Context(), "a", entry.Condition{})
			return err
		},
		"a purge": func(c *cache.Cache) error {
			_, err := c.Purge(t.Context(), entry.Selector{Prefix: "a"})
			return err
		},
		"a write through a loader": func(c *cache.Cache) error { return c.Invalidate(t.Context(), []string{"a"}, entry.Selector{}) },
	} {
		for _, touched := range []bool{false, true} {
			path, f, c := withVariants(t)
			must(t, remove(c))
			f.Close()
			if touched {
				touch(t, path)
			}
			long := strings.Repeat("k", entry.MaxKey)
			if keys := startAndFail(t, path); !slices.Equal(keys, []string{variantOf(long), long}) {
				t.Errorf("after %s the names are %.60q", name, keys)
			}
		}
	}
}

func TestACrashRevivesNoVariantThatWasLoadedAgain(t *testing.T) {
	for _, touched := range []bool{false, true} {
		path, f, c := withVariants(t)
		load(t, c, variantOf("a"))
		f.Close()
		if touched {
			touch(t, path)
		}
		if keys := startAndFail(t, path); len(keys) != 3 || slices.Contains(keys, variantOf("a")) {
			t.Errorf("the names are %.60q", keys)
		}
	}
}

func TestAVariantsNameIsChecked(t *testing.T) {
	digest := variantOf("")[1:]
	for _, name := range []string{`a\u0000`, `a\u0000short`, `\u0000` + digest, `a\u0000` + digest + `\n`, `a\u0000\u0000` + digest} {
		if _, _, err := importAll(newReader(1000), strings.NewReader(`{"entries":[{"key":"`+name+`","value":""}]}`)); !isInvalid(err) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
