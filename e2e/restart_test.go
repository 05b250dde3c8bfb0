package e2e

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
)

func TestRestartKeepsStaleWindowsAndForgets404s(t *testing.T) {
	t.Parallel()
	loader := harness.NewLoader(t, harness.Respond(404, "", longLived))
	in := harness.Start(t, env{"LOADER_URL": loader.URL, "TTL": "2s"})
	in.Get("/keys/absent").Want(404)
	loader.Serve(harness.Respond(200, "old", "Cache-Control: stale-if-error=3600"))
	in.Get("/keys/k").WantValue("old")
	expired := time.After(2 * time.Second)
	in.Restart()
	<-expired
	loader.Serve(harness.Respond(500, ""))
	wantStale(t, in.Get("/keys/k"))
	in.Get("/keys/absent").Want(502)
}

func TestADumpKeepsWhatTheOriginSent(t *testing.T) {
	t.Parallel()
	loader := harness.NewLoader(t, harness.Respond(203, "rows", longLived, `ETag: "v1"`, `Link: </a?page=2>; rel="next"`, "X-Name: caf\xe9", "Age: 100"))
	settings := env{"LOADER_URL": loader.URL + "/{+key}"}
	restarted, copied := harness.Start(t, settings), harness.Start(t, settings)
	restarted.Get("/through/a?page=1").Want(203)
	restarted.Restart()
	wantCounts(t, copied.Put("/dump", restarted.Get("/dump").Body), counts{"stored": 1, "skipped": 0})
	for _, in := range []*harness.Instance{restarted, copied} {
		reply := in.Get("/through/a?page=1").Want(203).WantHeader("Link", "<"+in.URL+`/through/a?page=2>; rel="next"`).WantHeader("X-Name", "caf\xe9")
		if age, _ := strconv.Atoi(reply.Header.Get("Age")); reply.Body != "rows" || age < 100 {
			t.Errorf("got %v", reply)
		}
		harness.WantText(t, in.Get("/dump").Body, `"origin_etag":"\"v1\""`)
		wantNoText(t, in.Post("/batch/get", `{"keys":["a?page=1"]}`).Want(200).Body, "origin_")
	}
	loader.WantCalls(1)
}

func TestDumpFileIsOneDocumentWithAnEntryALine(t *testing.T) {
	t.Parallel()
	in := harness.Start(t, env{"DUMP_PATH": "state.json"})
	want(t, "dump path in the start-up line", in.Started.Dump, in.Path("state.json"))
	in.Put("/keys/logo?ttl=never", "\x89PNG", "Content-Type: image/png").Want(201)
	in.Put("/keys/user/1?ttl=1h", `{"name":"Ada"}`, "Content-Type: application/json", "Cache-Tag: users").Want(201)
	wantCounts(t, in.Post("/dump", ""), counts{"entries": 2})

	for _, text := range []string{in.ReadFile("state.json"), in.Get("/dump").Want(200).Body} {
		lines := strings.Split(strings.TrimSpace(text), "\n")
		var dump entries
		harness.Check(t, json.Unmarshal([]byte(text), &dump))
		if len(lines) != 4 || len(dump.Entries) != 2 {
			t.Fatalf("want a head, two entries and a tail, got:\n%s", text)
		}
		want(t, "first line", lines[0], `{"format":"nexcached","version":1,"entries":[`)
		expiry := dump.Entries[0].ExpiresAt
		want(t, "time left", time.Until(expiry).Round(5*time.Minute), time.Hour)
		want(t, "entries", dump.Entries, []entry{
			{Key: "user/1", Value: `{"name":"Ada"}`, ContentType: "application/json", ExpiresAt: expiry, Tags: []string{"users"}},
			{Key: "logo", ValueBase64: []byte("\x89PNG"), ContentType: "image/png", TTL: "never"},
		})
	}
}

