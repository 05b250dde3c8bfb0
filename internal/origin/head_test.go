package origin

import (
	"bufio"
	"net/http"
	"strings"
	"testing"

	"github.com/nexcached/nexcached/internal/entry"
)

// net/http is the oracle: where both take a head, they agree on where the body ends.
func FuzzHead(f *testing.F) {
	for _, reply := range []string{
		message(200, "v", "Cache-Control: max-age=60; private", `Cache-Groups: "a", "b";x`, "Link: <a>", "Expires: 0"), chunkedHead,
		"HTTP/1.0 404\nContent-Length: 1, 1\nA: b\n c\n\n", message(429, "", "Retry-After: Thu, 18 Aug 2050 02:10:00 GMT"),
	} {
		f.Add(reply)
	}
	l := newLoader(f, "http://a/api/{+key}")
	f.Fuzz(func(t *testing.T, reply string) {
		var ours head
		reader := bufio.NewReaderSize(strings.NewReader(reply), maxHead)
		if _, err := peekHead(reader); err != nil || ours.parse(reader) != nil {
			return
		}
		if theirs, err := http.ReadResponse(bufio.NewReader(strings.NewReader(reply)), nil); err == nil {
			defer theirs.Body.Close()
			hasBody := ours.status >= 200 && ours.status != 204 && ours.status != 304
			if theirs.StatusCode != ours.status || hasBody && (theirs.ContentLength != max(ours.length, -1) || (theirs.TransferEncoding != nil) != (ours.length == chunked)) {
				t.Fatalf("we read status %d and length %d, and net/http %+v", ours.status, ours.length, theirs)
			}
		}
		r, err := newReply(l, &Request{}, &ours, &redirects{verdict: unlimited})
		if err != nil {
			return
		}
		// What is kept is sent again with no check.
		if checked, err := entry.NewHeaders(r.Origin.Headers.All); err != nil || checked != r.Origin.Headers {
			t.Fatalf("%q was kept: %v", r.Origin.Headers, err)
		}
		template, values := r.Origin.Headers.Split(nil, nil)
		if joined := entry.AppendJoined(nil, string(template), string(values)); string(joined) != string(r.Origin.Headers) {
			t.Fatalf("%q came back from its template as %q", r.Origin.Headers, joined)
		}
		l.KeyOf("k", ours.header.first("Link"))
	})
}
