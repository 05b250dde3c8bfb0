package crash

import (
	_ "embed"
	"encoding/binary"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
)

func crash(in *harness.Instance) {
	in.Kill()
	in.Start()
}

func TestACrashRevivesNothing(t *testing.T) {
	t.Parallel()
	removals := map[string]func(*harness.Instance){
		"put":          func(in *harness.Instance) { in.Put("/keys/old", "2") },
		"incr":         func(in *harness.Instance) { in.Post("/incr/old", "") },
		"delete":       func(in *harness.Instance) { in.Delete("/keys/old") },
		"batch put":    func(in *harness.Instance) { in.Post("/batch/put", `{"entries":[`+line("old", "2")+`]}`) },
		"batch delete": func(in *harness.Instance) { in.Post("/batch/delete", `{"keys":["old"]}`) },
		"purge prefix": func(in *harness.Instance) { in.Delete("/keys?prefix=ol") },
		"purge tag":    func(in *harness.Instance) { in.Delete("/keys?tag=t") },
		"reload":       func(in *harness.Instance) { in.Get("/keys/old?load=always") },
		"evict, then purge": func(in *harness.Instance) {
			put(in, "new")
			in.Delete("/keys?tag=t")
		},
		"skip for want of room, then delete": func(in *harness.Instance) {
			in.Env["CAPACITY"] = "1"
			in.Restart()
			in.Delete("/keys/old")
			in.Env["CAPACITY"] = "2"
		},
		"a shorter lifetime that ends": func(in *harness.Instance) { in.Get("/keys/old?touch=1ms") },
	}
	for origin, dump := range map[string]func(*harness.Instance){"saved": save, "restored": (*harness.Instance).Restart} {
		for name, remove := range removals {
			t.Run(origin+"/"+name, func(t *testing.T) {
				t.Parallel()
				loader := harness.NewLoader(t, harness.Respond(http.StatusOK, "2"))
				in := harness.Start(t, harness.Env{"CAPACITY": "2", "LOADER_URL": loader.URL})
				in.Put("/keys/old", "1", "Cache-Tag: t").Want(http.StatusCreated)
				put(in, "kept")
				dump(in)
				remove(in)
				for range 2 { // a second crash must not forget what the first left out
					crash(in)
					wantKeys(t, cached(t, in), "kept")
				}
			})
		}
	}
}

func TestAValueThatTheOriginConfirmedOutlivesACrash(t *testing.T) {
	t.Parallel()
	const etag, lifetime = `ETag: "1"`, "Cache-Control: max-age=60"
	for name, c := range map[string]struct {
		second http.HandlerFunc
		kept   bool
	}{
		"a 304":                     {harness.Respond(http.StatusNotModified, "", etag, lifetime), true},
		"the same bytes":            {harness.Respond(http.StatusOK, "v", etag, lifetime), true},
		"other bytes":               {harness.Respond(http.StatusOK, "w", etag, lifetime), false},
		"a 304 with other tags":     {harness.Respond(http.StatusNotModified, "", etag, lifetime, "Cache-Tag: t"), false},
		"a 304 that forbids stales": {harness.Respond(http.StatusNotModified, "", etag, lifetime+", must-revalidate"), false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			loader := harness.NewLoader(t, harness.Respond(http.StatusOK, "v", etag, "Cache-Control: max-age=0"))
			in := harness.Start(t, harness.Env{"LOADER_URL": loader.URL, "STALE_IF_ERROR": "24h"})
			in.Get("/keys/busy").WantValue("v")
			in.Get("/keys/deleted").WantValue("v")
			save(in)
			loader.Serve(c.second)
			in.Get("/keys/busy").Want(http.StatusOK)
			in.Get("/keys/deleted").Want(http.StatusOK)
			loader.WantCalls(4)
			in.Delete("/keys/deleted").Want(http.StatusNoContent)
			loader.Serve(harness.Respond(http.StatusInternalServerError, ""))
			crash(in)
			if !c.kept {
				wantKeys(t, cached(t, in))
				return
			}
			wantKeys(t, cached(t, in), "busy")
			in.Get("/keys/busy").WantValue("v")
		})
	}
}

