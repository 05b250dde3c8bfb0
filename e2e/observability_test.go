package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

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
		harness.Respond(200, "private-body", "Cache-Tag: "+strings.Repeat("private-tag", 30)),
	} {
		loader.Serve(failure)
		in.Get("/keys/private-key?load=always").Want(502)
	}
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

func TestSpecAndStatusPageAreServed(t *testing.T) {
	t.Parallel()
	spec, err := os.ReadFile(filepath.Join(harness.Root(), "openapi.yaml"))
	harness.Check(t, err)
	in := harness.Start(t, nil)
	in.Get("/openapi.yaml").WantValue(string(spec))
	harness.WantText(t, in.Get("/").Want(200).Body, "nexcached")
}
