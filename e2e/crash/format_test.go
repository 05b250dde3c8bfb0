package crash

import (
	"bytes"
	_ "embed"
	"encoding/binary"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/nexcached/nexcached/e2e/harness"
)

// version1 uses every field of its version. It must never change, and every release must open it.
//
//go:embed testdata/v1.json
var version1 string

func wantVersion1(t *testing.T, in *harness.Instance) {
	t.Helper()
	after := func(d time.Duration) string { return time.Now().Add(d).Format(time.RFC3339) }
	wantEntries(t, cached(t, in), []entry{
		{
			Key: "user/1", Value: `{"name":"Zoë","id":12345678901234567890}`, ContentType: "application/json",
			ExpiresAt: "2200-01-01T10:00:00.25Z", Tags: []string{"users", "team:7"},
		},
		{
			Key: "page", Base64: []byte("\x1f\x8b\b\x00\x00\x00\x00\x00\x00\x03\xcb\xc8\x04\x00\xac*\x93\xd8\x02\x00\x00\x00"),
			ContentType: "text/html", Encoding: "gzip", TTL: "never",
		},
		{
			Key: "loaded", Value: "v", ContentType: "text/plain",
			ExpiresAt: "2200-01-01T00:00:00Z", StaleWhileRevalidate: "30s", StaleIfError: "1h0m0s",
		},
		{Key: "a b/ü?", Value: "line\r\n\ttab \"quoted\" \\ \x00 <😀>", ContentType: "text/plain; charset=utf-8", TTL: "never"},
		{Key: "empty", ContentType: "application/octet-stream", TTL: "never"},
		{Key: "document", Value: `{"list":[1,2.5,null],"name":"x"}`, ContentType: "application/json", ExpiresAt: after(time.Hour)},
		{Key: "bare", Value: "defaults", ContentType: "application/octet-stream", ExpiresAt: after(10 * time.Minute)},
	}, harness.Patience)
}

// version2 uses every field that its version added. It must never change either.
//
//go:embed testdata/v2.json
var version2 string

func wantVersion2(t *testing.T, in *harness.Instance) {
	t.Helper()
	wantEntries(t, cached(t, in), []entry{
		{
			Key: "user/1", Value: `{"kind":"user","address":{"city":"Lisbon","country":"Portugal"},"id":1}`, ContentType: "application/json",
			ExpiresAt: "2200-01-01T10:00:00.25Z", StaleWhileRevalidate: "30s", StaleIfError: "1h0m0s", Tags: []string{"users"},
		},
		{
			Key: "api/page", Value: `<!doctype html><html lang="en"><head><meta charset="utf-8"><title>Page</title>`, ContentType: "text/html",
			TTL: "never", Status: 203, Headers: "Link:</page?n=2>; rel=\"next\"\nX-Total-Count:7\n",
			ETag: `W/"v1"`, LastModified: "Fri, 01 Jan 2027 10:00:00 GMT", Lifetime: "1m0s", Date: 1798797600,
		},
		{Key: "blocks", Value: strings.Repeat("0123456789", 10_000), ContentType: "text/plain", Encoding: "identity", TTL: "never"},
		{Key: "api/latin1", Base64: []byte{0xff}, ContentType: "application/octet-stream", TTL: "never", HeadersBase64: []byte("X-Name:caf\xe9\n")},
		{Key: "plain", Value: "v", ContentType: "text/plain", TTL: "never"},
	}, time.Second)
}

// grown is from a release that compressed some values to more than their size.
//
//go:embed testdata/v2-grown.json
var grown string

