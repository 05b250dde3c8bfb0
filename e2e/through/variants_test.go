package through

import (
	"fmt"
	"net/http"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

const (
	alice = "Authorization: alice"
	bob   = "Cookie: user=bob"
)

// mine answers with the caller's credential.
var mine = echo("Authorization", "Cookie")

func TestVariantIsReadOnlyWithItsHeaders(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in, origin := start(t, b, env{"LOG_LEVEL": "debug"}, harness.Respond(200, "secret", anHour, "Cache-Tag: t"))
		wantReply(t, in.Get("/through/api/a", alice), 200, "secret", loaded)
		wantReply(t, in.Get("/through/api/a", alice), 200, "secret", hit)
		origin.Serve(harness.Respond(503, ""))
		in.Get("/through/api/fails", alice).Want(503)

		shown := regexp.MustCompile(`secret|c2VjcmV0|alice|\x00|\\u0000|[0-9a-f]{32}`)
		for _, reply := range []harness.Reply{
			in.Get("/keys/api/a?load=never", alice).Want(404),
			in.Get("/through/api/a").Want(503),
			in.Post("/batch/get?load=never", `{"keys":["api/a"]}`, alice).Want(200),
			in.Get("/keys").Want(200), in.Get("/keys?tag=t").Want(200), in.Get("/keys?prefix=api/a&stale=true").Want(200),
			in.Get("/dump"), in.Get("/stats/keys"), in.Get("/stats/prefixes"), in.Get("/stats"),
		} {
			if found := shown.FindString(reply.Body); found != "" {
				t.Errorf("%v shows %q", reply, found)
			}
		}
		if found := shown.FindString(in.Log()); found != "" {
			t.Errorf("the log shows %q", found)
		}
	})
}

func TestNoKeyNamesAVariant(t *testing.T) {
	t.Parallel()
	in, _ := start(t, local, nil, mine)
	in.Get("/keys/api/a%00b").WantProblem(400)
	in.Post("/batch/get", `{"keys":["api/a\u0000b"]}`).WantProblem(400)
	in.Post("/batch/put", `{"entries":[{"key":"api/a\u0000b","value":"v"}]}`).WantProblem(400)
	in.Dial().Begin("GET", "/through/api/a\x00b").Reply().Want(400)
}

// removals are the requests that must remove every variant of api/NAME/a, which has the tag NAME.
var removals = []struct{ name, method, target, body string }{
	{"put", "PUT", "/keys/api/put/a", "written"},
	{"delete", "DELETE", "/keys/api/delete/a", ""},
	{"prefix", "DELETE", "/keys?prefix=api/prefix/a", ""},
	{"tag", "DELETE", "/keys?tag=tag", ""},
	{"batch-put", "POST", "/batch/put", `{"entries":[{"key":"api/batch-put/a","value":"written"}]}`},
	{"batch-delete", "POST", "/batch/delete", `{"keys":["api/batch-delete/a"]}`},
	{"write", "PATCH", "/through/api/write/a", ""},
	{"all", "DELETE", "/keys?all=true", ""},
}

// version answers with the text, to be kept for an hour, and tagged with the folder of its path.
func version(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		harness.Respond(200, text, anHour, "Cache-Tag: "+path.Base(path.Dir(r.URL.Path)))(w, r)
	}
}

func TestRemovalReachesEveryVariantAndBeatsItsLoad(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in, origin := start(t, b, writable, nil)
		for _, removal := range removals {
			target := "/through/api/" + removal.name + "/a"
			origin.Serve(version("old"))
			wantReply(t, in.Get(target, alice), 200, "old", loaded)
			origin.Serve(nil)
			waiting := in.Go("GET", target, "", bob)
			call := origin.Next()

			origin.Serve(version("new"))
			if reply := in.Do(removal.method, removal.target, removal.body); reply.Status/100 != 2 {
				t.Error(reply)
			}
			call.Serve(version("old"))
			(<-waiting).Want(200)
			in.Get(target, alice).WantValue("new")
			in.Get(target, bob).WantValue("new")
		}
	})
}

func TestVariantsSurviveWithoutTheirHeaders(t *testing.T) {
	t.Parallel()
	in, origin := start(t, local, env{"COMPRESSION": "false"}, func(w http.ResponseWriter, r *http.Request) {
		harness.Respond(200, strings.ToUpper(r.Header.Get("Authorization")), anHour)(w, r)
	})
	read := func(cacheStatus string) {
		t.Helper()
		wantReply(t, in.Get("/through/api/a", alice), 200, "ALICE", cacheStatus)
		wantReply(t, in.Get("/through/api/a"), 200, "", cacheStatus)
	}
	read(loaded)
	in.Restart()
	read(hit)
	in.Post("/dump", "").Want(200)
	in.Kill()
	in.Start()
	read(hit)
	origin.WantCalls(2)
	if dump := in.ReadFile("cache_dump.json"); strings.Contains(dump, "alice") || !strings.Contains(dump, "ALICE") {
		t.Errorf("want the value and not the credential in %s", dump)
	}
	in.Delete("/keys/api/a").Want(204)
	read(loaded)
}

