package fleet

import (
	"bytes"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
)

// A mixedFleet has an instance of an earlier release, which started first, and one of this.
type mixedFleet struct {
	old, next instance
	loader    *harness.Loader
}

type mixedTests map[string]func(*testing.T, mixedFleet)

func (tests mixedTests) run(t *testing.T, release harness.Option) {
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			url, loader := harness.StartValkey(t, harness.ValkeyServer).URL(), harness.NewLoader(t, nil)
			env := harness.Env{"LOADER_URL": "load/=" + loader.URL + "/{+key}"}
			f := mixedFleet{old: join(t, url, env, release), loader: loader}
			env["LOADER_WRITES"] = "true"
			f.next = join(t, url, env)
			test(t, f)
			if resets := statsOf(t, f.next).Resets; resets > 0 {
				t.Errorf("%d resets", resets)
			}
		})
	}
}

// eitherRelease is what both earlier releases must pass.
var eitherRelease = mixedTests{
	"what it stored is read whole":      readWhatTheReleaseStored,
	"it reads the new attributes":       readNewAttributesAtTheRelease,
	"its changes end a lease":           endLeasesAtTheRelease,
	"it shows no variant":               hideVariantsFromTheRelease,
	"its changes end variants":          endVariantsAtTheRelease,
	"it serves no status as a value":    hideStatusesFromTheRelease,
	"it hears of new kinds of removals": tellTheReleaseOfRemovals,
}

func TestRollingUpgradeFromTheFirstRelease(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	release := harness.Release(t, harness.FirstRelease)
	eitherRelease.run(t, release)
	mixedTests{
		"it survives the higher limits": readLargestEntriesAtTheRelease,
		"it waits for a lease":          awaitLeaseAtTheFirstRelease,
	}.run(t, release)
	t.Run("no read is old", func(t *testing.T) {
		url := harness.StartValkey(t, harness.ValkeyServer).URL()
		check(t, url, url, func(*checker) { outlast() }, release)
	})
}

func TestRollingUpgradeFromTheLastRelease(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	release := harness.Release(t, harness.LastRelease)
	eitherRelease.run(t, release)
	t.Run("no read is old on a Cluster that fails over", func(t *testing.T) {
		c := startCluster(t, harness.ValkeyServer)
		check(t, c.url(), c.url(), func(*checker) { failOver(t, c.primaries[0], c.replica) }, release)
	})
}

func readWhatTheReleaseStored(t *testing.T, f mixedFleet) {
	f.old.Put("/keys/k?ttl=never", "v", "Content-Type: text/x", "Content-Encoding: br", "Cache-Tag: t,u").Want(http.StatusCreated)
	f.old.Put("/keys/long", long).Want(http.StatusCreated)
	f.old.Post("/incr/n?by=7", "").WantValue("7")
	f.loader.Serve(harness.Respond(http.StatusOK, "loaded", "Cache-Control: max-age=600, stale-while-revalidate=60, stale-if-error=120"))
	f.old.Get("/keys/load/k").WantValue("loaded")
	f.loader.Serve(harness.Respond(http.StatusNotFound, "", "Cache-Control: max-age=600"))
	f.old.Get("/keys/load/gone").Want(http.StatusNotFound)

	for _, key := range []string{"k", "long", "n", "load/k"} {
		want := f.old.Get("/keys/" + key).Want(http.StatusOK)
		got := f.next.Get("/keys/" + key).WantValue(want.Body)
		for _, header := range []string{"ETag", "Content-Type", "Content-Encoding", "Cache-Tag"} {
			got.WantHeader(header, want.Header.Get(header))
		}
	}
	f.next.Get("/keys/load/gone").Want(http.StatusNotFound)
	f.loader.WantCalls(2)
	harness.WantText(t, f.next.Get("/dump").Body, `"stale_while_revalidate":"1m0s"`, `"stale_if_error":"2m0s"`)
	f.next.Post("/incr/n", "").WantValue("8")
	wantCount(t, f.next.Delete("/keys?tag=u"), "deleted", 1)
}

