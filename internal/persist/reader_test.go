package persist

import (
	"bytes"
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
	"unsafe"

	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/entryjson"
)

// FuzzRoundTrip checks a dump against encoding/json, and against our own reader.
func FuzzRoundTrip(f *testing.F) {
	for _, value := range []string{"", "plain", "\"\\\n\x00\x7f", "é€😀", "a😀", "\xff", "ab\xe2\x82"} {
		f.Add("k\"é", []byte(value), uint16(1), "</a>; rel=\"next\"")
		f.Add("k", []byte(value), uint16(60_000), "caf\xe9\t")
	}
	reader := newReader(1 << 20)
	f.Fuzz(func(t *testing.T, key string, unit []byte, times uint16, header string) {
		headers, err := entry.NewHeaders(func(yield func(string, string) bool) { _ = yield("Link", header) && yield("Link", "") })
		if err != nil || entry.CheckKey(key) != nil || len(unit)*int(times) > 1<<20 {
			return
		}
		c, e := newCache(t, 8<<20, false), newEntry(key, bytes.Repeat(unit, int(times)))
		e.Attributes = entry.Attributes{
			ContentType: `a/b; c="d"`, Encoding: "br", Tags: `x,y"z`, StaleWhileRevalidate: 1500 * time.Millisecond, StaleIfError: 48 * time.Hour,
			Origin: entry.Origin{Status: 203, Headers: headers, ETag: `W/"é"`, LastModified: "then", Lifetime: time.Minute, Date: 1_800_000_000, Dated: 1_800_000_007},
		}
		put(t, c, e)
		var dump bytes.Buffer
		_, err = Export(&dump, walkOf(c))
		must(t, err)
		var parsed struct {
			Entries []struct {
				Value  string
				Base64 []byte `json:"value_base64"`
			}
		}
		if err := json.Unmarshal(dump.Bytes(), &parsed); err != nil || parsed.Entries[0].Value+string(parsed.Entries[0].Base64) != string(e.Value) {
			t.Fatalf("encoding/json reads another value: %v", err)
		}
		if got, _, err := importAll(reader, &dump); err != nil || !slices.Equal(got, []string{show(e)}) {
			t.Fatalf("got %q, %v; want %q", got, err, show(e))
		}
	})
}

var dumps = []string{
	`{"format":"nexcached","version":1,"entries":[{"key":"a","value":"x\ny"},{"key":"b","value_base64":"AAE=","ttl":1000,"tags":["t","u"]}],"id":"x"}`,
	`{"entries":[{"value":{"n":[12345678901234567890]},"k\u0065y":"a","later":[{}]}],"format":"nexcached","version":1}`,
	`{"version":2,"dictionaries":["AAAA",1],"entries":[{"key":"a","value":"","origin_status":204,"origin_headers":"A:b\n","origin_date":1}]}`,
	`[{"Key":"a","Value":"text","ExpiresAt":"2999-01-01T00:00:00+01:00"}]`,
	`null`, `{"version":10,"entries":[]}`, `{"entries":[]} 1`, `{"entries":[{"key":"a","value":1},]}`, `{"entries":[],}`, `{"entries" []}`,
	`{"a":"x"5,"entries":[]}`, `{"":0,"entries":[{"key":"a","value":1}{"key":"b","value":1}]}`, `{"entries":{}}`, `[,]`, `[1]`, `{}`, ``,
}

// FuzzDump checks that the reader accepts only JSON, and that it gives the same
// result wherever the edge of its window falls.
func FuzzDump(f *testing.F) {
	for _, dump := range dumps {
		for edge := range len(dump) + 1 {
			f.Add(dump, uint16(edge))
		}
	}
	reader := newReader(1000)
	f.Fuzz(func(t *testing.T, dump string, edge uint16) {
		if len(dump) > windowSize/4 || entryjson.MayHaveBOM([]byte(dump)) {
			return
		}
		want, _, wantErr := importAll(reader, iotest.OneByteReader(strings.NewReader(dump)))
		if wantErr == nil && !json.Valid([]byte(dump)) {
			t.Fatal("invalid JSON was accepted")
		}
		padding := strings.Repeat(" ", windowSize-contextSize-int(edge)%(len(dump)+1))
		got, _, err := importAll(reader, strings.NewReader(padding+dump))
		if !slices.Equal(got, want) || (err == nil) != (wantErr == nil) || reader.Memory.Held() != 0 {
			t.Fatalf("got %q, %v; want %q, %v", got, err, want, wantErr)
		}
	})
}

func TestLongAndShortEntriesInAnyOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, separator := range []string{",", ",\n"} {
		var lines, want []string
		for i := range 20_000 {
			e := newEntry(fmt.Sprint(i), nil)
			if size := random.IntN(5 * windowSize); random.IntN(500) == 0 {
				e.Value = bytes.Repeat([]byte{'a' + byte(i%26)}, size)
			}
			lines, want = append(lines, fmt.Sprintf(`{"key":%q,"value":%q}`, e.Key, e.Value)), append(want, show(e))
		}
		var store recorder
		_, err := newReader(1<<20).Import(t.Context(), strings.NewReader(`{"entries":[`+strings.Join(lines, separator)+`]}`), &store)
		if err != nil || !slices.Equal(store.shown, want) || store.calls > len(want)/100 {
			t.Errorf("got %d entries in %d calls, %v", len(store.shown), store.calls, err)
		}
	}
}

func TestReaderMemoryCoversTheEntries(t *testing.T) {
	if size := unsafe.Sizeof(dumpEntry{}); size > entryMemory {
		t.Errorf("an entry takes %d bytes", size)
	}
}

