package through

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
)

func TestThroughAndKeysNameOneEntry(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in, origin := start(t, b, nil, echoTarget)
		const through, keys, target = "/through/api/search?q=R%26D", "/keys/api/search%3Fq=R%2526D", "/base/search?q=R%26D"
		wantReply(t, in.Get(through), 200, target, "fwd=uri-miss; fwd-status=200; stored")
		wantReply(t, in.Get(keys), 200, target, "; hit")
		wantReply(t, in.Do("HEAD", through, ""), 200, "", "; hit").WantHeader("Content-Length", strconv.Itoa(len(target)))
		harness.WantText(t, in.Get("/keys?prefix=api/").Body, `"api/search?q=R%26D"`)
		origin.WantCalls(1)

		in.Delete(keys).Want(204)
		wantReply(t, in.Get(through), 200, target, "fwd=uri-miss")
		in.Put(keys, "written").Want(204)
		wantReply(t, in.Get(through), 200, "written", "; hit")
	})
}

func TestWhatThroughRefuses(t *testing.T) {
	t.Parallel()
	origin := harness.NewLoader(t, harness.Respond(404, ""))
	in := harness.Start(t, env{"LOADER_URL": "api/=" + origin.URL + "/base/{+key} plain/=" + origin.URL + "/{key}"})
	in.Put("/keys/session/1", "v").Want(201)
	for _, key := range []string{"session/1", "plain/1"} {
		in.Get("/through/"+key).WantProblem(404, "{+key}")
	}
	for _, path := range []string{"../a", "%2e%2e/a", "..%2fa", "..%5ca", "..;/a", "a/.%2E?q"} {
		in.Get("/through/api/" + path).WantProblem(400)
	}
	origin.WantCalls(0)
	in.Get("/keys/plain/posts%3Fpage=1").WantProblem(404, "{+key}")
}

// page is a reply with headers to keep, and headers to drop, which all say "theirs".
var page = harness.Respond(203, "[]",
	"Content-Type: application/json", "Cache-Control: max-age=3600", "Age: 100",
	`Link: <//a.test/2>; rel="next"`, `Link: <//a.test/9>; rel="last"`, "X-Total-Count: 90", "Content-Range: items 0-9/90", "X-Latin: caf\xe9", "X-Empty:",
	`ETag: W/"v1"`, "Last-Modified: "+modified, "Access-Control-Allow-Origin: theirs", "Alt-Svc: theirs", "Strict-Transport-Security: theirs",
	"Connection: X-Hop", "X-Hop: theirs", "Keep-Alive: theirs", "X-Content-Type-Options: theirs")

func wantPage(t *testing.T, reply harness.Reply, cacheStatus string) {
	t.Helper()
	wantReply(t, reply, 203, "[]", cacheStatus).
		WantHeader("Content-Type", "application/json").WantHeader("Cache-Control", "max-age=3600").
		WantHeader("Link", `<//a.test/2>; rel="next", <//a.test/9>; rel="last"`).WantHeader("X-Total-Count", "90").
		WantHeader("Content-Range", "items 0-9/90").WantHeader("X-Latin", "caf\xe9").
		WantHeader("ETag", `W/"v1"`).WantHeader("Last-Modified", modified)
	age, _ := strconv.Atoi(reply.Header.Get("Age"))
	if age < 100 || age > 200 || len(reply.Header["X-Empty"]) != 1 || strings.Contains(fmt.Sprint(reply.Header), "theirs") {
		t.Errorf("%v with %v", reply, reply.Header)
	}
}

func TestHeadersAreKept(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in, _ := start(t, b, nil, page)
		wantPage(t, in.Get("/through/api/p"), "stored")
		wantPage(t, in.Get("/through/api/p"), "; hit")
		in.Get("/keys/api/p").WantValue("[]").WantHeader("Link", "").WantHeader("Age", "")
		in.Get("/through/api/p", `If-None-Match: W/"v1"`).Want(304).WantHeader("Cache-Control", "max-age=3600")
	})
}

func TestOriginsDateAndCacheStatusAreKept(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		date := time.Now().Add(-time.Minute).UTC().Format(http.TimeFormat)
		in, _ := start(t, b, nil, harness.Respond(200, "v", anHour, "Date: "+date, "Cache-Status: cdn; fwd=miss"))
		for _, ours := range []string{"nexcached; " + loaded, hit} {
			reply := wantReply(t, in.Get("/through/api/a"), 200, "v", "cdn; fwd=miss, "+ours).WantHeader("Date", date)
			if len(reply.Header["Age"]) != 1 && ours == hit {
				t.Errorf("a hit has the Age %q", reply.Header["Age"])
			}
			// The origin sent no ETag, so this is the cache's.
			in.Get("/through/api/a", "If-None-Match: "+reply.Header.Get("ETag")).Want(304)
		}
	})
}

func TestOriginCannotLiftTheBrowserGuards(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in, origin := start(t, b, nil, nil)
		in.Put("/keys/page", "<script></script>", "Content-Type: text/html").Want(201)
		ours := in.Get("/keys/page").Header
		for _, status := range []int{200, 404, 500} {
			origin.Serve(harness.Respond(status, "<script></script>", "Content-Type: text/html",
				"Content-Security-Policy: script-src *", "Cross-Origin-Resource-Policy: cross-origin", "Cache-Control: no-store"))
			reply := in.Get("/through/api/page").Want(status)
			for _, name := range []string{"Content-Security-Policy", "X-Content-Type-Options"} {
				reply.WantHeader(name, ours.Get(name))
			}
			if name := "Cross-Origin-Resource-Policy"; ours.Get(name) != "" {
				reply.WantHeader(name, ours.Get(name))
			}
		}
	})
}