func readNewAttributesAtTheRelease(t *testing.T, f mixedFleet) {
	f.loader.Serve(harness.Respond(http.StatusNonAuthoritativeInfo, "page", "Content-Type: text/x", `ETag: "1"`, "Link: <https://example.test/2>", "Cache-Control: max-age=600"))
	f.next.Get("/through/load/k").Want(http.StatusNonAuthoritativeInfo)
	f.old.Get("/keys/load/k?touch=1h").WantValue("page").WantHeader("Content-Type", "text/x")
	f.loader.Serve(harness.Respond(http.StatusGone, "it has gone", "Cache-Control: max-age=600"))
	f.next.Get("/through/load/gone").Want(http.StatusGone)
	f.old.Get("/keys/load/gone").Want(http.StatusNotFound)
	harness.Eventually(t, "the touch to arrive", func() bool {
		reply := f.next.Get("/through/load/k").Want(http.StatusNonAuthoritativeInfo).WantHeader("Link", "<https://example.test/2>")
		return strings.Contains(reply.Header.Get("Cache-Status"), "ttl=3")
	})
	f.loader.WantCalls(2)

	// An entry that is kept only to be revalidated is no value to the release.
	f.loader.Serve(harness.Respond(http.StatusOK, "first", `ETag: "1"`, "Cache-Control: no-cache"))
	f.next.Get("/keys/load/checked").WantValue("first")
	time.Sleep(10 * time.Millisecond) // each instance may be a millisecond off Valkey's clock
	f.loader.Serve(harness.Respond(http.StatusOK, "second"))
	f.old.Get("/keys/load/checked").WantValue("second")
}

func readLargestEntriesAtTheRelease(t *testing.T, f mixedFleet) {
	var tags []string
	for i := range 256 {
		tags = append(tags, fmt.Sprintf("%056d", i))
	}
	f.next.Put("/keys/255", "v", "Cache-Tag: "+strings.Join(tags[:255], ",")).Want(http.StatusCreated)
	f.next.Put("/keys/256", "v", "Cache-Tag: "+strings.Join(tags, ",")).Want(http.StatusCreated)
	f.next.Put("/keys/"+strings.Repeat("k", 4096), "v", "Cache-Tag: "+tags[0]).Want(http.StatusCreated)

	keepNear(t, f.old, "255", "v")
	f.old.Get("/keys/255").WantHeader("Cache-Tag", strings.Join(tags[:255], ","))
	if status, body := getUnchecked(t, f.old, "/keys/256"); status < http.StatusInternalServerError {
		t.Errorf("got %d %s, want a refusal of what its near copy can't hold", status, body)
	}
	wantCount(t, f.old.Delete("/keys?tag="+tags[255]), "deleted", 1)
	wantCount(t, f.old.Delete("/keys?tag="+tags[0]), "deleted", 2)
	f.old.Get("/keys/255").Want(http.StatusNotFound)
}

func endLeasesAtTheRelease(_ *testing.T, f mixedFleet) {
	for key, change := range map[string]func(){
		"written": func() { f.old.Put("/keys/written", "newer").Want(http.StatusCreated) },
		"deleted": func() { f.old.Delete("/keys/deleted") },
		"prefix":  func() { f.old.Delete("/keys?prefix=pre").Want(http.StatusOK) },
		"tagged":  func() { f.old.Delete("/keys?tag=t").Want(http.StatusOK) },
	} {
		token := f.next.Get("/keys/" + key + "?lease=1m").Want(http.StatusNotFound).Header.Get("Lease")
		f.old.Get("/keys/" + key).Want(http.StatusNotFound)
		change()
		f.next.Put("/keys/"+key, "older", "Lease: "+token, "Cache-Tag: t").Want(http.StatusPreconditionFailed)
	}
}

// A later release's load takes the lease over instead.
func awaitLeaseAtTheFirstRelease(_ *testing.T, f mixedFleet) {
	token := f.next.Get("/keys/load/k?lease=1m").Want(http.StatusNotFound).Header.Get("Lease")
	waiting := f.old.Go(http.MethodGet, "/keys/load/k", "")
	f.next.Put("/keys/load/k", "computed", "Lease: "+token).Want(http.StatusCreated)
	(<-waiting).WantValue("computed")
	f.loader.WantCalls(0)
}

