package through

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

func TestCookieReachesOnlyTheCallerWhoCausedIt(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		for _, forced := range []string{"false", "true"} {
			in, origin := start(t, b, env{"LOADER_FORCE_TTL": forced}, nil)
			for _, status := range []int{200, 404, 503} {
				// The request's id is sent on, but callers with different ones share a load.
				setCookies := func(w http.ResponseWriter, r *http.Request) {
					harness.Respond(status, "v", anHour, "Set-Cookie: secret="+r.Header.Get("X-Request-Id"), "Set-Cookie: b=2; Path=/")(w, r)
				}
				target := fmt.Sprint("/through/api/", status)
				origin.Serve(nil)
				first := in.Go("GET", target, "", "X-Request-Id: first")
				call := origin.Next()
				origin.Serve(setCookies)
				second := in.Dial().Begin("GET", target, "X-Request-Id: second")
				in.Get("/healthz") // gives the second time to join the load
				call.Serve(setCookies)

				(<-first).Want(status).WantHeader("Set-Cookie", "secret=first, b=2; Path=/")
				for _, reply := range []harness.Reply{second.Reply(), in.Get(target, "X-Request-Id: second")} {
					if cookie := reply.Want(status).Header.Get("Set-Cookie"); cookie != "secret=second" && (cookie != "" || status == 200 && forced == "false") {
						t.Errorf("%v with the cookie %q, and FORCE_TTL=%s", reply, cookie, forced)
					}
				}
			}
			if dump := in.Get("/dump").Body; strings.Contains(dump, "secret") {
				t.Errorf("a cookie was stored: %s", dump)
			}
		}
	})
}

func TestCookieOfARevalidation(t *testing.T) {
	t.Parallel()
	in, origin := start(t, local, nil, harness.Respond(200, "v", `ETag: "1"`, "Cache-Control: no-cache"))
	in.Get("/through/api/a").WantValue("v")
	origin.Serve(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("If-None-Match") == "" {
			harness.Respond(200, "v")(w, r)
		} else {
			harness.Respond(304, "", "Set-Cookie: a=1")(w, r)
		}
	})
	in.Get("/through/api/a").WantValue("v").WantHeader("Set-Cookie", "a=1")
	origin.Serve(harness.Respond(200, "v"))
	in.Get("/through/api/a").WantValue("v").WantHeader("Set-Cookie", "")
}

func TestCookieForTheLoadersCredentialReachesNobody(t *testing.T) {
	t.Parallel()
	origin := harness.NewLoader(t, harness.Respond(200, "v", "Set-Cookie: session=the-loader's"))
	url := origin.URL + "/{+key}"
	in := harness.Start(t, env{
		"LOADERS":      "a,b,c",
		"LOADER_A_URL": url, "LOADER_A_WRITES": "true", "LOADER_A_AUTHORIZATION": "Bearer secret",
		"LOADER_B_URL": url, "LOADER_B_WRITES": "true", "LOADER_B_HEADERS": `{"X-Api-Key":"secret"}`,
		"LOADER_C_URL": strings.Replace(url, "//", "//user:secret@", 1), "LOADER_C_WRITES": "true",
	})
	for _, loader := range []string{"a", "b", "c"} {
		for _, method := range []string{"GET", "POST"} {
			in.Do(method, "/through/"+loader+"/x", "").WantValue("v").WantHeader("Set-Cookie", "")
		}
	}
}
