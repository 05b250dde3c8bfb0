package persist

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/transit"
)

func newCodec(maxValue int) Codec {
	return Codec{MaxValue: maxValue, TTL: time.Hour, Budget: transit.NewBudget(2*LongestEntry(maxValue), LongestEntry(maxValue))}
}

func show(e *cache.Entry) string {
	return fmt.Sprintf("%s %s %s %s %v %v %d:%x", e.Key, e.ContentType, e.Encoding, e.Tags, e.StaleWhileRevalidate, e.StaleIfError, len(e.Value), e.ETag())
}

func importAll(c Codec, from io.Reader) (entries []string, tally Tally, err error) {
	tally, err = c.Import(from, func(e *cache.Entry) error {
		entries = append(entries, show(e))
		return nil
	})
	return entries, tally, err
}

// scattered returns a cache whose free memory is all in small pieces.
func scattered(t *testing.T) *cache.Cache {
	c, err := cache.New(cache.Limits{Memory: 4 << 20, MaxValue: 1 << 20})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	for i := 0; c.Stats().Evictions == 0; i++ {
		filler := cache.Entry{Meta: cache.Meta{Key: fmt.Sprint(i%2, "/", i), NotFound: true, Expires: cache.Never}, Value: make([]byte, 999)}
		_, _ = c.Put(&filler, cache.Condition{})
	}
	_, _ = c.Purge(cache.Selector{Prefix: "0/"})
	return c
}

// FuzzRoundTrip checks a dump against encoding/json, and against our own reader.
func FuzzRoundTrip(f *testing.F) {
	for _, value := range []string{"", "plain", "\"\\\n\x00\x7f", "é€😀", "a😀", "\xff", "ab\xe2\x82"} {
		f.Add("k\"é", []byte(value), uint16(1))
		f.Add("k", []byte(value), uint16(60_000))
	}
	f.Fuzz(func(t *testing.T, key string, unit []byte, times uint16) {
		if cache.CheckKey(key) != nil || len(unit)*int(times) > 1<<20 {
			return
		}
		c := scattered(t)
		e := cache.Entry{Value: bytes.Repeat(unit, int(times)), Meta: cache.Meta{
			Key: key, ContentType: `a/b; c="d"`, Encoding: "br", Tags: `x,y"z`, Expires: cache.Now().Add(time.Hour),
			StaleWhileRevalidate: 1500 * time.Millisecond, StaleIfError: 48 * time.Hour,
		}}
		var dump bytes.Buffer
		_, putErr := c.Put(&e, cache.Condition{})
		if _, err := WriteDump(&dump, c.Walk); err != nil || putErr != nil {
			t.Fatal(err, putErr)
		}
		var parsed struct {
			Entries []struct {
				Value  string
				Base64 []byte `json:"value_base64"`
			}
		}
		if err := json.Unmarshal(dump.Bytes(), &parsed); err != nil || parsed.Entries[0].Value+string(parsed.Entries[0].Base64) != string(e.Value) {
			t.Fatalf("encoding/json reads another value: %v", err)
		}
		if got, _, err := importAll(newCodec(1<<20), &dump); err != nil || !slices.Equal(got, []string{show(&e)}) {
			t.Fatalf("got %q, %v; want %q", got, err, show(&e))
		}
	})
}

func TestWriterSpellsAsTheLibrariesDo(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var got, want bytes.Buffer
	w := NewWriter(&got)
	for range 2000 {
		at, unit := 1e12+random.Int64N(1e7), []int64{1, 10, 1000, 60_000, 3_600_000}[random.IntN(5)]
		at -= at % unit
		w.expiry(cache.Instant(at))
		fmt.Fprintf(&want, `,"expires_at":%q`, w.calendar.Time(cache.Instant(at)).Format(time.RFC3339Nano))

		text := strings.Repeat(string(random.Int32N(300)), random.IntN(100)) + "😀"
		w.String("", text)
		quoted, _ := jsontext.AppendQuote(nil, text)
		want.Write(quoted)
	}
	if err := w.Close(); err != nil || !bytes.Equal(got.Bytes(), want.Bytes()) {
		t.Fatalf("got %.500s, %v; want %.500s", &got, err, &want)
	}
}

