// Package through reads APIs through the cache, and holds it to the promises of docs/loader.md.
package through

import (
	"maps"
	"net/http"
	"strings"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

type (
	env     = harness.Env
	backend = harness.Backend
)

var local = harness.Local

const (
	anHour = "Cache-Control: max-age=3600"

	// Parts of a Cache-Status.
	hit         = "nexcached; hit"
	loaded      = "fwd=uri-miss; fwd-status=200; stored"
	revalidated = "fwd=stale; fwd-status=304"
)

var large = strings.Repeat("0123456789", 50_000)

func TestMain(m *testing.M) { harness.Main(m) }

// start starts an instance that loads the keys under api/ from /base/ on a new origin,
// which holds its calls if the handler is nil.
func start(t *testing.T, b backend, settings env, handler http.HandlerFunc) (*harness.Instance, *harness.Loader) {
	t.Helper()
	origin := harness.NewLoader(t, handler)
	all := env{"LOADER_URL": "api/=" + origin.URL + "/base/{+key}", "LOADER_TIMEOUT": "40s"}
	maps.Copy(all, settings)
	return b.Start(t, all), origin
}

// wantReply expects a status and a body, and a Cache-Status that holds the text.
func wantReply(t *testing.T, reply harness.Reply, status int, body, cacheStatus string) harness.Reply {
	t.Helper()
	if got := strings.Join(reply.Header["Cache-Status"], ", "); reply.Status != status || reply.Body != body || !strings.Contains(got, cacheStatus) {
		t.Errorf("%v with %q, want %d %.100q with %q", reply, got, status, body, cacheStatus)
	}
	return reply
}

func isHit(reply harness.Reply) bool {
	return strings.Contains(strings.Join(reply.Header["Cache-Status"], ", "), hit)
}

func lastCall(t *testing.T, origin *harness.Loader) *harness.Call {
	t.Helper()
	calls := origin.Calls()
	if len(calls) == 0 {
		t.Fatal("the origin was not called")
	}
	return calls[len(calls)-1]
}

func echoTarget(w http.ResponseWriter, r *http.Request) { harness.Respond(200, r.RequestURI)(w, r) }