func TestOneInstanceWarmsAnother(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		from, to := b.Start(t, nil), b.Start(t, nil)
		putAll(from, "both")
		etag := from.Put("/keys/new?ttl=1h", everyByte(), "Cache-Tag: t").Header.Get("ETag")
		to.Put("/keys/both", "its own").Want(201)

		wantCounts(t, to.Put("/dump", from.Get("/dump").Want(200).Body), counts{"stored": 1, "skipped": 1})
		to.Get("/keys/both").WantValue("its own")
		to.Get("/keys/new").WantValue(everyByte()).WantHeader("ETag", etag).WantHeader("Cache-Tag", "t")
		wantLifetime(t, to, "new", time.Hour)

		to.Put("/dump", `{"format":"nexcached","version":1,"entries":[{"key":"whole","value":"v"},{"key":"cut`).WantProblem(400)
		wantKeys(t, to, "", "both", "new", "whole")
	})
}

func TestNexCacheFileIsRead(t *testing.T) {
	t.Parallel()
	expiry := time.Now().Add(time.Hour).In(time.FixedZone("", -3*3600)).Format(time.RFC3339Nano)
	file := strings.ReplaceAll(`[
		{"Key":"user","Value":{"id":12345678901234567890,"name":"Ada"},"ExpiresAt":"LATER"},
		{"Key":"expired","Value":1,"ExpiresAt":"2020-01-01T00:00:00Z"},
		{"Key":"text","Value":"hello","ExpiresAt":"LATER"},
		{"Key":"nothing","Value":null,"ExpiresAt":"LATER"}]`, "LATER", expiry)

	atStart, overHTTP := harness.New(t, nil), harness.Start(t, nil)
	atStart.WriteFile(dumpFile, file)
	atStart.Start()
	wantCounts(t, overHTTP.Put("/dump", file), counts{"stored": 3, "skipped": 1})
	for _, in := range []*harness.Instance{atStart, overHTTP} {
		want(t, "order", harness.Decode[entries](in.Get("/dump")).keys(), []string{"user", "text", "nothing"})
		for key, value := range map[string]string{"user": `{"id":12345678901234567890,"name":"Ada"}`, "text": `"hello"`, "nothing": "null"} {
			in.Get("/keys/"+key).WantValue(value).WantHeader("Content-Type", "application/json")
			wantLifetime(t, in, key, time.Hour)
		}
	}

	empty := harness.New(t, nil)
	empty.WriteFile(dumpFile, "null\n")
	empty.Start()
	wantNoText(t, empty.Log(), `"warn"`, `"error"`)
	wantCounts(t, empty.Put("/dump", "null"), counts{"stored": 0, "skipped": 0})
}

func TestCcacheHitsAfterARestart(t *testing.T) {
	t.Parallel()
	ccache := harness.Need(t, "ccache", "install the ccache package, 4.7 or later")
	cc := harness.Need(t, "cc", "install gcc or clang")
	in := harness.Start(t, nil)
	in.WriteFile("answer.c", "int answer(void) { return 42; }\n")
	// Each build has an empty local cache, so a hit can only be remote.
	build := func(name string) (stats string) {
		dir := "CCACHE_DIR=" + in.Path(name)
		command(t, in, "", "env", dir, "CCACHE_REMOTE_STORAGE="+in.URL+"/keys|connect-timeout=30000",
			ccache, cc, "-c", "answer.c", "-o", name+".o")
		return command(t, in, "", "env", dir, ccache, "--print-stats")
	}
	harness.WantText(t, build("first"), "\ncache_miss\t1\n", "\nremote_storage_error\t0\n")
	in.Restart()
	harness.WantText(t, build("second"), "\ncache_miss\t0\n", "\nremote_storage_error\t0\n")
	want(t, "the second object file is the first", in.ReadFile("second.o") == in.ReadFile("first.o"), true)
	if in.Stats().Hits == 0 {
		t.Error("ccache read nothing from the restarted instance")
	}
}