func TestCrashRevivesNoVariant(t *testing.T) {
	t.Parallel()
	in, origin := start(t, local, writable, nil)
	for _, removal := range removals {
		targets := []string{"/through/api/" + removal.name + "/a"}
		if removal.method == "PATCH" {
			targets = append(targets, targets[0]+"?page=2", "/through/api/write?page=2")
		}
		origin.Serve(version("old"))
		for _, target := range targets {
			in.Get(target, alice).WantValue("old")
		}
		in.Post("/dump", "").Want(200)
		origin.Serve(version("new"))
		in.Do(removal.method, removal.target, removal.body)
		in.Kill()
		in.Start()
		for _, target := range targets {
			in.Get(target, alice).WantValue("new")
		}
	}
}

func TestFleetSharesVariants(t *testing.T) {
	t.Parallel()
	a, _ := start(t, local, harness.Fleet(harness.StartValkey(t, harness.ValkeyServer).URL()), mine)
	b := harness.Start(t, a.Env)
	wantReply(t, a.Get("/through/api/me", alice), 200, "alice", loaded)
	wantReply(t, b.Get("/through/api/me", alice), 200, "alice", hit)
	wantReply(t, b.Get("/through/api/me", bob), 200, "user=bob", loaded)
	a.Delete("/keys/api/me").Want(204)
	for _, caller := range []string{alice, bob} {
		harness.Eventually(t, "the delete to reach the other instance", func() bool { return !isHit(b.Get("/through/api/me", caller)) })
	}
}

func TestLifetimeOfACallersOwnReply(t *testing.T) {
	t.Parallel()
	origin := harness.NewLoader(t, nil)
	url := origin.URL + "/{+key}"
	in := harness.Start(t, env{
		"TTL": "1h", "LOADERS": "plain,ttl,forced", "LOADER_PLAIN_URL": url,
		"LOADER_TTL_URL": url, "LOADER_TTL_TTL": "1h", "LOADER_FORCED_URL": url, "LOADER_FORCED_FORCE_TTL": "true",
	})
	const private, other = "Cache-Control: private, max-age=60", "X-Tenant: 1"
	for _, c := range []struct {
		loader, caller, reply string
		hit                   bool
	}{
		{"plain", alice, private, true},
		{"plain", bob, private, true},
		{"plain", other, private, false},
		{"plain", alice, "Cache-Control: private, no-store, max-age=60", false},
		{"plain", alice, "X-No-Lifetime: 1", false},
		{"plain", bob, "X-No-Lifetime: 1", false},
		{"plain", other, "X-No-Lifetime: 1", true},
		{"ttl", alice, "X-No-Lifetime: 1", true},
		{"forced", alice, "X-No-Lifetime: 1", true},
	} {
		in.Delete("/keys?all=true").Want(200)
		origin.Serve(harness.Respond(200, "v", c.reply))
		in.Get("/through/"+c.loader+"/a", c.caller).WantValue("v")
		if again := in.Get("/through/"+c.loader+"/a", c.caller).WantValue("v"); isHit(again) != c.hit {
			t.Errorf("%+v: %s", c, again.Header["Cache-Status"])
		}
	}

	origin.Serve(harness.Respond(200, "v", `ETag: "1"`))
	in.Get("/through/plain/validated", alice).WantValue("v")
	origin.Serve(harness.Respond(304, ""))
	for range 2 {
		wantReply(t, in.Get("/through/plain/validated", alice), 200, "v", revalidated)
		if header := lastCall(t, origin).Header; header.Get("Authorization") != "alice" || header.Get("If-None-Match") != `"1"` {
			t.Errorf("the origin got %v", header)
		}
	}
}

func TestBackgroundRefreshHasItsReadersHeaders(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in, origin := start(t, b, nil, harness.Respond(200, "old", "Cache-Control: max-age=0, stale-while-revalidate=600"))
		conn := in.Dial()
		conn.Begin("GET", "/through/api/me", alice).Reply().WantValue("old")
		origin.Serve(mine)
		// The second request takes the first one's place in the connection's buffers.
		conn.Begin("GET", "/through/api/me", alice).Begin("GET", "/through/api/me", "Authorization: carol")
		conn.Reply().WantValue("old")
		conn.Reply().WantValue("carol")
		harness.Eventually(t, "the refresh", func() bool { return in.Get("/through/api/me", alice).Body != "old" })
		wantReply(t, in.Get("/through/api/me", alice), 200, "alice", hit)
	})
}

func TestCallerWhomTheOriginDeniesLosesItsStaleValue(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in, origin := start(t, b, nil, nil)
		for _, status := range []int{401, 403} {
			for _, window := range []string{"stale-if-error", "stale-while-revalidate"} {
				target := fmt.Sprint("/through/api/", window, status)
				origin.Serve(harness.Respond(200, "secret", "Cache-Control: max-age=0, "+window+"=600"))
				in.Get(target, alice).WantValue("secret")
				origin.Serve(harness.Respond(status, "denied"))
				harness.Eventually(t, "the denial", func() bool { return in.Get(target, alice).Status == status })
				origin.Serve(harness.Respond(503, "down"))
				wantReply(t, in.Get(target, alice), 503, "down", "fwd=uri-miss")
			}
		}
	})
}
