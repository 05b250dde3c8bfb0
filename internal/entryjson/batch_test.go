package entryjson

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
)

func TestBadEntriesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		`{"value":1}`:                      "1 to 4096",
		`{"key":1,"value":1}`:              "key must be a string",
		`{"key":"a","value":1,"lease":""}`: "lease is empty",
		`{"key":"a","value":1,"lease":1}`:  "lease must be a string",
		`{"key":"a\u0000` + strings.Repeat("A", 43) + `","value":1}`: "control",
		`{"key":"a"}`: "exactly one",
		`{"key":"a","value":"","value_base64":""}`:       "exactly one",
		`{"key":"a","value_base64":"*"}`:                 "base64",
		`{"key":"a","value_base64":1}`:                   "must be a string",
		`{"key":"a","value":1,"value":2}`:                "twice",
		`{"key":"a","value":1,"tll":5}`:                  `"tll"`,
		`{"key":"a","value":1,"":5}`:                     `no field ""`,
		`{"key":"a","value":1,"origin_status":203}`:      `no field "origin_status"`,
		`{"key":"a","value_compressed":"AAAA"}`:          `no field "value_compressed"`,
		`{"key":"a","value":1,"ttl":0}`:                  "ttl",
		`{"key":"a","value":1,"ttl":1,"expires_at":""}`:  "not both",
		`{"key":"a","value":1,"expires_at":"soon"}`:      "RFC 3339",
		`{"key":"a","value":1,"tags":["a,b"]}`:           "comma",
		`{"key":"a","value":1,"tags":"a"}`:               "array",
		`{"key":"a","value":1,"tags":["a",1]}`:           "array",
		`{"key":"a","value":1,"content_type":"a\r\nb"}`:  "control",
		`{"key":"a","value":"\ud800"}`:                   "surrogate",
		"{\"key\":\"a\",\"value\":\"\xff\"}":             "UTF-8",
		`{"key":"a","value":` + strings.Repeat("[", 600): "512",
	} {
		_, _, err := Entries(nil, []byte(`{"entries":[{"key":"ok","value":null},`+text+`]}`), time.Hour)
		if err == nil || !strings.Contains(err.Error(), "entries[1]") || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: %v; want it to name entries[1] and %s", text, err, want)
		}
	}
}

func TestEachEntryHasItsOwnLease(t *testing.T) {
	const none, leased = `{"key":"a","value":1,"lease":null}`, `{"key":"b","value":1,"lease":"token"}`
	for list, want := range map[string][]string{
		none:                             nil,
		leased + "," + leased:            {"token", "token"},
		none + "," + leased + "," + none: {"", "token", ""},
	} {
		if _, got, err := Entries(nil, []byte(`{"entries":[`+list+`]}`), time.Hour); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v", list, got, err)
		}
	}
}

func TestABatchShowsNothingOfTheOrigin(t *testing.T) {
	e := entry.Entry{Value: []byte("v")}
	e.Key, e.Expires, e.ContentType = "k", clock.Never, "a/b"
	e.Origin = entry.Origin{Status: 203, Headers: "Link:x\n", ETag: `"1"`, Lifetime: time.Hour, Date: 1}
	var got bytes.Buffer
	w := NewWriter(&got)
	w.Entry(cache.Hold(&e, nil))
	if want := `{"key":"k","value":"v","content_type":"a/b","ttl":"never"}`; w.Close() != nil || got.String() != want {
		t.Errorf("got %s, want %s", &got, want)
	}
}

// FuzzBatch checks that what the batch readers accept, encoding/json reads alike.
func FuzzBatch(f *testing.F) {
	f.Add(`{"keys":["a","\u00e9/b"]}`)
	f.Add(`{"keys":["a"],"keys":[]}`)
	f.Add(`{"entries":[{"key":"a","value":"x\ty\\\u0000\"","tags":["b\u0061"]},{"key":"b","value":[1, 2]},{"key":"c","value_base64":"AA=="}]}`)
	f.Fuzz(func(t *testing.T, body string) {
		var want struct {
			Keys    []string
			Entries []map[string]json.RawMessage
		}
		parseErr := json.Unmarshal([]byte(body), &want)
		if keys, err := Keys([]byte(body)); err == nil && (parseErr != nil || !slices.Equal(keys, want.Keys)) {
			t.Fatalf("got keys %q, want %q, %v", keys, want.Keys, parseErr)
		}
		entries, _, err := Entries(nil, []byte(body), time.Hour)
		if err == nil && (parseErr != nil || len(entries) != len(want.Entries)) {
			t.Fatalf("got %d entries, want %d, %v", len(entries), len(want.Entries), parseErr)
		}
		for i, e := range entries {
			raw, given := want.Entries[i]["value"]
			value := string(raw)
			if given && raw[0] == '"' {
				_ = json.Unmarshal(raw, &value)
			}
			if given && string(e.Value) != value || entry.CheckKey(e.Key) != nil {
				t.Fatalf("entry %d is %q: %q, want %q", i, e.Key, e.Value, value)
			}
		}
	})
}
