package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
)

// exercise sends traffic, good and bad, whose keys, tags, values and credentials all hold the word "private".
func exercise(t *testing.T, level string) *harness.Instance {
	t.Helper()
	loader := harness.NewLoader(t, nil)
	in := harness.Start(t, env{
		"LOG_LEVEL": level, "TOKEN": "private-token", "LOADER_AUTHORIZATION": "Bearer private-authorization", "CAPACITY": "1",
		"LOADER_URL": loader.URL + "/{key}?api_key=private-api-key",
	})
	in.Put("/keys/private-key", "private-value", "Cache-Tag: private-tag").Want(201)
	in.Get("/keys/private-key").Want(200)
	in.Get("/keys/private-key?bad=1").Want(400)
	in.Post("/incr/private-key", "").Want(409)
	for _, failure := range []http.HandlerFunc{
		garble,
		hangUp,
		harness.Respond(500, "private-body"),
		harness.Respond(302, "", "Location: http://"+refusingAddr(t)+"/private-key"),
	} {
		loader.Serve(failure)
		in.Get("/keys/private-key?load=always").Want(502)
	}
	loader.Serve(harness.Respond(200, "private-body", "Cache-Tag: "+strings.Repeat("private-tag", 30)))
	in.Get("/keys/private-key?load=always").Want(200)
	in.Put("/keys/private-prefix/k", "private-value").Want(201)
	in.Post("/batch/put", entriesBody(`{"key":"private-key"}`)).Want(400)
	in.Delete("/keys?prefix=private-key").Want(200)
	harness.NewClient(t, in.Started.Addrs[0], nil).Get("/keys/private-key", "Authorization: Bearer private-token2").Want(401)
	in.Dial().Begin("GET", "/keys/private-key", "Authorization: Bearer private-token", "broken").Reply().Want(400)
	in.Put("/keys/private-key", "private-value", "Cache-Tag: private-tag").Want(201)
	return in
}

// garble answers with something that is not HTTP, which a parser's error may quote.
func garble(w http.ResponseWriter, r *http.Request) {
	if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
		_, _ = io.WriteString(conn, "private-body "+r.RequestURI+"\r\n\r\n")
		_ = conn.Close()
	}
}

func TestLogsAndMetricsHoldNoKey(t *testing.T) {
	t.Parallel()
	in := exercise(t, "info")
	wantNoText(t, in.Get("/metrics").Want(200).Body+in.Get("/stats").Want(200).Body, "private-")
	in.Stop()
	wantNoText(t, in.Log(), "private-")
	for line := range strings.Lines(in.Log()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("a log line is not JSON: %s", line)
		}
	}
}

func TestDebugLogsEachRequestButNoSecret(t *testing.T) {
	t.Parallel()
	in := exercise(t, "debug")
	for range 3 {
		in.Get("/keys/counted?load=never").Want(404)
	}
	in.Stop()
	want(t, "lines for three requests", strings.Count(in.Log(), "counted"), 3)
	wantNoText(t, in.Log(), "private-token", "private-authorization", "private-api-key", "private-value", "private-body")
}

func TestDebugLinesCarryCacheStatus(t *testing.T) {
	t.Parallel()
	in := harness.Start(t, env{"LOG_LEVEL": "debug"})
	status := in.Get("/keys/k").Want(404).Header.Get("Cache-Status")
	want(t, "Cache-Status", status, "nexcached; detail=absent")
	in.AwaitLog(status)
}

func TestPurgesAreLoggedWithTheirCount(t *testing.T) {
	t.Parallel()
	in := harness.Start(t, nil)
	putAll(in, "private-a/1", "private-a/2", "private-a/3", "b", "c")
	in.Delete("/keys?prefix=private-a/").Want(200)
	in.Delete("/keys?all=true").Want(200)
	in.Stop()
	harness.WantText(t, in.Log(), `"deleted":3`, `"deleted":2`)
	wantNoText(t, in.Log(), "private-")
}

func TestLogFormatAndLevel(t *testing.T) {
	t.Parallel()
	console := harness.New(t, env{"LOG_FORMAT": "console"})
	console.Launch()
	console.AwaitLog("listening")
	wantNoText(t, console.Log(), `"message"`)

	quiet := harness.New(t, env{"LOG_LEVEL": "error", "UNKNOWN": "1"})
	quiet.Env["ADDR"] = "unix:" + quiet.Path("cache.sock")
	quiet.Launch()
	client := harness.NewClient(t, quiet.Env["ADDR"], nil)
	harness.Eventually(t, "a reply", func() bool {
		_, err := client.Try("GET", "/readyz", nil)
		return err == nil
	})
	quiet.Stop()
	want(t, "the log at the error level", quiet.Log(), "")
}

