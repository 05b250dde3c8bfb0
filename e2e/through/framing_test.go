package through

import (
	"io"
	"net/http"
	"strconv"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

// raw sends these bytes as the reply, and closes the connection.
func raw(reply string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			panic(err)
		}
		defer conn.Close()
		_, _ = io.WriteString(conn, reply) // the caller may have left
	}
}

func TestOddFraming(t *testing.T) {
	t.Parallel()
	in, origin := start(t, local, nil, nil)
	const ok, chunks = "HTTP/1.1 200 OK\r\n", "Transfer-Encoding: chunked\r\n\r\n5\r\nvalue\r\n0\r\n"
	for i, c := range []struct {
		reply    string
		status   int
		encoding string
	}{
		{"HTTP/1.0 200 OK\r\n" + chunks + "\r\n", 502, ""},
		{"HTTP/1.0 200 OK\r\n\r\nvalue", 200, ""},
		{ok + "Content-Encoding: gzip\r\nContent-Encoding: br\r\nContent-Length: 5\r\n\r\nvalue", 200, "gzip, br"},
		{ok + "Content-Length: 5\r\nContent-Length: 5\r\n\r\nvalue", 200, ""},
		{ok + "Content-Length: 5\r\nContent-Length: 4\r\n\r\nvalue", 502, ""},
		{ok + "Trailer: X-Forwarded-For\r\n" + chunks + "\r\n", 200, ""},
		{ok + "Trailer: X-Forwarded-For\r\n" + chunks + "X-Forwarded-For: a\r\n\r\n", 200, ""},
		{"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + ok + chunks + "\r\n", 200, ""},
	} {
		origin.Serve(raw(c.reply))
		for _, route := range []string{"through", "keys"} {
			for _, cacheStatus := range []string{loaded, hit} {
				if reply := in.Get("/" + route + "/api/" + route + strconv.Itoa(i)); c.status == 200 {
					wantReply(t, reply, 200, "value", cacheStatus).WantHeader("Content-Encoding", c.encoding)
				} else {
					reply.WantProblem(c.status)
				}
			}
		}
	}
}

func TestDirectivesAfterASemicolonStillForbidStoring(t *testing.T) {
	t.Parallel()
	in, origin := start(t, local, nil, nil)
	for _, header := range []string{
		"Cache-Control: max-age=60; private", "Cache-Control: max-age=60;no-store", "Cache-Control: private;max-age=60", "CDN-Cache-Control: no-store;x=1",
	} {
		for _, body := range []string{"first", "second"} {
			origin.Serve(harness.Respond(200, body, header))
			in.Get("/through/api/a").WantValue(body)
			in.Get("/keys/api/a").WantValue(body)
		}
	}
}
