package api

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/go-chi/chi/v5"
	"github.com/rs/zerolog"

	"github.com/nexcached/nexcached"
	"github.com/nexcached/nexcached/internal/access"
	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/memory"
	"github.com/nexcached/nexcached/internal/readthrough"
	"github.com/nexcached/nexcached/internal/secret"
	"github.com/nexcached/nexcached/internal/server"
	"github.com/nexcached/nexcached/internal/stats"
)

// serve returns the API, and the address at which package server serves it.
func serve(tb testing.TB, tokens access.Tokens) (*chi.Mux, string) {
	tb.Helper()
	store, err := cache.New(cache.Options{Memory: 16 << 20})
	if err != nil {
		tb.Fatal(err)
	}
	ln, err := server.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	uploads := memory.NewClass(4 << 20)
	srv := server.New(server.Options{
		MaxConnections: 8, StallTimeout: server.StallTimeout, ConnContext: ConnContext, Log: zerolog.Nop(),
	})
	handler := New(Options{
		Store: store, Reads: readthrough.New(store, readthrough.Options{}), Log: zerolog.Nop(),
		MaxValue: 1 << 20, TTL: time.Hour, Uploads: uploads, Tokens: secret.Fixed(tokens),
		Meter: stats.New(stats.Sources{Cache: store, Transit: uploads.Held, Server: srv, Usage: stats.NewUsage(), Room: func(int, int) int { return 0 }}),
	}).Handler(true)
	srv.Serve(ln, handler, nil)
	tb.Cleanup(func() { srv.Shutdown(time.Second) })
	return handler, ln.Addr().String()
}

func TestRoutesAreThoseOfTheSpec(t *testing.T) {
	spec, err := openapi3.NewLoader().LoadFromData([]byte(nexcached.OpenAPI))
	if err != nil {
		t.Fatal(err)
	}
	var specified, routed []string
	for path, item := range spec.Paths.Map() {
		for method := range item.Operations() {
			if method == http.MethodHead || strings.HasPrefix(path, throughRoute) { // these are routed as a GET
				method = http.MethodGet
			}
			specified = append(specified, method+" "+path)
		}
	}
	router, _ := serve(t, nil)
	_ = chi.Walk(router, func(method, route string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
		routed = append(routed, method+" "+strings.Replace(route, "*", "{key}", 1))
		return nil
	})
	slices.Sort(specified)
	if slices.Sort(routed); !slices.Equal(routed, slices.Compact(specified)) {
		t.Fatalf("routed:    %q\nspecified: %q", routed, specified)
	}
}

var hitsToken = strings.Repeat("0123456789abcdef", 4)

// tokenLines are the ways in which a hit can present its token.
var tokenLines = map[string]string{
	"none":   "",
	"bearer": "Authorization: Bearer " + hitsToken + "\r\n",
	"basic":  "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(":"+hitsToken)) + "\r\n",
	"header": "Nexcached-Token: " + hitsToken + "\r\n",
}

// hitter returns a function that makes one hit over a socket, and allocates nothing itself.
func hitter(tb testing.TB, size int, tokenLine string) func() {
	var tokens access.Tokens
	if tokenLine != "" {
		list := `[{"name":"users","token":"` + hitsToken + `","prefix":"user/","access":"write"}]`
		tokens, _ = access.Parse(&secret.Setting{}, &secret.Setting{Text: list})
	}
	_, addr := serve(tb, tokens)
	c, err := net.Dial("tcp", addr)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = c.Close() })
	reply := make([]byte, size+1000)
	roundTrip := func(request, end []byte) {
		_, err := c.Write(request)
		for got, n := 0, 0; err == nil && !bytes.HasSuffix(reply[:got], end); got += n {
			n, err = c.Read(reply[got:])
		}
		if err != nil {
			tb.Fatal(err)
		}
	}
	rest := " /keys/user/1 HTTP/1.1\r\nHost: 127.0.0.1:7070\r\nUser-Agent: curl/8.5.0\r\nAccept: */*\r\n" + tokenLine
	roundTrip(fmt.Appendf(nil, "PUT%sContent-Length: %d\r\n\r\n%*s", rest, size, size, "#"), []byte("\r\n\r\n"))
	get, end := []byte("GET"+rest+"\r\n"), []byte("#")
	return func() { roundTrip(get, end) }
}