func hideVariantsFromTheRelease(t *testing.T, f mixedFleet) {
	f.loader.Serve(harness.Respond(http.StatusOK, "for Alice", lasting, "Cache-Tag: t"))
	f.next.Get("/through/load/me", alice).WantValue("for Alice")
	for _, target := range []string{"/keys", "/keys?prefix=load/me", "/keys?tag=t", "/dump"} {
		if status, body := getUnchecked(t, f.old, target); status != http.StatusOK || bytes.Contains(body, []byte("load/me")) {
			t.Errorf("%s gave %d %s", target, status, body)
		}
	}
	f.loader.Serve(harness.Respond(http.StatusOK, "for all", lasting))
	f.old.Get("/keys/load/me", alice).WantValue("for all")
}

func endVariantsAtTheRelease(t *testing.T, f mixedFleet) {
	changes := map[string]func(){
		"written": func() { f.old.Put("/keys/load/written", "v").Want(http.StatusCreated) },
		"deleted": func() { f.old.Delete("/keys/load/deleted") },
		"prefix":  func() { f.old.Delete("/keys?prefix=load/pre").Want(http.StatusOK) },
		"tagged":  func() { f.old.Delete("/keys?tag=tagged").Want(http.StatusOK) },
	}
	f.loader.Serve(harness.Respond(http.StatusOK, "old", lasting))
	f.next.Get("/through/load/kept", alice).WantValue("old")
	for key, change := range changes {
		f.loader.Serve(harness.Respond(http.StatusOK, "old", lasting, "Cache-Tag: "+key))
		f.next.Get("/through/load/"+key, alice).WantValue("old")
		f.loader.Serve(nil)
		early := f.next.Go(http.MethodGet, "/through/load/"+key, "", bob)
		overtaken := f.loader.Next()
		change()
		overtaken.Answer("old", lasting, "Cache-Tag: "+key)
		wantStatus(t, (<-early).WantValue("old"), "detail=superseded")
	}
	time.Sleep(maxLag)
	f.loader.Serve(harness.Respond(http.StatusOK, "new", lasting))
	for key := range changes {
		f.next.Get("/through/load/"+key, alice).WantValue("new")
		f.next.Get("/through/load/"+key, bob).WantValue("new")
	}
	f.next.Get("/through/load/kept", alice).WantValue("old")
}

func hideStatusesFromTheRelease(t *testing.T, f mixedFleet) {
	for status, body := range map[int]string{http.StatusAccepted: long, http.StatusMovedPermanently: "moved", http.StatusBadRequest: "bad"} {
		key := "load/" + strconv.Itoa(status)
		f.loader.Serve(harness.Respond(status, body, lasting+", stale-while-revalidate=600", `ETag: "1"`, "Location: https://example.test/"))
		f.next.Get("/through/" + key).Want(status)
		wantStatus(t, f.next.Get("/through/"+key).Want(status), "; hit")

		f.old.Get("/keys/" + key + "?load=never&touch=1h").Want(http.StatusNotFound)
		if _, dump := getUnchecked(t, f.old, "/dump"); bytes.Contains(dump, []byte(key)) {
			t.Errorf("dumped: %.200s", dump)
		}
		f.loader.Serve(func(w http.ResponseWriter, r *http.Request) {
			_, _ = w.Write([]byte("a value" + r.Header.Get("If-None-Match")))
		})
		f.old.Get("/keys/" + key).WantValue("a value")
	}
}

func tellTheReleaseOfRemovals(t *testing.T, f mixedFleet) {
	keys := []string{"load/issues", "load/issues%3Fpage=2", "shop/tagged"}
	for _, key := range keys {
		f.old.Put("/keys/"+key, "old", "Cache-Tag: "+key[:4]).Want(http.StatusCreated)
		keepNear(t, f.old, key, "old")
	}
	f.loader.Serve(harness.Respond(http.StatusOK, "done"))
	f.next.Post("/through/load/issues/7", "").WantValue("done")
	wantCount(t, f.next.Delete("/keys?prefix=shop/&tag=shop"), "deleted", 1)
	time.Sleep(maxLag)
	for _, key := range keys {
		f.old.Get("/keys/" + key + "?load=never").Want(http.StatusNotFound)
	}
}