func wantGrown(t *testing.T, in *harness.Instance) {
	t.Helper()
	want := []entry{
		{Key: "6/40199", Value: `{"92e5dfe8cb1855fe":735,"14a03569d26b9496":183,"c320a4737c2b3abe":351,"096d373742f9a039":990,` +
			`"254499c7001d9a88":579,"9623d7cfa9ae7a34":97,"f72c2c2678629522":236,"bc1e3ac1c27db4ec":883,` +
			`"51c342505f877031":881,"059a91e1c527e279":701,"7d24b39645cf8aa4":624,"32b7228fcd4a5557":794}`},
		{Key: "3/40199", Value: `{"97b750923ceb3ffd":926,"216363698b529b4a":756,"ea7b5bf55eb561a4":240,"795b929e9a9a80fd":284,` +
			`"94b2b8fda02f34a6":474,"9b08923d10c67fd9":747,"e8a8529f035efa25":205,"781f9c58d6645fa9":886,` +
			`"8d0038ec42650644":514,"311624273bfd1d33":416,"b7970386fee29476":989,"8a7d43b578633074":567}`},
		{Key: "0/40000", Value: `{"629f6fbed82c07cd":156,"e3e70682c2094cac":619,"0a5d2f346baa9455":519,"f728b4fa42485e3a":421,` +
			`"7c65c1e582e2e662":567,"eb1167b367a9c378":84,"d4713d60c8a70639":603,"f7c1bd874da5e709":183,` +
			`"5ba91faf7a024204":223,"e443df789558867f":41,"37ebdcd9e87a1613":443,"23a7711a81332876":656}`},
	}
	for i := range want {
		want[i].ContentType, want[i].TTL = "application/octet-stream", "never"
	}
	wantEntries(t, cached(t, in), want, 0)
}

// A resave is a dump as some tool would save it again.
type resave func(t *testing.T, dump string) string

func jq(args ...string) resave {
	return func(t *testing.T, dump string) string {
		cmd := exec.CommandContext(t.Context(), harness.Need(t, "jq", "install the jq package"), args...)
		cmd.Stdin = strings.NewReader(dump)
		out, err := cmd.Output()
		harness.Check(t, err)
		return string(out)
	}
}

func inUTF16(order binary.ByteOrder) resave {
	return func(t *testing.T, dump string) string {
		var out bytes.Buffer
		harness.Check(t, binary.Write(&out, order, utf16.Encode([]rune("\ufeff"+dump))))
		return out.String()
	}
}

func testOpens(t *testing.T, original string, want func(*testing.T, *harness.Instance)) {
	t.Parallel()
	for name, resave := range map[string]resave{
		"as it is":       func(_ *testing.T, dump string) string { return dump },
		"jq":             jq("."),
		"jq sorted":      jq("-S", "."),
		"jq compact":     jq("-c", "."),
		"jq ASCII, tabs": jq("-a", "--tab", "."),
		"BOM":            func(_ *testing.T, dump string) string { return "\ufeff" + dump },
		"CRLF":           func(_ *testing.T, dump string) string { return strings.ReplaceAll(dump, "\n", "\r\n") },
		"UTF-16LE":       inUTF16(binary.LittleEndian),
		"UTF-16BE":       inUTF16(binary.BigEndian),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dump := resave(t, original)
			restored := startFrom(t, dump, nil)
			want(t, restored)
			wantFiles(t, restored.Dir, "", ".lock", ".marks")

			uploaded := harness.Start(t, nil)
			uploaded.Put("/dump", dump).Want(http.StatusOK)
			want(t, uploaded)
		})
	}
}

func TestVersion1OpensHoweverItWasSaved(t *testing.T) { testOpens(t, version1, wantVersion1) }
func TestVersion2OpensHoweverItWasSaved(t *testing.T) { testOpens(t, version2, wantVersion2) }

func TestValuesThatGrewWhenCompressedOpen(t *testing.T) { testOpens(t, grown, wantGrown) }

// version3 has a key and its variant for one Authorization. It must never change either.
//
//go:embed testdata/v3.json
var version3 string

