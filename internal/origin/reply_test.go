package origin

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
)

// outcome sums a reply up: why it is not stored, or else its times in whole minutes.
func outcome(r fetched) string {
	if r.Private {
		return r.Unstored + ", unshared"
	}
	if r.Unstored != "" {
		return r.Unstored
	}
	minutes := func(d time.Duration) int { return int(d.Round(time.Minute).Minutes()) }
	text := fmt.Sprint(minutes(r.Expires.Sub(clock.Now())))
	if r.StaleWhileRevalidate+r.StaleIfError > 0 {
		text += fmt.Sprintf(" swr=%d sie=%d", minutes(r.StaleWhileRevalidate), minutes(r.StaleIfError))
	}
	if r.Tags != "" {
		text += " tags=" + string(r.Tags)
	}
	return text
}

// lines splits headers that are written apart by " | ", with CC for Cache-Control.
func lines(headers string) []string {
	if headers == "" {
		return nil
	}
	return strings.Split(strings.ReplaceAll(headers, "CC:", "Cache-Control:"), " | ")
}

func manyTags(prefix string, n int) string {
	tags := make([]string, n)
	for i := range tags {
		tags[i] = fmt.Sprint(prefix, i)
	}
	return "Cache-Tag: " + strings.Join(tags, ",")
}

func TestVerdictOnAValue(t *testing.T) {
	const date = "Date: Thu, 18 Aug 2050 02:00:00 GMT | "
	for headers, want := range map[string]string{
		"":                                "60",
		"Age: 600":                        "60",
		"CC: max-age=600 | Age: 120, 1":   "8",
		"CC: max-age=0, s-maxage=7200":    "120",
		"CC: max-age=600 | Expires: 0":    "10",
		"CC: max-age=60 | Age: 60":        "no-lifetime",
		"CC: no-cache, max-age=600":       "no-cache",
		"CC: public | CC: No-Store":       "no-store, unshared",
		"CC: private":                     "private, unshared",
		"CC: max-age=60; private":         "private, unshared",
		"CDN-Cache-Control: no-store;x=1": "no-store, unshared",
		"Set-Cookie: a":                   "set-cookie, unshared",
		"Vary: Accept | Vary: *":          "vary, unshared",

		date + "Expires: Thu, 18 Aug 2050 02:10:00 GMT":    "10",
		date + "Expires: thu, 18 aug 2050 02:10:00 gmt":    "10",
		date + "Expires: Thursday, 18-Aug-50 02:10:00 GMT": "10",
		date + "Expires: Thu Aug 18 02:10:00 2050":         "10",
		date + "Expires: Thu, 18 Aug 2050 2:10:00 GMT":     "no-lifetime",
		date + "Expires: Thu, 18  Aug 2050 2:10:00 GMT":    "no-lifetime",
		date + "Expires: Thu, 18 Aug 2050 02:10:00.5 GMT":  "no-lifetime",
		date + "Expires: Thursday, 18-Aug-50 02:10:00 EST": "no-lifetime",

		"CC: max-age=0, stale-while-revalidate=600":                                "0 swr=10 sie=0",
		"CC: max-age=60, stale-while-revalidate=60, stale-if-error=600 | Age: 180": "0 swr=0 sie=8",
		"CC: max-age=60, stale-if-error=600 | Age: 660":                            "no-lifetime",
		"CC: max-age=0, stale-if-error=600, must-revalidate":                       "no-lifetime",
		"CC: no-cache, stale-while-revalidate=600":                                 "no-cache",
		`CC: no-cache, stale-while-revalidate=600 | ETag: "a"`:                     "0",
		"CC: max-age=0 | Last-Modified: Thu, 01 Jan 2015 00:00:00 GMT":             "0",
		`Expires: Thu, 01 Jan 2015 00:00:00 GMT | ETag: "a"`:                       "0",
		`CC: no-store | ETag: "a"`:                                                 "no-store, unshared",
		"CC: no-cache | ETag: \"\xff\"":                                            "no-cache",

		"CC: max-age=600 | CDN-Cache-Control: no-store":               "no-store, unshared",
		"CC: max-age=600 | CDN-Cache-Control: max-age=120":            "2",
		"CC: max-age=600 | CDN-Cache-Control: max-age=9999":           "10",
		"CC: no-store | CDN-Cache-Control: max-age=9999":              "no-store, unshared",
		"CDN-Cache-Control: max-age=99999, stale-if-error=600":        "60",
		"CC: stale-if-error=600 | CDN-Cache-Control: must-revalidate": "60",
		"Surrogate-Control: no-store":                                 "no-store, unshared",
		`Surrogate-Control: content="ESI/1.0", max-age=120+600;edge`:  "2",

		"Cache-Tag: a, b | Surrogate-Key: b c": "60 tags=a,b,c",
		manyTags("t", entry.MaxTags+1):         "tags",
		"Cache-Tag: \xff":                      "tags",
		`Cache-Groups: "a";x=1, "b c"`:         "60 tags=a,b c",
	} {
		s := replying(t, message(200, "v", lines(headers)...))
		l := newLoader(t, s.url)
		if got := outcome(mustFetch(t, NewClient(l, nil), Request{Key: "k"})); got != want {
			t.Errorf("%.100s: got %q, want %q", headers, got, want)
		}
		l.ForceTTL = true
		if got := outcome(mustFetch(t, NewClient(l, nil), Request{Key: "k"})); !strings.Contains(want, "tags") && got != "60" {
			t.Errorf("%.100s, forced: got %q", headers, got)
		}
	}
}

