// Package upgrade has the binaries of earlier releases store real documents, and this one read them.
package upgrade

import (
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
)

// overfill is more than an instance of 32 MiB holds, even compressed.
const overfill = 32 << 20

type release struct {
	program harness.Option
	first   bool // it had no compression, no {+key} and no headers of the origin's
}

func TestMain(m *testing.M) { harness.Main(m) }

func TestWhatAReleaseStoredOpens(t *testing.T) {
	harness.Slow(t)
	for _, commit := range []string{harness.FirstRelease, harness.LastRelease} {
		t.Run(commit, func(t *testing.T) {
			t.Parallel()
			release := release{program: harness.Release(t, commit), first: commit == harness.FirstRelease}
			t.Run("after a clean stop", func(t *testing.T) { testCleanStop(t, release) })
			t.Run("after a kill", func(t *testing.T) { testKill(t, release) })
			t.Run("in Valkey", func(t *testing.T) { testValkey(t, release) })
		})
	}
}

func testCleanStop(t *testing.T, release release) {
	u := fill(t, release, nil, overfill)
	want := dumpOf(u.old)
	u.old.Stop()
	if len(want) >= len(u.etags) {
		t.Errorf("the cache was not full: it held %d of %d", len(want), len(u.etags))
	}
	if !release.first {
		harness.WantText(t, u.old.ReadFile("cache_dump.json"), `"dictionaries"`, `"value_compressed"`)
	}
	next := u.startNext()
	if kept := u.wantEntries(next, want); kept != len(want) {
		t.Errorf("%d of %d entries came back", kept, len(want))
	}
	u.wantLoaded(next)
}

func testKill(t *testing.T, release release) {
	u := fill(t, release, nil, overfill)
	u.old.Post("/dump", "").Want(http.StatusOK)
	u.old.Delete("/keys?tag=third-0").Want(http.StatusOK)
	want := dumpOf(u.old)
	u.old.Kill()
	if kept := u.wantEntries(u.startNext(), want); kept < len(want)*95/100 {
		t.Errorf("%d of %d entries came back", kept, len(want))
	}
}

func testValkey(t *testing.T, release release) {
	u := fill(t, release, harness.Fleet(harness.StartValkey(t, harness.ValkeyServer).URL()), overfill/8)
	want := dumpOf(u.old)
	u.old.Stop()
	next := u.startNext()
	if kept := u.wantEntries(next, want); kept != len(u.etags)+pages {
		t.Errorf("%d of %d entries were read", kept, len(u.etags)+pages)
	}
	u.wantLoaded(next)
}

// An upgrade is a release that has stored documents, and has loaded pages from its origin.
type upgrade struct {
	release

	t      *testing.T
	old    *harness.Instance
	origin *harness.Loader
	etags  map[string]string // of the documents, by key
}

const pages = 50

func pageKey(n int) string { return "api/" + strconv.Itoa(n) }

func page(key string) string { return strings.Repeat(`{"page":"`+key+`","rows":[]},`, 20) }

func fill(t *testing.T, release release, env harness.Env, size int) *upgrade {
	u := &upgrade{release: release, t: t, etags: map[string]string{}}
	u.origin = harness.NewLoader(t, func(w http.ResponseWriter, r *http.Request) {
		key := "api" + r.URL.Path
		harness.Respond(http.StatusOK, page(key), "Content-Type: application/json", "Cache-Control: max-age=3600, stale-if-error=60",
			`ETag: "theirs"`, "Last-Modified: Fri, 01 Jan 2021 10:00:00 GMT", "Cache-Tag: pages", "X-Page: "+key, "X-Name: caf\xe9")(w, r)
	})
	settings := harness.Env{"MAX_MEMORY": "32MiB", "DUMP_INTERVAL": "0", "LOADER_URL": "api/=" + u.origin.URL + "/{key}"}
	if !release.first {
		settings["LOADER_URL"] = "api/=" + u.origin.URL + "/{+key}"
	}
	maps.Copy(settings, env)
	u.old = harness.Start(t, settings, release.program)
	awaitReady(t, u.old)
	for i, document := range documents(t, size) {
		key := "documents/" + strconv.Itoa(i)
		reply := u.old.Put("/keys/"+key+"?ttl="+[]string{"never", "1h"}[i%2], document,
			"Content-Type: "+http.DetectContentType([]byte(document)), fmt.Sprint("Cache-Tag: third-", i%3))
		u.etags[key] = reply.Want(http.StatusCreated).Header.Get("ETag")
	}
	for n := range pages {
		u.old.Get("/keys/" + pageKey(n)).WantValue(page(pageKey(n)))
	}
	return u
}

