package through

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
)

// A shop is a stateful API. Each reply depends on who asks, and none has a Vary to say so.
// It has a collection for each of the policies, with the items 0 to 2.
type shop struct {
	mu       sync.Mutex
	items    map[string]string
	versions map[string]int // of items and collections
}

var policies = map[string]string{
	"public": "max-age=3600", "private": "private, max-age=3600", "checked": "no-cache", "unstored": "no-store", "large": "max-age=3600", "unsaid": "",
}

const shopMaxValue = 64 << 10

var callers = [][]string{
	nil, {alice}, {"Authorization: carol"}, {bob}, {alice, bob}, {alice, "Accept: text/csv"}, {"X-Tenant: 1"}, {"X-Tenant: 2"}, {"Accept-Language: de"},
}

// signature names a caller.
func signature(header http.Header) string {
	return fmt.Sprint(header["Authorization"], header["Cookie"], header["Accept"], header["X-Tenant"], header["Accept-Language"])
}

func newShop() *shop { return &shop{items: map[string]string{}, versions: map[string]int{}} }

func (s *shop) serve(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // a short body shows in the reply
	path := strings.TrimPrefix(r.URL.Path, "/base/")
	collection, _, isItem := strings.Cut(path, "/")
	w.Header().Set("X-Caller", signature(r.Header))
	w.Header().Set("Content-Type", "text/plain")
	if policy := policies[collection]; policy != "" {
		w.Header().Set("Cache-Control", policy)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	item, exists := s.items[path]
	version := s.versions[path]
	switch {
	case path == "search":
		fmt.Fprint(w, r.Method, signature(r.Header), r.URL.RawQuery, string(body))
	case r.Method != "GET" && r.Method != "HEAD":
		s.write(w, r, collection, path, string(body))
	case isItem && !exists:
		harness.Respond(404, "nothing for "+signature(r.Header))(w, r)
	default:
		text := fmt.Sprint(version, " ", item, r.URL.RawQuery, signature(r.Header))
		if collection == "large" {
			text = strings.Repeat(text, shopMaxValue/len(text)+1)
		}
		w.Header().Set("ETag", etagOf(version))
		w.Header().Set("Link", "<http://"+r.Host+"/base/"+collection+`?page=2>; rel="next"`)
		http.ServeContent(w, r, "", dateOf(version), strings.NewReader(text))
	}
}

func (s *shop) write(w http.ResponseWriter, r *http.Request, collection, path, body string) {
	if etag := r.Header.Get("If-Match"); etag != "" && etag != etagOf(s.versions[path]) {
		harness.Respond(412, "changed")(w, r)
		return
	}
	status := 200
	if path == collection {
		path, status = collection+"/"+strconv.Itoa(s.versions[collection]%3), 201
		w.Header().Set("Location", "http://"+r.Host+"/base/"+path)
	}
	s.items[path] = body
	if r.Method == "DELETE" {
		delete(s.items, path)
	}
	s.versions[path]++
	s.versions[collection]++
	harness.Respond(status, strconv.Itoa(s.versions[path]), "ETag: "+etagOf(s.versions[path]), "Set-Cookie: wrote="+body)(w, r)
}

func etagOf(version int) string    { return `"` + strconv.Itoa(version) + `"` }
func dateOf(version int) time.Time { return time.Unix(1e9+int64(version), 0).UTC() }

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

type request struct {
	method, path, body string
	caller, conditions []string
}

func (r request) isWrite() bool {
	return r.method != "GET" && r.method != "HEAD" && !strings.HasPrefix(r.path, "search")
}

func randomRequest(random *rand.Rand, collection string) request {
	r := request{method: "GET", path: collection + pick(random, "", "/0", "/1", "/2"), caller: pick(random, callers...)}
	version := random.IntN(4)
	etag, date := etagOf(version), dateOf(version).Format(http.TimeFormat)
	switch n := random.IntN(40); {
	case n < 2:
		r.method, r.body = pick(random, "PUT", "PUT", "PATCH", "POST", "DELETE"), strconv.Itoa(random.Int())
		r.conditions = pick(random, nil, nil, []string{"If-Match: " + etag})
		return r
	case n < 5:
		r.method, r.path, r.body = pick(random, "POST", "POST", "GET"), pick(random, "search", "search?q"), ""
		if r.method == "POST" {
			r.body = pick(random, "", "a", "b")
		}
		return r
	case n < 8:
		r.method = "HEAD"
	case n < 18:
		r.conditions = []string{"Range: bytes=" + pick(random, "0-0", "3-9", "5-", "-4", "2-999999", "999999-")}
		r.conditions = append(r.conditions, pick(random, nil, nil, []string{"If-Range: " + etag}, []string{"If-Range: " + date})...)
	}
	r.path += pick(random, "", "", "", "?page=2")
	r.conditions = append(r.conditions, pick(random, nil, nil, nil,
		[]string{"If-None-Match: " + etag}, []string{"If-None-Match: W/" + etag}, []string{"If-Modified-Since: " + date})...)
	return r
}

// outcome sends a request to an API at a base path, and describes what a caller would act on.
func (r request) outcome(t *testing.T, c *harness.Client, base string) (text string, header http.Header) {
	got, err := send(t.Context(), c, r.method, base+r.path, r.body, slices.Concat(r.caller, r.conditions)...)
	harness.Check(t, err)
	names := []string{"X-Caller", "ETag", "Last-Modified", "Cache-Control", "Content-Type", "Content-Range", "Link", "Location", "Set-Cookie"}
	switch {
	case got.status == 304:
		names = []string{"ETag", "Cache-Control"}
	case got.status == 416: // each server words this error itself
		names, got.body = []string{"Content-Range"}, ""
	case got.status == 404 || strings.HasPrefix(r.path, "search"): // the cache may add an ETag
		names = []string{"X-Caller", "Content-Type"}
	}
	text = strconv.Itoa(got.status)
	for _, name := range names {
		text += fmt.Sprintf("\n%s: %q", name, got.header.Values(name))
	}
	return strings.ReplaceAll(text, c.URL+base, "") + "\n" + got.body, got.header
}

var shopSettings = env{"LOADER_WRITES": "true", "LOADER_CACHE_POST": "search", "MAX_VALUE": strconv.Itoa(shopMaxValue)}

// TestRandomRequestsGiveWhatTheOriginGives sends each request to one shop directly, and to its twin through the cache.
// In a fleet the first instance takes the writes, and the second may lag behind it for a moment.
func TestRandomRequestsGiveWhatTheOriginGives(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		direct := harness.NewClient(t, strings.TrimPrefix(harness.NewLoader(t, newShop().serve).URL, "http://"), nil)
		instances := startShop(t, b)
		random := rand.New(rand.NewPCG(5, 6))
		hits, statuses := 0, map[string]bool{}
		for _, collection := range []string{"public", "private", "checked", "unstored", "large", "unsaid"} {
			for range 250 {
				r, in := randomRequest(random, collection), pick(random, instances...)
				if r.isWrite() {
					in = instances[0]
				}
				want, wantHeader := r.outcome(t, direct, "/base/")
				statuses[want[:3]] = true
				harness.Eventually(t, fmt.Sprintf("%+v to give %.500s", r, want), func() bool {
					got, header := r.outcome(t, in.Client, "/through/api/")
					if caller := header.Get("X-Caller"); caller != "" && caller != wantHeader.Get("X-Caller") || got != want && in == instances[0] {
						t.Fatalf("%+v gave, with %q:\n%.500s\nwant:\n%.500s", r, header["Cache-Status"], got, want)
					}
					if strings.Contains(header.Get("Cache-Status"), hit) {
						hits++
					}
					return got == want
				})
			}
		}
		if hits < 150 || len(statuses) != 7 {
			t.Errorf("%d hits and the statuses %v; the test needs many hits, and 200, 201, 206, 304, 404, 412 and 416", hits, statuses)
		}
	})
}