func TestHitAllocatesNothing(t *testing.T) {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector makes pools drop items; make test runs this without it")
	}
	for _, size := range []int{256, 64 << 10} {
		for token, line := range tokenLines {
			hit := hitter(t, size, line)
			for range 20 { // which fill the pools
				hit()
			}
			total := testing.AllocsPerRun(1, func() {
				for range 500 {
					hit()
				}
			})
			if total > 5 { // a collection may empty a pool
				t.Errorf("token %s: 500 hits of %d bytes made %.0f allocations", token, size, total)
			}
		}
	}
}

func BenchmarkHit(b *testing.B) {
	for token, line := range tokenLines {
		b.Run("token="+token, func(b *testing.B) {
			hit := hitter(b, 256, line)
			for b.ReportAllocs(); b.Loop(); {
				hit()
			}
		})
	}
}

// FuzzQuery holds parse to url.ParseQuery.
func FuzzQuery(f *testing.F) {
	for _, query := range []string{"", "a=1&b=x+%41=", "&a&&%62=&", "a=1&a=1", "a=1;b=2", "a=%", "e=1", "a&b&c&d"} {
		f.Add(query)
	}
	f.Fuzz(func(t *testing.T, query string) {
		allowed := []string{"a", "b", "c", "d"}
		p := parse(nil, &http.Request{URL: &url.URL{RawQuery: query}}, allowed...)
		want, err := url.ParseQuery(query)
		valid := err == nil
		for name, values := range want {
			valid = valid && len(values) == 1 && slices.Contains(allowed, name)
		}
		if valid != (p.err == nil) {
			t.Fatalf("got %v; the library reads %q, %v", p.err, want, err)
		}
		for _, name := range allowed {
			if value, given := p.get(name); valid && (value != want.Get(name) || given != want.Has(name)) {
				t.Fatalf("%s is %q; the library reads %q", name, value, want)
			}
		}
	})
}

// An ifMatch is a request that has only that header.
type ifMatch struct {
	exchange
	field string
}

func (ifMatch) HasRequestHeader(name string) bool { return name == "If-Match" }
func (h ifMatch) RequestHeader(string) string     { return h.field }

// FuzzConditions checks that a write with If-Match goes through only if the header
// is a star or holds the ETag, and always if it lists it.
func FuzzConditions(f *testing.F) {
	const etag = 0x0123456789abcdef
	ours := string(appendETag(nil, etag))
	for _, field := range []string{"", "*", ours, "W/" + ours, `"a,b", ` + ours, `"*"`, `"a,*,b"`, strings.ToUpper(ours), `"123456789abcdef"`} {
		f.Add(field)
	}
	f.Fuzz(func(t *testing.T, field string) {
		holds := func(field string) bool {
			return condition(ifMatch{field: field}).Holds(true, etag)
		}
		names := strings.Contains(strings.ReplaceAll(field, "W/"+ours, ""), strings.Trim(ours, `"`))
		if holds(field) && !names && strings.TrimSpace(field) != "*" || !holds(field+", "+ours) {
			t.Fatalf("If-Match: %s holds: %v", field, holds(field))
		}
	})
}

// FuzzKey checks that a valid key, escaped once, names itself and no other.
func FuzzKey(f *testing.F) {
	for _, key := range []string{"a/b", "a//b/", "%2F", "100%", "a+b c", "..", "a/./b", "\x00", "\xff", "é?#", ""} {
		f.Add(key)
	}
	_, addr := serve(f, nil)
	f.Fuzz(func(t *testing.T, key string) {
		if len(key) > 5000 {
			return
		}
		send := func(method, path, body string) (int, string) {
			req, _ := http.NewRequest(method, "http://"+addr+path, strings.NewReader(body))
			resp, err := http.DefaultClient.Do(req)
			if err != nil {
				t.Fatal(err)
			}
			defer resp.Body.Close()
			got, _ := io.ReadAll(resp.Body)
			return resp.StatusCode, string(got)
		}
		status, _ := send(http.MethodPut, "/keys/"+url.PathEscape(key), key)
		if (status == http.StatusBadRequest) != (entry.CheckKey(key) != nil) {
			t.Fatalf("PUT of %q: %d", key, status)
		}
		otherwise := strings.NewReplacer("+", "%20", "%2F", "/").Replace(url.QueryEscape(key))
		if _, got := send(http.MethodGet, "/keys/"+otherwise, ""); status != http.StatusBadRequest && got != key {
			t.Fatalf("GET of %q: %q", key, got)
		}
	})
}