func around(value string) string {
	return `{"entries":[{"key":"a","value":""},{"key":"big","value" : "` + value + `","ttl":"never"},` + "\n" + `{"key":"b","value":""}]}`
}

func TestValuesOverTheLimitAreSkipped(t *testing.T) {
	const limit = 1 << 20
	longest := LongestText(limit)
	for _, unit := range []string{"a", `\\`, `a\"`} {
		for _, size := range []int{limit + 1, longest - 40, longest - 20, longest, 5 * longest} {
			dump := around(strings.Repeat(unit, max(size/len(unit), limit+1)))
			if _, tally, err := importAll(newReader(limit), strings.NewReader(dump)); err != nil || tally != (Tally{2, 1}) {
				t.Errorf("%d bytes of %s: %+v, %v", size, unit, tally, err)
			}
		}
	}
}

func TestALongEntryWithNoRoomIsSkipped(t *testing.T) {
	for _, room := range []int{0, 3 * windowSize} {
		dump := strings.NewReader(around(strings.Repeat("v", 1<<20)))
		if _, tally, err := importAll(readerWithRoom(1<<20, room), dump); err != nil || tally != (Tally{2, 1}) {
			t.Errorf("with %d bytes: %+v, %v", room, tally, err)
		}
	}
}

func TestTheWindowShrinksAfterALongEntry(t *testing.T) {
	reader, dump := newReader(4<<20), around(strings.Repeat("v", 2<<20))
	var during, after int
	_, tally, err := importAll(reader, io.MultiReader(
		strings.NewReader(dump[:1<<20]), readerFunc(func() { during = reader.Memory.Held() }),
		strings.NewReader(dump[1<<20:len(dump)-5]), readerFunc(func() { after = reader.Memory.Held() }),
		strings.NewReader(dump[len(dump)-5:])))
	if err != nil || tally.Stored != 3 || during < 1<<20 || after != 0 {
		t.Errorf("%+v, %v; held %d bytes within the entry, and %d after it", tally, err, during, after)
	}
}

func TestADeleteWinsOverAnImportThatBeganEarlier(t *testing.T) {
	c := newCache(t, 8<<20, false)
	deleteFirst := readerFunc(func() {
		_, err := c.Delete(t.Context(), "big", entry.Condition{})
		must(t, err)
	})
	tally, err := newReader(1000).Import(t.Context(), io.MultiReader(deleteFirst, strings.NewReader(around("v"))), c)
	if want := []string{show(newEntry("a", nil)), show(newEntry("b", nil))}; err != nil || tally != (Tally{2, 1}) || !slices.Equal(contents(t, c), want) {
		t.Errorf("got %+v, %v and %q", tally, err, contents(t, c))
	}
}

type endless string

func (e endless) Read(p []byte) (int, error) {
	return copy(p, strings.Repeat(string(e), len(p)/len(e)+1)), nil
}

func TestEndlessInputIsRefused(t *testing.T) {
	for start, unit := range map[string]endless{
		`{"entries":[{"key":"a","value":"`: "a", `{"entries":[{"key":"`: "a", `{"entries":[{"key":"a","value":[`: "1,",
		`[{"Value":`: "[", `{"`: "a", `{"entries":[`: " ", `{"entries":[]}`: " ", `{"entries":[{`: `"a":1,`, `{`: `"a":1,`,
		`{"dictionaries":[`: `"",`, `{"dictionaries":["`: "A",
	} {
		_, _, err := importAll(newReader(1000), io.MultiReader(strings.NewReader(start), unit))
		if _, malformed := errors.AsType[*entryjson.InputError](err); !malformed && !errors.Is(err, ErrEntryTooLong) {
			t.Errorf("%s%s…: %v", start, unit, err)
		}
	}
}

func TestNothingInADumpCanBreakAReply(t *testing.T) {
	read := func(fields string) ([]string, error) {
		got, _, err := importAll(newReader(1000), strings.NewReader(`{"entries":[{"key":"k","value":"v",`+fields+`}]}`))
		return got, err
	}
	for fields, want := range map[string]string{
		`"origin_headers":"A:b\r\nSet-Cookie:c\n"`:                           "control",
		`"origin_headers":"A:b\n\nbody"`:                                     "token",
		`"origin_headers":"A/B:1\n"`:                                         "token",
		`"origin_headers_base64":"QToNCg=="`:                                 "control",
		`"origin_headers":"","origin_headers_base64":""`:                     "not both",
		`"origin_headers":"A:` + strings.Repeat("b", entry.MaxHeaders) + `"`: "at most",
		`"origin_etag":"a\r\nb"`:                                             "origin_etag",
		`"origin_last_modified":"a\u0000"`:                                   "origin_last_modified",
		`"origin_status":304`:                                                "origin_status",
		`"origin_status":204`:                                                "empty",
		`"origin_date":1e30`:                                                 "origin_date",
		`"origin_lifetime":-1`:                                               "origin_lifetime",
	} {
		if _, err := read(fields); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: %v; want it to say %s", fields, err, want)
		}
	}
	want := newEntry("k", []byte("v"))
	want.Origin.Headers = "Link:x\n"
	got, err := read(`"origin_headers":"content-length:0\nContent-Length :1\nLink:x\nTRANSFER-ENCODING:chunked\nSet-Cookie:a\nAccess-Control-Allow-Origin:*\n"`)
	if err != nil || !slices.Equal(got, []string{show(want)}) {
		t.Errorf("got %q, %v; want only Link", got, err)
	}
}