func TestVerdictOnNotFound(t *testing.T) {
	for headers, want := range map[string]string{
		"":                                    "not-found",
		"CC: max-age=600, stale-if-error=600": "10",
		"CC: max-age=600 | Cache-Tag: a":      "10 tags=a",
		"CC: max-age=600 | Cache-Tag: \xff":   "tags",
		`CC: max-age=0, stale-if-error=600 | ETag: "a"`: "not-found",
		"CC: private, max-age=600":                      "private, unshared",
	} {
		l := newLoader(t, replying(t, message(410, "gone", lines(headers)...)).url)
		l.ForceTTL = true
		r := mustFetch(t, NewClient(l, nil), Request{Key: "k"})
		if got := outcome(r); got != want || r.Origin.Status != 410 || len(r.Value) > 0 {
			t.Errorf("%s: got %q in %+v, want %q", headers, got, r, want)
		}
	}
}

func TestEveryRedirectIsJudged(t *testing.T) {
	const day = "CC: max-age=86400, stale-if-error=600"
	for _, c := range []struct {
		status            int
		hop, target, want string
	}{
		{301, "", day, "1440 swr=0 sie=10"},
		{308, "CC: max-age=600, must-revalidate", day, "10"},
		{302, "", day, "60 swr=0 sie=10"},
		{303, "", "CC: max-age=600", "10"},
		{307, "CC: max-age=7200", day, "120 swr=0 sie=10"},
		{302, "CC: no-store", day, "no-store, unshared"},
		{302, "Set-Cookie: a=b", day, "set-cookie, unshared"},
		{302, "CC: no-cache", day + ` | ETag: "a"`, "no-cache"},
		{301, "CC: max-age=600", "CC: private", "private, unshared"},
		{301, "Cache-Tag: a,b", "Surrogate-Key: b c", "60 tags=a,b,c"},
		{301, manyTags("a", 200), manyTags("b", 200), "tags"},
		{301, "Cache-Tag: \xff", "Cache-Tag: a", "tags"},
	} {
		s := replying(t, message(c.status, "moved", append(lines(c.hop), "Location: ../v/1?a=b c")...), message(200, "v", lines(c.target)...))
		r := mustFetch(t, NewClient(newLoader(t, s.url), nil), Request{Key: "a/latest"})
		connections, requests := s.seen()
		if got := outcome(r); got != c.want || r.Revalidatable() || connections != 1 || requests[1].RequestURI != "/v/1?a=b%20c" {
			t.Errorf("%d %.50s, then %.50s: got %q from %s on %d connections, want %q", c.status, c.hop, c.target, got, requests[1].RequestURI, connections, c.want)
		}
	}
}

