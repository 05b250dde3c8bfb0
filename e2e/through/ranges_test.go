package through

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
)

const (
	modified = "Thu, 01 Jan 2015 00:00:00 GMT"
	earlier  = "Wed, 31 Dec 2014 00:00:00 GMT"
	later    = "Fri, 02 Jan 2015 00:00:00 GMT"
)

// file serves a body as a file server does, with conditions and ranges.
func file(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", `"v1"`)
		w.Header().Set("Cache-Control", "max-age=3600")
		http.ServeContent(w, r, "a.txt", time.Date(2015, 1, 1, 0, 0, 0, 0, time.UTC), strings.NewReader(body))
	}
}

func TestRangeOfAnEntry(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in, origin := start(t, b, nil, nil)
		for _, body := range []string{"0123456789", large} {
			origin.Serve(file(body))
			size, calls := len(body), len(origin.Calls())
			through, keys := fmt.Sprint("/through/api/", size), fmt.Sprint("/keys/api/", size)
			for _, target := range []string{through, keys} {
				for _, c := range []struct {
					spec        string
					first, last int
				}{
					{"2-4", 2, 4}, {"0-0", 0, 0}, {"7-", 7, size - 1}, {"-3", size - 3, size - 1},
					{"5-99999999", 5, size - 1}, {"-99999999", 0, size - 1}, {fmt.Sprint(size/2, "-", size-2), size / 2, size - 2},
				} {
					wantReply(t, in.Get(target, "Range: bytes="+c.spec), 206, body[c.first:c.last+1], "").
						WantHeader("Content-Range", fmt.Sprintf("bytes %d-%d/%d", c.first, c.last, size))
				}
				in.Get(target, fmt.Sprintf("Range: bytes=%d-", size)).Want(416).WantHeader("Content-Range", fmt.Sprint("bytes */", size))
				in.Get(target, "Range: bytes=0-1,4-5").WantValue(body)

				etag := in.Get(target).WantValue(body).Header.Get("ETag")
				wantReply(t, in.Get(target, "Range: bytes=2-4", "If-Range: "+etag), 206, "234", hit)
				in.Get(target, "Range: bytes=2-4", "If-None-Match: "+etag).Want(304)
				for _, other := range []string{`"v0"`, "W/" + etag, earlier} {
					in.Get(target, "Range: bytes=2-4", "If-Range: "+other).WantValue(body)
				}
			}
			wantReply(t, in.Get(through, "Range: bytes=2-4", "If-Range: "+modified), 206, "234", hit)
			origin.WantCalls(calls + 1)
		}
		origin.Serve(harness.Respond(404, "no such thing", anHour))
		for range 2 {
			wantReply(t, in.Get("/through/api/absent", "Range: bytes=2-4"), 404, "no such thing", "")
		}
	})
}

func TestRangeOfALargeBodyIsAskedOfTheOrigin(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		body := strings.Repeat(large, 3)
		in, origin := start(t, b, env{"MAX_VALUE": "1MiB"}, file(body))
		for _, first := range []int{1_200_003, 7} {
			spec := fmt.Sprintf("bytes=%d-%d", first, first+99)
			wantReply(t, in.Get("/through/api/a", "Range: "+spec, `If-Range: "v1"`), 206, body[first:first+100], "").
				WantHeader("Content-Range", fmt.Sprintf("bytes %d-%d/%d", first, first+99, len(body)))
			if got := lastCall(t, origin).Header.Get("Range"); got != spec {
				t.Errorf("the origin was asked for %q, want %q", got, spec)
			}
		}
		in.Get("/through/api/a", "Range: bytes=0-9", `If-Range: "v0"`).WantValue(body)
		in.Get("/through/api/a", "Range: bytes=9999999-").Want(416)
		for _, spec := range []string{"X: 1", "Range: bytes=0-9"} {
			in.Get("/through/api/a", spec, `If-None-Match: "v1"`).Want(304)
			in.Get("/through/api/a", spec, `If-Match: "v0"`).Want(412) // or a download in parts could join two versions
			in.Get("/through/api/a", spec, "If-Unmodified-Since: "+earlier).Want(412)
		}
		in.Get("/through/api/a").WantValue(body)
	})
}

func TestConditionsAreAnsweredFromTheOriginsValidators(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in, _ := start(t, b, nil, file("body"))
		for i, c := range []struct {
			status  int
			headers []string
		}{
			{304, []string{`If-None-Match: "v1"`}},
			{304, []string{`If-None-Match: "v0", W/"v1"`}},
			{304, []string{`If-None-Match: *`}},
			{200, []string{`If-None-Match: "v0"`}},
			{304, []string{"If-Modified-Since: " + modified}},
			{304, []string{"If-Modified-Since: " + later}},
			{200, []string{"If-Modified-Since: " + earlier}},
			{200, []string{"If-Modified-Since: yesterday"}},
			{200, []string{`If-None-Match: "v0"`, "If-Modified-Since: " + later}},
			{200, []string{`If-Match: "v1"`}},
			{412, []string{`If-Match: "v0"`}},
			{200, []string{"If-Unmodified-Since: " + modified}},
			{412, []string{"If-Unmodified-Since: " + earlier}},
		} {
			for range 2 { // a miss and a hit
				if reply := in.Get(fmt.Sprint("/through/api/", i), c.headers...); reply.Status != c.status {
					t.Errorf("with %q: %v, want %d", c.headers, reply, c.status)
				} else if c.status != 412 {
					reply.WantHeader("ETag", `"v1"`)
				}
			}
		}
	})
}
