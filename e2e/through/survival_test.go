package through

import (
	"maps"
	"net/http"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

// mixed answers /page with kept headers, and all else with a value to revalidate, whose
// 304 names no lifetime.
func mixed(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.URL.Path == "/page":
		page(w, r)
	case r.URL.Path == "/forever":
		w.Header()["Content-Type"] = nil
		harness.Respond(200, "v", `ETag: "1"`)(w, r)
	case r.Header.Get("If-None-Match") == `W/"1"` && r.Header.Get("If-Modified-Since") == "Thu, 01 Jan 2015 00:00:00 GMT":
		w.WriteHeader(http.StatusNotModified)
	default:
		harness.Respond(200, large, `ETag: W/"1"`, "Last-Modified: Thu, 01 Jan 2015 00:00:00 GMT", "Cache-Control: no-cache", "X-Kept: 1")(w, r)
	}
}

// TestEntriesSurvive fills one instance, and reads from its successor.
func TestEntriesSurvive(t *testing.T) {
	t.Parallel()
	for name, successor := range map[string]func(*testing.T, *harness.Instance) *harness.Instance{
		"restart": func(_ *testing.T, in *harness.Instance) *harness.Instance {
			in.Restart()
			return in
		},
		"crash": func(_ *testing.T, in *harness.Instance) *harness.Instance {
			in.Post("/dump", "").Want(200)
			in.Kill()
			in.Start()
			return in
		},
		"copy": func(t *testing.T, in *harness.Instance) *harness.Instance {
			other := harness.Start(t, in.Env)
			other.Put("/dump", in.Get("/dump").Body).Want(200)
			return other
		},
		"fleet": func(t *testing.T, in *harness.Instance) *harness.Instance { return harness.Start(t, in.Env) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			origin := harness.NewLoader(t, mixed)
			settings := env{"LOADER_URL": origin.URL + "/{+key}", "TTL": "never"}
			if name == "fleet" {
				maps.Copy(settings, harness.Fleet(harness.StartValkey(t, harness.ValkeyServer).URL()))
			}
			in := harness.Start(t, settings)
			wantPage(t, in.Get("/through/page"), "stored")
			wantReply(t, in.Get("/through/forever"), 200, "v", loaded)
			wantReply(t, in.Get("/through/large?a=/../b"), 200, large, loaded)

			in = successor(t, in)
			wantPage(t, in.Get("/through/page"), "; hit")
			wantReply(t, in.Get("/through/forever"), 200, "v", "; hit").WantHeader("Content-Type", "")
			for range 2 {
				wantReply(t, in.Get("/through/large?a=/../b"), 200, large, revalidated).WantHeader("X-Kept", "1")
			}
			origin.WantCalls(5)
		})
	}
}