func TestVerdictOnOtherStatuses(t *testing.T) {
	const fresh = "CC: max-age=600, stale-if-error=600"
	for _, c := range []struct {
		status        int
		headers, want string
	}{
		{202, "", "status"},
		{202, fresh, "10"},
		{400, fresh, "10"},
		{403, fresh + " | Set-Cookie: a=b", "status, unshared"},
		{301, fresh + " | Location: http://127.0.0.1:1/away", "10"},
		{302, "", "status"},
		{206, fresh + " | Content-Range: 0-9/100", "10"},
		{206, fresh + " | Content-Range: bytes 0-2/100", "status"},
		{401, fresh, "status"},
		{408, fresh, "status"},
		{429, fresh, "status"},
		{503, fresh, "status"},
	} {
		s := replying(t, message(c.status, "why", append(lines(c.headers), "Retry-After: 7")...))
		r := mustFetch(t, NewClient(newLoader(t, s.url+"/{+key}"), nil), Request{Key: "k"})
		asks := c.status == 429 || c.status == 503
		if outcome(r) != c.want || r.Origin.Status != c.status || string(r.Value) != "why" || asks != (r.RetryAfter == 7*time.Second) {
			t.Errorf("%+v: got %q in %+v", c, outcome(r), r.Reply)
		}
		if r := mustFetch(t, NewClient(newLoader(t, s.url+"/{key}"), nil), Request{Key: "k"}); outcome(r) != "status" || r.Body != nil {
			t.Errorf("%+v at {key}: got %q in %+v", c, outcome(r), r.Reply)
		}
	}
}

func TestVerdictForOneUser(t *testing.T) {
	user := Request{Key: "k", Identity: Fields{{"Cookie", "a=b"}}, Extra: Fields{{"X-Request-Id", "1"}}}
	for headers, want := range map[string][2]string{ // with an inherited TTL, and with the loader's own
		"":                                     {"no-lifetime", "60"},
		`ETag: "a"`:                            {"0", "60"},
		"CC: private, max-age=600":             {"10", "10"},
		"CC: private, no-store":                {"no-store, unshared", "no-store, unshared"},
		"CC: max-age=600 | Vary: x-request-id": {"vary, unshared", "vary, unshared"},
		"CC: max-age=600 | Vary: Traceparent":  {"10", "10"},
	} {
		l := newLoader(t, replying(t, message(200, "v", lines(headers)...)).url)
		for i := range want {
			l.OwnTTL = i == 1
			if got := outcome(mustFetch(t, NewClient(l, nil), user)); got != want[i] {
				t.Errorf("%s, own TTL %v: got %q, want %q", headers, l.OwnTTL, got, want[i])
			}
		}
	}
}

func TestOnlyAPassthroughKeepsHeaders(t *testing.T) {
	s := replying(t, message(203, "v", lines(
		"link: <a> | X-Total-Count: 7 | Link: <b> | X-Bytes: \xff | Content-Type: a/b | Content-Encoding: gzip | Content-Encoding: br | ETag: \"a\" | Age: 100 | "+
			"Date: Thu, 01 Jan 2015 00:00:00 GMT | Cache-Tag: t | Set-Cookie: a=b | Access-Control-Allow-Origin: * | Alt-Svc: clear | "+
			"Strict-Transport-Security: max-age=1 | Connection: x-hop | X-Hop: 1 | Keep-Alive: timeout=5 | Not A Name: 1")...))
	before := time.Now().Unix()
	for placeholder, want := range map[string]entry.Origin{
		"/{key}":  {Status: 203, ETag: `"a"`, Lifetime: time.Hour},
		"/{+key}": {Status: 203, ETag: `"a"`, Lifetime: time.Hour, Dated: 1420070400, Headers: "Link:<a>\nLink:<b>\nX-Bytes:\xff\nX-Total-Count:7\n"},
	} {
		got := mustFetch(t, NewClient(newLoader(t, s.url+placeholder), nil), Request{Key: "k"})
		want.Date = min(max(got.Origin.Date, before-100), time.Now().Unix()-100)
		if got.Origin != want || got.ContentType != "a/b" || got.Encoding != "gzip, br" {
			t.Errorf("got %+v, want %+v", got.Attributes, want)
		}
	}
}