func TestStatuses(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in, origin := start(t, b, nil, nil)
		for _, c := range []struct {
			status, onKeys  int
			stored, failure bool
		}{
			{200, 200, true, false},
			{204, 200, true, false},
			{404, 404, true, false},
			{410, 404, true, false},
			{201, 502, true, false},
			{202, 502, true, false},
			{301, 502, true, false},
			{302, 502, true, false},
			{400, 502, true, false},
			{403, 502, true, false},
			{422, 502, true, false},
			{401, 502, false, true},
			{408, 502, false, true},
			{429, 502, false, true},
			{500, 502, false, true},
			{503, 502, false, true},
		} {
			body := "their message"
			if c.status == 204 {
				body = ""
			}
			const elsewhere = "http://127.0.0.1:1/file?signed"
			origin.Serve(harness.Respond(c.status, body, "Content-Type: text/x-theirs", "Cache-Control: max-age=60", "Location: "+elsewhere))
			key, errors := "api/"+strconv.Itoa(c.status), in.Stats().LoadErrors
			forwarded := "fwd=uri-miss; fwd-status=" + strconv.Itoa(c.status)
			for _, cacheStatus := range []string{forwarded, map[bool]string{true: "; hit", false: forwarded}[c.stored]} {
				reply := wantReply(t, in.Get("/through/"+key), c.status, body, cacheStatus).WantHeader("Location", elsewhere)
				if body != "" {
					reply.WantHeader("Content-Type", "text/x-theirs")
				}
			}
			if counted := in.Stats().LoadErrors > errors; counted != c.failure {
				t.Errorf("%d counts as a failure: %v", c.status, counted)
			}
			if reply := in.Get("/keys/" + key).Want(c.onKeys); c.onKeys != 200 && strings.Contains(reply.Body+fmt.Sprint(reply.Header), "their") {
				t.Errorf("%v shows the origin's reply", reply)
			}

			origin.Serve(harness.Respond(c.status, body))
			for range 2 {
				if reply := wantReply(t, in.Get("/through/"+key+"/no-lifetime"), c.status, body, ""); isHit(reply) && c.onKeys != 200 {
					t.Errorf("%v, which names no lifetime, was stored", reply)
				}
			}
		}
	})
}

func TestCallersMistakeIsNotLogged(t *testing.T) {
	t.Parallel()
	in := harness.Start(t, env{"LOADER_URL": harness.NewLoader(t, harness.Respond(400, "")).URL + "/{+key}"})
	in.Get("/through/a").Want(400)
	in.Stop()
	if strings.Contains(in.Log(), `"warn"`) {
		t.Error("a 400 was logged")
	}
}

func TestReplyWithNoTypeGetsNone(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in, _ := start(t, b, writable, func(w http.ResponseWriter, r *http.Request) {
			w.Header()["Content-Type"] = r.URL.Query()["type"]
			w.Header().Set("Cache-Control", "no-cache")
			w.Header().Set("ETag", `"1"`)
			if r.Header.Get("If-None-Match") != "" {
				w.WriteHeader(304)
			}
			_, _ = w.Write([]byte("{}"))
		})
		want := func(reply harness.Reply, cacheStatus string, contentType ...string) {
			t.Helper()
			if got := wantReply(t, reply, 200, "{}", cacheStatus).Header["Content-Type"]; !slices.Equal(got, contentType) {
				t.Errorf("with %s, Content-Type is %q, want %q", cacheStatus, got, contentType)
			}
		}
		const binary = "application/octet-stream"
		want(in.Post("/through/api/a", ""), "fwd=method")
		for _, cacheStatus := range []string{loaded, revalidated, revalidated} {
			want(in.Get("/through/api/b/c"), cacheStatus)
			want(in.Get("/through/api/b/c?type="+binary), cacheStatus, binary)
		}
		want(in.Get("/keys/api/b/c"), revalidated, binary)
	})
}

func TestFailingOrigin(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in, origin := start(t, b, nil, harness.Respond(200, "old", "Cache-Control: max-age=0, stale-if-error=600", "X-Version: old"))
		in.Get("/through/api/a").WantValue("old")
		in.Get("/through/api/b").WantValue("old")

		origin.Serve(harness.Respond(503, "down"))
		wantReply(t, in.Get("/through/api/a"), 200, "old", "detail=stale-if-error").WantHeader("X-Version", "old")
		origin.Serve(harness.Respond(403, "no longer yours"))
		wantReply(t, in.Get("/through/api/b"), 403, "no longer yours", "fwd=stale; fwd-status=403")
		for _, unusable := range []http.HandlerFunc{
			harness.Respond(500, "cut", "Content-Length: 99"),
			func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		} {
			origin.Serve(unusable)
			in.Get("/through/api/c").WantProblem(502)
		}
	})
}

// A proxy that compresses, such as nginx, makes the ETag weak, and If-Match can't use that.
func TestWeakenedETagIsNamed(t *testing.T) {
	t.Parallel()
	in := harness.Start(t, nil)
	etag := in.Put("/keys/k", "v").Header.Get("ETag")
	in.Put("/keys/k", "w", "If-Match: W/"+etag).WantProblem(412, "weak")
}
