package through

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
)

func TestUnchangedValueIsNotSentAgain(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		for validator, modified := range map[string]time.Time{"ETag": {}, "Last-Modified": time.Unix(1e9, 0)} {
			var bodies atomic.Int32
			in, origin := start(t, b, nil, func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Cache-Control", "no-cache")
				if validator == "ETag" {
					w.Header().Set("ETag", `"1"`)
				}
				body := strings.NewReader(large)
				http.ServeContent(w, r, "a.txt", modified, body)
				if body.Len() == 0 {
					bodies.Add(1)
				}
			})
			etag := wantReply(t, in.Get("/through/api/a"), 200, large, loaded).Header.Get("ETag")
			wantReply(t, in.Get("/through/api/a"), 200, large, revalidated).WantHeader("ETag", etag)
			wantReply(t, in.Get("/keys/api/a"), 200, large, revalidated)
			wantReply(t, in.Get("/through/api/a", "If-None-Match: "+etag), 304, "", revalidated)
			origin.WantCalls(4)
			harness.Eventually(t, "one body to have been sent", func() bool { return bodies.Load() == 1 })

			origin.Serve(harness.Respond(200, "changed"))
			wantReply(t, in.Get("/through/api/a"), 200, "changed", "fwd=stale; fwd-status=200; stored")
		}
	})
}

func TestNotModifiedUpdatesTheEntry(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in, origin := start(t, b, nil, harness.Respond(200, large, `ETag: "1"`, "Cache-Control: max-age=0", "Cache-Tag: old", "X-Kept: 1", "X-Left: 9"))
		in.Get("/through/api/a").WantValue(large)
		origin.Serve(harness.Respond(304, "", "Cache-Control: max-age=3600", "Cache-Tag: new", "X-Left: 8"))
		for _, cacheStatus := range []string{revalidated, "; hit; ttl=3"} {
			wantReply(t, in.Get("/through/api/a"), 200, large, cacheStatus).
				WantHeader("X-Kept", "1").WantHeader("X-Left", "8").WantHeader("Cache-Control", "max-age=3600")
		}
		in.Delete("/keys?tag=new").Want(200)
		in.Get("/keys/api/a?load=never").Want(404)
	})
}

func TestInvalidationBeatsARevalidation(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in, origin := start(t, b, nil, nil)
		// None covers the next one's entry, which a fleet would then keep for too short a time to revalidate it.
		for _, c := range []struct{ name, method, target, after string }{
			{"delete", "DELETE", "/keys/api/delete", "new"},
			{"prefix", "DELETE", "/keys?prefix=api/pre", "new"},
			{"tag", "DELETE", "/keys?tag=tag", "new"},
			{"new-tag", "DELETE", "/keys?tag=renewed-new-tag", "new"},
			{"put", "PUT", "/keys/api/put", ""},
			{"all", "DELETE", "/keys?all=true", "new"},
		} {
			target := "/through/api/" + c.name
			origin.Serve(harness.Respond(200, large, `ETag: "1"`, "Cache-Control: no-cache", "Cache-Tag: "+c.name))
			in.Get(target).WantValue(large)

			origin.Serve(nil)
			waiting := in.Go("GET", target, "")
			call := origin.Next()
			if got := call.Header.Get("If-None-Match"); got != `"1"` {
				t.Errorf("If-None-Match is %q", got)
			}
			if reply := in.Do(c.method, c.target, ""); reply.Status/100 != 2 {
				t.Error(reply)
			}
			origin.Serve(harness.Respond(200, "new"))
			call.Serve(harness.Respond(304, "", "Cache-Control: max-age=3600", "Cache-Tag: renewed-"+c.name))

			// The read that was waiting may get either value, and the later one only the new.
			if reply := (<-waiting).Want(200); reply.Body != large && reply.Body != c.after {
				t.Errorf("%s: %v", c.name, reply)
			}
			in.Get(target).WantValue(c.after)
		}
	})
}

func TestValueEvictedDuringARevalidationIsStillServed(t *testing.T) {
	t.Parallel()
	whole := harness.Respond(200, large, `ETag: "1"`, "Cache-Control: no-cache")
	origin := harness.NewLoader(t, whole)
	in := harness.Start(t, env{"LOADER_URL": "api/=" + origin.URL + "/{+key}", "CAPACITY": "1"})
	in.Get("/through/api/a").WantValue(large)
	origin.Serve(nil)
	waiting := in.Go("GET", "/through/api/a", "")
	call := origin.Next()
	in.Put("/keys/other", "v").Want(201)
	origin.Serve(whole)
	call.Serve(harness.Respond(304, ""))
	(<-waiting).WantValue(large)
}