// The libraries don't promise that decoding works over its own input.
func TestUnquoteInPlace(t *testing.T) {
	for n := range 200 {
		want := strings.Repeat("a\"\n\x01é😀\\", n)[n%2:]
		quoted, _ := jsontext.AppendQuote(nil, want)
		quoted = bytes.ReplaceAll(quoted, []byte("😀"), []byte(`\ud83d\ude00`))
		if got := unquote(quoted); string(got) != want || len(got) > 0 && &got[0] != &quoted[0] {
			t.Fatalf("got %q, or a copy; want %q", got, want)
		}
		f := fields{base64: []byte(`"` + base64.StdEncoding.EncodeToString([]byte(want)) + `"`)}
		if got, err := f.bytes(false); string(got) != want {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	}
}

var dumps = []string{
	`{"format":"nexcached","version":1,"entries":[{"key":"a","value":"x\ny"},{"key":"b","value_base64":"AAE=","ttl":1000,"tags":["t","u"]}]}`,
	`{"entries":[{"value":{"n":[12345678901234567890]},"k\u0065y":"a","later":[{}]}],"format":"nexcached","version":1}`,
	`[{"Key":"a","Value":"text","ExpiresAt":"2999-01-01T00:00:00+01:00"}]`,
	`null`, `{"version":10,"entries":[]}`, `{"entries":[]} 1`, `{"entries":[{"key":"a","value":1},]}`, `[1]`, `{}`, ``,
}

// FuzzDump checks that the reader accepts only JSON, and that it gives the same
// result wherever the edge of its window falls.
func FuzzDump(f *testing.F) {
	for _, dump := range dumps {
		for edge := range len(dump) + 1 {
			f.Add(dump, uint16(edge))
		}
	}
	codec := newCodec(1000)
	f.Fuzz(func(t *testing.T, dump string, edge uint16) {
		if len(dump) > windowSize/4 || dump != "" && dump[0] >= 0xef {
			return
		}
		want, _, wantErr := importAll(codec, iotest.OneByteReader(strings.NewReader(dump)))
		if wantErr == nil && !json.Valid([]byte(dump)) {
			t.Fatal("invalid JSON was accepted")
		}
		padding := strings.Repeat(" ", windowSize-int(edge)%(len(dump)+1))
		got, _, err := importAll(codec, strings.NewReader(padding+dump))
		if !slices.Equal(got, want) || (err == nil) != (wantErr == nil) || codec.Budget.Lent() != 0 {
			t.Fatalf("got %q, %v; want %q, %v", got, err, want, wantErr)
		}
	})
}

func TestValuesOverTheLimitAreSkipped(t *testing.T) {
	const limit = 1 << 20
	longest := LongestEntry(limit)
	for _, unit := range []string{"a", `\\`, `a\"`} {
		for _, size := range []int{limit + 1, longest - 40, longest - 20, longest, 5 * longest} {
			value := strings.Repeat(unit, max(size/len(unit), limit+1))
			dump := `{"entries":[{"key":"a","value":""},{"key":"big","value" : "` + value + `","ttl":"never"},{"key":"b","value":""}]}`
			if _, tally, err := importAll(newCodec(limit), strings.NewReader(dump)); err != nil || tally != (Tally{2, 1}) {
				t.Errorf("%d bytes of %s: %+v, %v", size, unit, tally, err)
			}
		}
	}
}

// The relay is drained whenever the window moves, so a narrow one leaves a core idle.
func TestOnlyAShortDumpIsReadThroughANarrowWindow(t *testing.T) {
	for entries, want := range map[int]int{10: 0, 10_000: windowSize} {
		codec, lent := newCodec(1000), -1
		dump := "[" + strings.Repeat(`{"Key":"k","Value":1},`, entries) + `{"Key":"k","Value":1}]`
		_, err := codec.Import(strings.NewReader(dump), func(*cache.Entry) error {
			lent = codec.Budget.Lent()
			return nil
		})
		if err != nil || lent != want {
			t.Errorf("%d entries borrowed %d bytes, want %d: %v", entries, lent, want, err)
		}
	}
}

type endless string

func (e endless) Read(p []byte) (int, error) {
	return copy(p, strings.Repeat(string(e), len(p)/len(e))), nil
}

func TestEndlessInputIsRefused(t *testing.T) {
	for start, unit := range map[string]endless{
		`{"entries":[{"key":"a","value":"`: "a", `{"entries":[{"key":"`: "a", `{"entries":[{"key":"a","value":[`: "1,",
		`[{"Value":`: "[", `{"`: "a", `{"entries":[`: " ", `{"entries":[]}`: " ", `{"entries":[{`: `"a":1,`, `{`: `"a":1,`,
	} {
		_, _, err := importAll(newCodec(1000), io.MultiReader(strings.NewReader(start), unit))
		if _, malformed := errors.AsType[*InputError](err); !malformed && !errors.Is(err, ErrEntryTooLong) {
			t.Errorf("%s%s…: %v", start, unit, err)
		}
	}
}

func TestBadEntriesAreNamed(t *testing.T) {
	for entry, want := range map[string]string{
		`{"value":1}`:         "1 to 1024",
		`{"key":1,"value":1}`: "key must be a string",
		`{"key":"a"}`:         "exactly one",
		`{"key":"a","value":"","value_base64":""}`:       "exactly one",
		`{"key":"a","value_base64":"*"}`:                 "base64",
		`{"key":"a","value":1,"value":2}`:                "twice",
		`{"key":"a","value":1,"tll":5}`:                  `"tll"`,
		`{"key":"a","value":1,"":5}`:                     `no field ""`,
		`{"key":"a","value":1,"ttl":0}`:                  "ttl",
		`{"key":"a","value":1,"expires_at":"soon"}`:      "RFC 3339",
		`{"key":"a","value":1,"tags":["a,b"]}`:           "comma",
		`{"key":"a","value":1,"tags":"a"}`:               "array",
		`{"key":"a","value":1,"content_type":"a\r\nb"}`:  "control",
		`{"key":"a","value":"\ud800"}`:                   "surrogate",
		"{\"key\":\"a\",\"value\":\"\xff\"}":             "UTF-8",
		`{"key":"a","value":` + strings.Repeat("[", 600): "512",
	} {
		_, err := newCodec(1000).Entries([]byte(`{"entries":[{"key":"ok","value":null},` + entry + `]}`))
		if err == nil || !strings.Contains(err.Error(), "entries[1]") || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: %v; want it to name entries[1] and %s", entry, err, want)
		}
	}
}

