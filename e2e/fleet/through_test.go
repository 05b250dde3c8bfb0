package fleet

import (
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
)

const (
	alice, bob = "Authorization: Bearer alice", "Authorization: Bearer bob"
	lasting    = "Cache-Control: max-age=600"
)

// startAPI returns the settings for an origin that counts its writes, and tells each caller that count.
func startAPI(t *testing.T) (harness.Env, *harness.Loader) {
	var writes atomic.Int64
	loader := harness.NewLoader(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			writes.Add(1)
		}
		caller := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		harness.Respond(http.StatusOK, caller+strconv.FormatInt(writes.Load(), 10), lasting)(w, r)
	})
	return harness.Env{"LOADER_URL": "api/=" + loader.URL + "/{+key}", "LOADER_WRITES": "true"}, loader
}

// wantIssues reads an issue and a page of its list as two callers, and expects a count of writes.
func wantIssues(writes string, instances ...instance) {
	for _, in := range instances {
		for _, target := range []string{"/through/api/issues/7", "/through/api/issues?page=2"} {
			in.Get(target, alice).WantValue("alice" + writes)
			in.Get(target, bob).WantValue("bob" + writes)
		}
	}
}

func TestVariantsAreSharedAndAWriteEndsThemEverywhere(t *testing.T) {
	for name, start := range map[string]func(*testing.T) string{
		"one primary": func(t *testing.T) string { return harness.StartValkey(t, harness.ValkeyServer).URL() },
		"a Cluster": func(t *testing.T) string {
			harness.Slow(t)
			return startCluster(t, harness.ValkeyServer).url()
		},
	} {
		t.Run(name, func(t *testing.T) {
			url := start(t)
			env, loader := startAPI(t)
			a, b := join(t, url, env), join(t, url, env)
			wantIssues("0", a, b)
			loader.WantCalls(4)
			for _, target := range []string{"/dump", "/keys?stale=true", "/keys?variants=true&limit=1"} {
				if body := b.Get(target).Want(http.StatusOK).Body; strings.Contains(body, "alice") || strings.Contains(body, `\u0000`) {
					t.Errorf("%s gives a variant away: %s", target, body)
				}
			}

			a.Post("/through/api/issues/7", "", alice).WantValue("alice1")
			wantIssues("1", a)
			time.Sleep(maxLag + maxLag/4) // so that what is loaded now lasts
			wantIssues("1", b)

			calls := len(loader.Calls())
			b.Delete("/keys/api/issues/7")
			wantIssues("1", b)
			loader.WantCalls(calls + 2)
		})
	}
}

func TestWriteIsPassedOnInAnOutage(t *testing.T) {
	v := harness.StartValkey(t, harness.ValkeyServer)
	p := startProxy(t, v)
	env, _ := startAPI(t)
	cutOff, other := join(t, p.url, env), join(t, v.URL(), env)
	wantIssues("0", cutOff, other)

	p.dropping.Store(true)
	cutOff.Post("/through/api/issues/7", "", alice).WantValue("alice1") // before the outage is noticed
	wantIssues("1", cutOff)
	cutOff.Post("/through/api/issues/7", "", alice).WantValue("alice2")
	wantIssues("2", cutOff)

	p.dropping.Store(false)
	awaitReach(t, true, cutOff)
	time.Sleep(maxLag + maxLag/4)
	wantIssues("2", other, cutOff)
}