func TestStatsAndMetricsCountWhatHappened(t *testing.T) {
	t.Parallel()
	good, bad := harness.NewLoader(t, echoPath), harness.NewLoader(t, harness.Respond(500, ""))
	in := harness.Start(t, env{"CAPACITY": "2", "LOADER_URL": "good/=" + good.URL + " bad/=" + bad.URL})
	want(t, "hit ratio with no reads", in.Stats().HitRatio, 0)
	putAll(in, "a", "b")
	for _, key := range []string{"b", "absent", "good/k", "bad/k"} {
		in.Get("/keys/" + key)
	}

	stats := in.Stats()
	want(t, "version", stats.Version, harness.Version)
	want(t, "hit ratio", stats.HitRatio, 0.25)
	metrics := in.Get("/metrics").Want(200).Body
	for _, c := range []struct {
		metric       string
		stat, wanted int
	}{
		{"entries", stats.Entries, 2},
		{"hits_total", stats.Hits, 1},
		{"misses_total", stats.Misses, 3},
		{"evictions_total", stats.Evictions, 1},
		{"expirations_total", stats.Expirations, 0},
		{"loads_total", stats.Loads, 2},
		{"load_errors_total", stats.LoadErrors, 1},
	} {
		want(t, c.metric+" in /stats", c.stat, c.wanted)
		harness.WantText(t, metrics, "# HELP nexcached_"+c.metric+" ", fmt.Sprintf("\nnexcached_%s %d\n", c.metric, c.wanted))
	}
}

func TestLoadsAreCountedByLoaderAndOutcome(t *testing.T) {
	t.Parallel()
	shop, other := harness.NewLoader(t, echoPath), harness.NewLoader(t, harness.Respond(200, "v", "Set-Cookie: a=b"))
	in := harness.Start(t, env{
		"LOADERS": "shop", "LOADER_SHOP_URL": shop.URL, "LOADER_SHOP_PREFIX": "private-shop/",
		"LOADER_URL": "private-other/=" + other.URL,
	})
	in.Get("/keys/private-shop/1").Want(200)
	in.Get("/keys/private-other/1").Want(200)
	shop.Serve(harness.Respond(500, ""))
	before := time.Now().Truncate(time.Second)
	in.Get("/keys/private-shop/2").Want(502)
	in.Get("/keys/k?bad=1").Want(400)

	type loader struct {
		Name        string         `json:"name"`
		Prefix      string         `json:"prefix"`
		Outcomes    map[string]int `json:"outcomes"`
		LastError   string         `json:"last_error"`
		LastErrorAt time.Time      `json:"last_error_at"`
	}
	byName := map[string]loader{}
	for _, l := range harness.Decode[struct {
		Loaders []loader `json:"loaders"`
	}](in.Get("/stats")).Loaders {
		byName[l.Name] = l
	}
	want(t, "the unnamed loader", byName["default"], loader{Name: "default", Prefix: "private-other/", Outcomes: map[string]int{"set-cookie": 1}})
	want(t, "shop's outcomes", byName["shop"].Outcomes, map[string]int{"stored": 1, "failed": 1})
	harness.WantText(t, byName["shop"].LastError, "answered 500")
	if at := byName["shop"].LastErrorAt; at.Before(before) || at.After(time.Now()) {
		t.Errorf("the last error was at %v, want a time since %v", at, before)
	}

	metrics := in.Get("/metrics").Want(200).Body
	harness.WantText(t, metrics,
		`nexcached_loader_calls_total{loader="shop",outcome="stored"} 1`,
		`nexcached_loader_calls_total{loader="default",outcome="set-cookie"} 1`,
		`nexcached_loader_failures_total{loader="shop"} 1`,
		`nexcached_error_replies_total{status="400"} 1`,
		`nexcached_error_replies_total{status="502"} 1`)
	wantNoText(t, metrics, "private-")
}

func TestEachLoaderShowsWhatItWasSpared(t *testing.T) {
	t.Parallel()
	slow := harness.NewLoader(t, func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(30 * time.Millisecond)
		echoPath(w, r)
	})
	in := harness.Start(t, env{"LOADERS": "shop,idle", "LOADER_SHOP_URL": slow.URL, "LOADER_IDLE_URL": slow.URL})
	for range 11 {
		in.Get("/keys/shop/1").Want(200)
	}
	in.Get("/keys/shop/2?load=never").Want(404)
	in.Get("/keys/other").Want(404)

	type loader struct {
		Name          string  `json:"name"`
		Hits          int     `json:"hits"`
		Misses        int     `json:"misses"`
		SparedCalls   int     `json:"spared_calls"`
		SparedSeconds float64 `json:"spared_seconds"`
		LoadSeconds   float64 `json:"load_seconds"`
	}
	for _, l := range harness.Decode[struct {
		Loaders []loader `json:"loaders"`
	}](in.Get("/stats")).Loaders {
		if l.Name == "idle" {
			want(t, "the idle loader", l, loader{Name: "idle"})
			continue
		}
		want(t, "shop's hits, misses and spared calls", []int{l.Hits, l.Misses, l.SparedCalls}, []int{10, 2, 10})
		if l.LoadSeconds < 0.03 || math.Abs(l.SparedSeconds-10*l.LoadSeconds) > 1e-6 {
			t.Errorf("ten hits were spared %v s, and the call took %v s", l.SparedSeconds, l.LoadSeconds)
		}
	}
	harness.WantText(t, in.Get("/metrics").Want(200).Body,
		`nexcached_loader_hits_total{loader="shop"} 10`,
		`nexcached_loader_misses_total{loader="shop"} 2`,
		`nexcached_loader_spared_calls_total{loader="shop"} 10`,
		`nexcached_loader_duration_seconds_bucket{loader="shop",le="0.025"} 0`,
		`nexcached_loader_duration_seconds_count{loader="shop"} 1`,
		`nexcached_loader_duration_seconds_count{loader="idle"} 0`,
		"nexcached_load_duration_seconds_count 1", "nexcached_misses_total 3")
}