func TestRevalidation(t *testing.T) {
	const (
		modified = "Thu, 01 Jan 2015 00:00:00 GMT"
		first    = `ETag: W/"a" | Last-Modified: ` + modified + " | Content-Type: a/b | Cache-Tag: t | X-Old: 1 | X-Both: 1 | X-Both: 2 | "
		windows  = "CC: max-age=600, stale-if-error=1200"
	)
	for _, c := range []struct{ stored, update, want string }{
		{windows + " | Age: 300", "", "10 swr=0 sie=20 tags=t"},
		{windows, `ETag: "a" | CC: max-age=120 | Surrogate-Key: u | Content-Type: c/d`, "2 tags=u"},
		{"CC: no-cache", "", "0 tags=t"},
		{"CC: no-cache", "CC: max-age=600 | Age: 60", "9 tags=t"},
		// These can't renew the entry, so the value is fetched again.
		{windows, `ETag: "b"`, "60"},
		{windows, "CC: no-store", "60"},
		{windows + " | Vary: Origin", "Vary: *", "60"},
		{windows, "Cache-Tag: \xff", "60"},
	} {
		for _, placeholder := range []string{"/{key}", "/{+key}"} {
			s := replying(t, message(200, "old", lines(first+c.stored)...), message(304, "", append(lines(c.update), "X-Both: 3")...), message(200, "new"))
			client := NewClient(newLoader(t, s.url+placeholder), nil)
			stored := mustFetch(t, client, Request{Key: "k"})
			r := mustFetch(t, client, Request{Key: "k", Stored: &stored.Meta})
			_, requests := s.seen()
			if got := requests[1].Header; got.Get("If-None-Match") != `W/"a"` || got.Get("If-Modified-Since") != modified {
				t.Errorf("the request has %v", got)
			}
			if got := outcome(r); got != c.want || (r.Status == 304) != (c.want != "60") {
				t.Errorf("%+v at %s: got %q in %+v", c, placeholder, got, r)
			}
			if r.Status != 304 {
				if string(r.Value) != "new" || requests[2].Header.Get("If-None-Match") != "" {
					t.Errorf("%+v: got %q for %v", c, r.Value, requests[2].Header)
				}
				continue
			}
			kept := http.Header{}
			for name, value := range r.Origin.Headers.All {
				kept.Add(name, value)
			}
			merged := kept.Get("X-Old") == "1" && strings.Join(kept.Values("X-Both"), ",") == "3"
			if r.ContentType != "a/b" || r.Origin.Status != 0 || r.Origin.LastModified != modified || merged != client.loader.Passthrough() {
				t.Errorf("%+v at %s: got %+v", c, placeholder, r)
			}
		}
	}
}

func TestValidatorsDoNotFollowARedirect(t *testing.T) {
	s := replying(t, message(302, "", "Location: /other"), message(304, ""))
	stored := &entry.Meta{Key: "k"}
	stored.Origin.ETag = `"a"`
	r, err := fetch(t, NewClient(newLoader(t, s.url), nil), Request{Key: "k", Stored: stored})
	if _, requests := s.seen(); err != nil || r.Unstored != "status" || requests[1].Header.Get("If-None-Match") != "" {
		t.Errorf("got %+v, %v for %v", r, err, requests[1].Header)
	}
}