// FuzzBatch checks that what the batch readers accept, encoding/json reads alike.
func FuzzBatch(f *testing.F) {
	f.Add(`{"keys":["a","\u00e9/b"]}`)
	f.Add(`{"keys":["a"],"keys":[]}`)
	f.Add(`{"entries":[{"key":"a","value":"x\ty","tags":["b\u0061"]},{"key":"b","value":[1, 2]},{"key":"c","value_base64":"AA=="}]}`)
	f.Fuzz(func(t *testing.T, body string) {
		var want struct {
			Keys    []string
			Entries []map[string]json.RawMessage
		}
		parseErr := json.Unmarshal([]byte(body), &want)
		if keys, err := (Codec{}).Keys([]byte(body)); err == nil && (parseErr != nil || !slices.Equal(keys, want.Keys)) {
			t.Fatalf("got keys %q, want %q, %v", keys, want.Keys, parseErr)
		}
		entries, err := Codec{TTL: time.Hour}.Entries([]byte(body))
		if err == nil && (parseErr != nil || len(entries) != len(want.Entries)) {
			t.Fatalf("got %d entries, want %d, %v", len(entries), len(want.Entries), parseErr)
		}
		for i, e := range entries {
			raw, given := want.Entries[i]["value"]
			value := string(raw)
			if given && raw[0] == '"' {
				_ = json.Unmarshal(raw, &value)
			}
			if given && string(e.Value) != value || cache.CheckKey(e.Key) != nil {
				t.Fatalf("entry %d is %q: %q, want %q", i, e.Key, e.Value, value)
			}
		}
	})
}