func TestAPeekIsNoRead(t *testing.T) {
	t.Parallel()
	in := harness.Start(t, env{"CAPACITY": "2"})
	in.Put("/keys/old", "v").Want(201)
	putAll(in, "new")
	in.Get("/stats/value?key=old").WantValue("v")
	in.Get("/stats/value?key=absent").Want(404)
	in.Get("/stats/value?key=a%00b").Want(400)
	putAll(in, "newest")
	wantKeys(t, in, "", "new", "newest")
	want(t, "reads", in.Stats().Hits+in.Stats().Misses, 0)
}

type prefixFigures struct {
	Prefix    string `json:"prefix"`
	Entries   int    `json:"entries"`
	Bytes     int    `json:"bytes"`
	Hits      int    `json:"hits"`
	Misses    int    `json:"misses"`
	Evictions int    `json:"evictions"`
}

func prefixStats(in *harness.Instance) []prefixFigures {
	return harness.Decode[struct {
		Prefixes []prefixFigures `json:"prefixes"`
	}](in.Get("/stats/prefixes").Want(200)).Prefixes
}

func TestFiguresByPrefixFollowEveryChange(t *testing.T) {
	t.Parallel()
	in := harness.Start(t, env{"CAPACITY": "5"})
	putAll(in, "a:1", "a:2", "a:3", "plain")
	in.Put("/keys/b/1", "replaced").Want(201)
	in.Put("/keys/b/1", strings.Repeat("v", 10_000)).Want(204)
	in.Put("/keys/b/2", "v").Want(201) // evicts a:1
	in.Delete("/keys/a:2")
	in.Get("/keys/a:1").Want(404)
	in.Post("/batch/get", `{"keys":["b/1","b/2","b/3"]}`).Want(200)

	rows := prefixStats(in)
	if len(rows) == 0 || rows[0].Bytes < 10_000 || rows[0].Bytes > 11_000 {
		t.Fatalf("want about 10,000 bytes in the first of %+v", rows)
	}
	for i := range rows {
		rows[i].Bytes = 0
	}
	want(t, "prefixes", rows, []prefixFigures{
		{Prefix: "b/", Entries: 2, Hits: 2, Misses: 1}, {Prefix: "a:", Entries: 1, Misses: 1, Evictions: 1}, {Entries: 1},
	})

	in.Restart()
	want(t, "entries of b/ after a restart", prefixStats(in)[0].Entries, 2)
	in.Delete("/keys?all=true").Want(200)
	for _, row := range prefixStats(in) {
		want(t, "what "+row.Prefix+" holds after a purge", row.Entries+row.Bytes, 0)
	}
}

func TestHottestKeysAreListed(t *testing.T) {
	t.Parallel()
	in := harness.Start(t, nil)
	in.Put("/keys/hot", "12345").Want(201)
	for i, key := range numbered("cold/%d", 300) {
		in.Get("/keys/" + key).Want(404)
		if i%3 == 0 {
			in.Get("/keys/hot").Want(200)
		}
	}
	type hotKey struct {
		Key  string `json:"key"`
		Hits int    `json:"hits"`
		Size int    `json:"size"`
	}
	keys := harness.Decode[struct {
		Keys []hotKey `json:"keys"`
	}](in.Get("/stats/keys").Want(200)).Keys
	want(t, "the hottest key", keys[0], hotKey{"hot", 100, 5})
}

func TestKeysAndPrefixesNeedTheToken(t *testing.T) {
	t.Parallel()
	in := harness.Start(t, env{"TOKEN": "a-token-for-tests", "ADMIN_ADDR": "127.0.0.1:0"})
	for _, path := range []string{"/stats/prefixes", "/stats/keys"} {
		in.Get(path).Want(200)
		harness.NewClient(t, in.Started.Addrs[0], nil).Get(path).Want(401)
		harness.NewClient(t, in.Started.AdminAddr, nil).Get(path).Want(404)
	}
}

func TestSpecAndStatusPageAreServed(t *testing.T) {
	t.Parallel()
	spec, err := os.ReadFile(filepath.Join(harness.Root(), "openapi.yaml"))
	harness.Check(t, err)
	in := harness.Start(t, nil)
	in.Get("/openapi.yaml").WantValue(string(spec))
	harness.WantText(t, in.Get("/").Want(200).Body, "nexcached")
}