// documents returns files of Go's own source tree, which has text and binary data of all sizes.
func documents(t *testing.T, size int) (files []string) {
	root, err := exec.CommandContext(t.Context(), "go", "env", "GOROOT").Output()
	harness.Check(t, err)
	tree := os.DirFS(filepath.Join(strings.TrimSpace(string(root)), "src"))
	harness.Check(t, fs.WalkDir(tree, ".", func(path string, file fs.DirEntry, err error) error {
		if err != nil || !file.Type().IsRegular() || size <= 0 {
			return err
		}
		content, err := fs.ReadFile(tree, path)
		if len(content) < 200<<10 {
			files = append(files, string(content))
			size -= len(content)
		}
		return err
	}))
	return files
}

// startNext starts this version with the release's settings, on its dump or its Valkey.
func (u *upgrade) startNext() *harness.Instance {
	next := harness.New(u.t, u.old.Env, harness.Plain)
	next.Env["LOADER_URL"] = "api/=" + u.origin.URL + "/{+key}"
	next.Dir = u.old.Dir
	next.Start()
	awaitReady(u.t, next)
	return next
}

// awaitReady waits until a fleet's instance has reached Valkey.
func awaitReady(t *testing.T, in *harness.Instance) {
	harness.Eventually(t, "the store", func() bool { return in.Delete("/keys/absent").Status == http.StatusNoContent })
}

// An entry is all the fields of a dump's line.
type entry map[string]any

func dumpOf(in *harness.Instance) map[string]entry {
	byKey := map[string]entry{}
	for _, e := range harness.Decode[struct{ Entries []entry }](in.Get("/dump").Want(http.StatusOK)).Entries {
		byKey[e["key"].(string)] = e
	}
	return byKey
}

// wantEntries expects each entry of an instance to be one of those given, with all its fields and its ETag, and counts them.
func (u *upgrade) wantEntries(in *harness.Instance, want map[string]entry) int {
	entries := dumpOf(in)
	for key, got := range entries {
		if want[key] == nil {
			u.t.Errorf("%s was revived", key)
		}
		for field, value := range want[key] {
			if !reflect.DeepEqual(got[field], value) && !sameTime(got[field], value) {
				u.t.Errorf("%s has the %s %.100v, want %.100v", key, field, got[field], value)
			}
		}
		if etag, isDocument := u.etags[key]; isDocument {
			in.Do(http.MethodHead, "/keys/"+key, "").Want(http.StatusOK).WantHeader("ETag", etag)
		}
	}
	u.t.Logf("%d of %d entries", len(entries), len(want))
	return len(entries)
}

// sameTime allows for two processes' readings of the clock.
func sameTime(a, b any) bool {
	first, errFirst := time.Parse(time.RFC3339, fmt.Sprint(a))
	second, errSecond := time.Parse(time.RFC3339, fmt.Sprint(b))
	return errFirst == nil && errSecond == nil && first.Sub(second).Abs() < time.Second
}

// wantLoaded expects /through/ to give the pages with no new call, and with their headers if the release kept those.
func (u *upgrade) wantLoaded(in *harness.Instance) {
	for n := range pages {
		key := pageKey(n)
		reply := in.Get("/through/"+key).WantValue(page(key)).WantHeader("Content-Type", "application/json")
		if !u.first {
			reply.WantHeader("X-Page", key).WantHeader("X-Name", "caf\xe9").WantHeader("ETag", `"theirs"`)
			reply.WantHeader("Last-Modified", "Fri, 01 Jan 2021 10:00:00 GMT")
		}
	}
	u.origin.WantCalls(pages)
}