// startShop starts one instance, or two of a fleet.
func startShop(t *testing.T, b backend) []*harness.Instance {
	in, _ := start(t, b, shopSettings, newShop().serve)
	if in.Env["VALKEY_URL"] == "" {
		return []*harness.Instance{in}
	}
	return []*harness.Instance{in, harness.Start(t, in.Env)}
}

func TestSimultaneousCallersGetTheirOwnRepliesAndChanges(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		instances := startShop(t, b)
		collections := []string{"public", "private", "checked", "unstored", "large"}
		var acknowledged [2][5]atomic.Int64 // the writes to each collection, by instance
		var group sync.WaitGroup
		for n := range 2 * len(callers) {
			group.Go(func() {
				random, caller, at := rand.New(rand.NewPCG(7, uint64(n))), callers[n/2], n/2%len(instances)
				header := headerOf(caller)
				for range 50 {
					c := random.IntN(len(collections))
					target := "/through/api/" + collections[c]
					if random.IntN(10) == 0 {
						instances[at].Put(target+"/0", "v", caller...).Want(200).WantHeader("X-Caller", signature(header))
						acknowledged[at][c].Add(1)
						continue
					}
					least := acknowledged[at][c].Load()
					reply := instances[at].Get(target, caller...).Want(200).WantHeader("X-Caller", signature(header))
					var version int64
					if _, err := fmt.Sscan(reply.Body, &version); err != nil || version < least || !strings.HasSuffix(reply.Body, signature(header)) {
						t.Errorf("%q got %v after %d writes", caller, reply, least)
					}
				}
			})
		}
		group.Wait()
	})
}