// Marks can be false, and the more so the more there are. These cases leave few entries unmarked.
func TestACrashStaysWarmWhenMostOfTheDumpHasGone(t *testing.T) {
	t.Parallel()
	const entries = 100_000
	for name, c := range map[string]struct{ capacity, purge string }{
		"purged":   {"100000", "12345678"},
		"left out": {"5000", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			in := startFrom(t, numbered(entries, 0), harness.Env{"CAPACITY": c.capacity})
			for _, digit := range c.purge {
				in.Delete("/keys?prefix=" + string(digit)).Want(http.StatusOK)
			}
			before := in.Stats().Entries
			crash(in)
			after := in.Stats().Entries
			if t.Logf("%d of %d entries came back", after, before); after > before || after*100 < before*95 {
				t.Error("want 95% to 100%")
			}
		})
	}
}

// atBoot is where the marks name the boot that wrote them, after their dump's size and time.
const atBoot = 16

// reboot makes the marks look like those of an earlier start of the machine.
func reboot(t *testing.T, in *harness.Instance) {
	marks, err := os.OpenFile(in.Path(dumpName+".marks"), os.O_WRONLY, 0)
	harness.Check(t, err)
	_, err = marks.WriteAt([]byte("another!"), atBoot)
	harness.Check(t, err)
	harness.Check(t, marks.Close())
}

func TestNothingReturnsAfterTheMachineWentDown(t *testing.T) {
	t.Parallel()
	in := startFrom(t, numbered(3, 1), nil)
	in.Kill()
	reboot(t, in)
	in.Start()
	harness.WantText(t, in.Log(), "uncleanly")
	wantKeys(t, cached(t, in))
	crash(in)
	wantKeys(t, cached(t, in))
}

func TestADumpThatWasCopiedInIsTrusted(t *testing.T) {
	t.Parallel()
	in := startFrom(t, numbered(2, 1), nil)
	in.Delete("/keys?all=true").Want(http.StatusOK)
	in.Kill()
	reboot(t, in)
	in.WriteFile(dumpName, numbered(3, 1))
	in.Start()
	wantKeys(t, cached(t, in), "0", "1", "2")
}

func TestACopyOfACrashedFolderRevivesNothing(t *testing.T) {
	t.Parallel()
	in := harness.Start(t, nil)
	put(in, "deleted", "kept")
	save(in)
	in.Delete("/keys/deleted").Want(http.StatusNoContent)
	in.Kill()
	copied := harness.New(t, nil)
	copied.WriteFile(dumpName, jq("-S", ".")(t, in.ReadFile(dumpName)))
	copied.WriteFile(dumpName+".marks", in.ReadFile(dumpName+".marks"))
	copied.Start()
	wantKeys(t, cached(t, copied), "kept")
}

// These are the files of a first-release instance that wrote a dump, which has no id,
// lost three of its five keys, and was killed. They must never change.
var (
	//go:embed testdata/killed.json
	killedDump string
	//go:embed testdata/killed.marks
	killedMarks string
)

func TestTheMarksOfTheFirstReleaseAreRead(t *testing.T) {
	t.Parallel()
	thisBoot := startFrom(t, numbered(1, 1), nil).ReadFile(dumpName + ".marks")[atBoot:][:8]
	written := time.Unix(0, int64(binary.LittleEndian.Uint64([]byte(killedMarks[atBoot-8:]))))
	in := harness.New(t, nil)
	harness.Check(t, os.Chtimes(in.WriteFile(dumpName, killedDump), written, written))
	in.WriteFile(dumpName+".marks", killedMarks[:atBoot]+thisBoot+killedMarks[atBoot+8:])
	in.Start()
	wantKeys(t, cached(t, in), "also-kept", "kept")
	crash(in)
	wantKeys(t, cached(t, in), "also-kept", "kept")
}

// With no marks left, a reboot has nothing to distrust.
func TestAFailedStartLeavesACleanDumpClean(t *testing.T) {
	t.Parallel()
	in := startFrom(t, numbered(2, 1), nil)
	in.Stop()
	failing := harness.New(t, harness.Env{"DUMP_PATH": in.Path(dumpName), "ADDR": "unix:" + in.Path("absent/socket")})
	harness.WantText(t, failing.FailStart(), "NEXCACHED_ADDR")
	wantFiles(t, in.Dir, "")
	in.Start()
	wantKeys(t, cached(t, in), "0", "1")
}

func TestLitterGoesAtTheNextStart(t *testing.T) {
	t.Parallel()
	in := startFrom(t, numbered(1, 1), nil)
	in.Kill()
	in.WriteFile(dumpName+".tmp", `{"format":"nexc`)
	in.WriteFile(dumpName+".marks.tmp", "")
	in.Start()
	wantKeys(t, cached(t, in), "0")
	wantFiles(t, in.Dir, "", ".lock", ".marks")
}
