package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
)

func TestBatchPutGetDelete(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in := b.Start(t, nil)
		expiry := time.Now().Add(2 * time.Hour).UTC().Format(time.RFC3339)
		wantCounts(t, in.Post("/batch/put", entriesBody(
			`{"key":"text","value":"é \"q\"\n","content_type":"text/plain","ttl":"1h","tags":["a","b"]}`,
			`{"key":"bytes","value_base64":"AP8=","content_encoding":"br","ttl":"never"}`,
			`{"key":"object","value":{"id":12345678901234567890,"price":1.10},"expires_at":"`+expiry+`"}`,
			`{"key":"null","value":null}`,
			`{"key":"empty","value":""}`,
		), "Content-Type: application/x-www-form-urlencoded"), counts{"stored": 5})

		in.Get("/keys/text").WantValue("é \"q\"\n").WantHeader("Content-Type", "text/plain").WantHeader("Cache-Tag", "a,b")
		in.Get("/keys/bytes").WantValue("\x00\xff").WantHeader("Content-Encoding", "br").WantHeader("Cache-Status", "nexcached; hit")
		in.Get("/keys/object").WantValue(`{"id":12345678901234567890,"price":1.10}`).WantHeader("Content-Type", "application/json")
		in.Get("/keys/null").WantValue("null")
		in.Get("/keys/empty").WantValue("")
		wantLifetime(t, in, "text", time.Hour)
		wantLifetime(t, in, "object", 2*time.Hour)
		wantLifetime(t, in, "empty", 10*time.Minute)

		got := harness.Decode[entries](in.Post("/batch/get", keysBody("empty", "absent", "bytes", "text")).Want(200))
		if keys := got.keys(); !slices.Equal(keys, []string{"empty", "bytes", "text"}) {
			t.Fatalf("got the entries %q, want them in the order asked", keys)
		}
		want(t, "missing", got.Missing, []string{"absent"})
		want(t, "binary value", got.Entries[1].ValueBase64, []byte{0, 0xff})
		want(t, "encoding", got.Entries[1].ContentEncoding, "br")
		want(t, "text value", got.Entries[2].Value, "é \"q\"\n")
		want(t, "type", got.Entries[2].ContentType, "text/plain")
		want(t, "tags", got.Entries[2].Tags, []string{"a", "b"})

		wantCounts(t, in.Post("/batch/delete", keysBody("text", "absent", "null", "text")), counts{"deleted": 2})
		wantKeys(t, in, "", "bytes", "empty", "object")
		want(t, "entries of an empty batch", harness.Decode[entries](in.Post("/batch/get", `{"keys":[]}`).Want(200)).keys(), nil)
	})
}

func TestExpiryIsReadAsToolsSpellIt(t *testing.T) {
	t.Parallel()
	in := harness.Start(t, nil)
	put := func(spelling string) harness.Reply {
		return in.Post("/batch/put", entriesBody(`{"key":"k","value":"v","expires_at":"`+spelling+`"}`))
	}
	at := time.Now().Add(time.Hour).In(time.FixedZone("", -5*60*60))
	for _, layout := range []string{time.RFC3339Nano, "2006-01-02 15:04:05.000000-07:00", "2006-01-02T15:04:05-0700", "2006-01-02 15:04:05-0700"} {
		put(at.Format(layout)).Want(200)
		wantLifetime(t, in, "k", time.Hour)
	}
	put(at.Format(time.DateTime)).WantProblem(400, "zone")
}

func TestOneBadEntryRefusesTheBatch(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in := b.Start(t, nil)
		good := numbered(`{"key":"%d","value":"v"}`, 17)
		for _, bad := range []string{
			`{"value":"v"}`,
			`{"key":"k"}`,
			`{"key":7,"value":"v"}`,
			`{"key":"k","value":"v","value_base64":"dg=="}`,
			`{"key":"k","value_base64":"?"}`,
			`{"key":"k","value":"v","expires_at":"tomorrow"}`,
			`{"key":"k","value":"v","tags":"a"}`,
			`{"key":"k","value":"v","tags":["a\r\nSet-Cookie: b=c"]}`,
			`{"key":"k","value":"v","content_type":"a/b\r\nSet-Cookie: b=c"}`,
			`{"key":"k","value":"v","content_encoding":"br\r\nSet-Cookie: b=c"}`,
			`"k"`,
		} {
			in.Post("/batch/put", entriesBody(append(good, bad)...)).WantProblem(400, "17")
		}
		wantKeys(t, in, "")
	})
}

func TestMalformedBatchChangesNothing(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in := b.Start(t, nil)
		putAll(in, "k")
		for _, route := range []string{"/batch/get", "/batch/put", "/batch/delete"} {
			for _, body := range []string{
				"", "keys=k", `["k"]`, `{"kyes":["k"]}`, `{"keys":"k"}`, `{"keys":["k",7]}`, `{"keys":["k"`, `{"keys":["k"]}x`,
				`{"entries":[{"key":"k","value":"new"}`, `{"entries":[{"key":"k","value":"new"}]}x`,
			} {
				if reply := in.Post(route, body); reply.Status != http.StatusBadRequest {
					t.Errorf("%v for the body %q, want 400", reply, body)
				}
			}
		}
		in.Get("/keys/k").WantValue("k")
	})
}

func TestBatchGetLoadsMissesSideBySide(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in, loader := startLoading(t, b, nil, nil)
		putAll(in, "cached")
		body := keysBody("first", "gone", "cached", "broken", "private", "last")
		batch := in.Go("POST", "/batch/get", body)
		calls := map[string]*harness.Call{}
		for range 5 { // all five are open before any is answered
			call := loader.Next()
			calls[call.URL.Path] = call
		}
		calls["/last"].Answer("z")
		calls["/private"].Answer("mine", "Cache-Control: private")
		calls["/broken"].Serve(harness.Respond(500, ""))
		calls["/gone"].Serve(harness.Respond(404, ""))
		calls["/first"].Answer("a")

		got := harness.Decode[entries]((<-batch).Want(200))
		want(t, "entries", got.keys(), []string{"first", "cached", "private", "last"})
		want(t, "missing", got.Missing, []string{"gone"})
		want(t, "failed", fmt.Sprint(got.Failed), "[{broken 502}]")

		got = harness.Decode[entries](in.Post("/batch/get?load=never", body).Want(200))
		want(t, "missing with load=never", got.Missing, []string{"gone", "broken", "private"})
		loader.WantCalls(5)

		loader.Serve(echoPath)
		harness.WantText(t, in.Post("/batch/get?load=always", keysBody("cached")).Want(200).Body, `"/cached"`)
	})
}