func TestVersion3KeepsAVariantForItsCaller(t *testing.T) {
	t.Parallel()
	const alice = "Authorization: Bearer alice"
	loader := harness.NewLoader(t, harness.Respond(http.StatusOK, "loaded"))
	env := harness.Env{"LOADER_URL": loader.URL + "/{+key}"}
	in := startFrom(t, jq("-S", ".")(t, version3), env)
	for _, restart := range []func(*harness.Instance){(*harness.Instance).Restart, crash, crash} {
		reply := in.Get("/through/me", alice).WantValue("for alice").WantHeader("Date", "Fri, 01 Jan 2027 09:59:50 GMT")
		harness.WantText(t, reply.WantHeader("Cache-Groups", `"users"`).Header.Get("Cache-Status"), "cdn; hit, ")
		in.Get("/through/me").WantValue("for anybody")
		wantKeys(t, cached(t, in), "me")
		restart(in)
	}
	in.Get("/through/me", "Authorization: Bearer bob").WantValue("loaded")
	in.Delete("/keys/me").Want(http.StatusNoContent)
	crash(in)
	in.Get("/through/me", alice).WantValue("loaded")

	uploaded := harness.Start(t, env)
	wantTally(t, uploaded.Put("/dump", version3), tally{Stored: 1, Skipped: 1})
	uploaded.Get("/through/me", alice).WantValue("loaded")
}

func TestTheLibrarysFileOpens(t *testing.T) {
	t.Parallel()
	in := startFrom(t, `[{"Key":"b","Value":"text","ExpiresAt":"2200-01-01T00:00:00+01:00"},
		{"Key":"expired","Value":1,"ExpiresAt":"2020-01-01T00:00:00Z"},
		{"Key":"a","Value":{"id":12345678901234567890},"ExpiresAt":"2200-01-01T00:00:00Z"}]`, nil)
	wantEntries(t, cached(t, in), []entry{
		{Key: "b", Value: `"text"`, ContentType: "application/json", ExpiresAt: "2199-12-31T23:00:00Z"},
		{Key: "a", Value: `{"id":12345678901234567890}`, ContentType: "application/json", ExpiresAt: "2200-01-01T00:00:00Z"},
	}, time.Second)
	wantFiles(t, startFrom(t, "null\n", nil).Dir, "", ".lock", ".marks")
}

func TestABadFileIsMovedAside(t *testing.T) {
	t.Parallel()
	a, b := line("a", "secret"), line("b", "secret")
	whole := dumpOf(a, b)
	for _, c := range []struct {
		name, dump, suffix, cause string
		kept                      []string
	}{
		{"empty", "", "damaged", "at byte 0", nil},
		{"noise", "\x00\x9c\xf1secret", "damaged", "at byte 0", nil},
		{"another program's", `{"name":"secret"}`, "damaged", "entries", nil},
		{"cut in an entry", whole[:len(whole)-8], "damaged", "entries[1]", []string{"a"}},
		{"cut after the entries", whole[:len(whole)-3], "damaged", "at byte", []string{"a", "b"}},
		{"zeros at the end", whole[:len(whole)-8] + strings.Repeat("\x00", 4096), "damaged", "entries[1]", []string{"a"}},
		{"written twice", whole + whole, "damaged", "after the end", []string{"a", "b"}},
		{"one bad entry", dumpOf(a, `{"key":"secret","value_base64":"?"}`, b), "damaged", "entries[1]", []string{"a", "b"}},
		{"an edited compressed entry", strings.Replace(version2, "text/html", "secret/html", 1), "damaged", "entries[1]", []string{"user/1", "blocks", "api/latin1", "plain"}},
		{"deeply nested", dumpOf(a, `{"key":"secret","value":`+strings.Repeat("[", 1<<20)), "damaged", "nest", []string{"a"}},
		{"newer", strings.Replace(whole, `"version":1`, `"version":4`, 1), "newer", "version", nil},
		{"newer and sorted", `{"entries":[` + a + `],"format":"nexcached","version":4}`, "newer", "version", nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			in := startFrom(t, c.dump, nil)
			wantKeys(t, cached(t, in), c.kept...)
			aside, _ := filepath.Glob(in.Path(dumpName + "." + c.suffix + "-*"))
			if len(aside) != 1 {
				t.Fatalf("moved aside: %q, want one file", aside)
			}
			if harness.WantText(t, in.Log(), c.cause, aside[0]); strings.Contains(in.Log(), "secret") {
				t.Error("the log quotes a key or a value")
			}

			crash(in)
			wantKeys(t, cached(t, in), c.kept...)
			in.Restart()
			wantKeys(t, cached(t, in), c.kept...)
			if content, err := os.ReadFile(aside[0]); string(content) != c.dump {
				t.Errorf("the file is not intact (%v)", err)
			}
		})
	}
}
