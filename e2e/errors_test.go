package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

func TestUnknownParametersAreRefused(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in := b.Start(t, nil)
		putAll(in, "k")
		for _, c := range []struct{ method, target, body, name string }{
			{"PUT", "/keys/k?tll=5", "new", "tll"},
			{"PUT", "/keys/k?load=never", "new", "load"},
			{"GET", "/keys/search?query=x", "", "query"},
			{"GET", "/keys/k?ttl=5", "", "ttl"},
			{"GET", "/keys/k?load=maybe", "", "load"},
			{"GET", "/keys/k?flag", "", "flag"},
			{"DELETE", "/keys/k?prefix=k", "", "prefix"},
			{"POST", "/incr/n?step=2", "", "step"},
			{"GET", "/keys?perfix=k", "", "perfix"},
			{"DELETE", "/keys?all=true&dry_run=true", "", "dry_run"},
			{"POST", "/batch/get?touch=1h", keysBody("k"), "touch"},
			{"POST", "/batch/put?ttl=1h", entriesBody(`{"key":"k","value":"new"}`), "ttl"},
			{"POST", "/batch/delete?all=true", keysBody("k"), "all"},
			{"GET", "/dump?prefix=k", "", "prefix"},
			{"GET", "/stats?reset=1", "", "reset"},
		} {
			in.Do(c.method, c.target, c.body).WantProblem(400, c.name)
		}
		in.Get("/keys/k").WantValue("k")
		wantKeys(t, in, "", "k")
	})
}

func TestWrongMethodOrPath(t *testing.T) {
	t.Parallel()
	in := harness.Start(t, nil)
	for _, c := range []struct {
		method, target string
		allowed        []string
	}{
		{"POST", "/keys/a/b", []string{"GET", "HEAD", "PUT", "DELETE"}},
		{"PATCH", "/keys/k", []string{"GET", "HEAD", "PUT", "DELETE"}},
		{"PURGE", "/keys/k", []string{"GET", "HEAD", "PUT", "DELETE"}},
		{"PUT", "/keys", []string{"GET", "DELETE"}},
		{"GET", "/incr/k", []string{"POST"}},
		{"GET", "/batch/get", []string{"POST"}},
		{"DELETE", "/dump", []string{"GET", "PUT", "POST"}},
		{"POST", "/healthz", []string{"GET"}},
	} {
		allow := strings.Join(in.Do(c.method, c.target, "").WantProblem(405).Header.Values("Allow"), ",")
		harness.WantText(t, allow, c.allowed...)
		wantNoText(t, allow, c.method)
	}
	for _, target := range []string{"/key/k", "/keysk", "/stats/", "/batch"} {
		in.Get(target).WantProblem(404)
	}
}

func TestMalformedRequestGetsAProblemThatQuotesNothing(t *testing.T) {
	t.Parallel()
	in := harness.Start(t, env{"LOG_LEVEL": "debug"})
	const credential = "Authorization: Bearer hunter2"
	for _, headers := range [][]string{
		{"Content-Length: ten"},
		{"Content-Length: -1"},
		{"Content-Length: 1", "Content-Length: 2"},
		{"a line with no colon"},
		{"Name\x00: value"},
	} {
		reply := in.Dial().Begin("PUT", "/keys/k", append(headers, credential)...).Reply().WantProblem(400)
		wantNoText(t, reply.Body, "hunter2")
	}
	in.Dial().Send("nonsense\r\n\r\n").Reply().WantProblem(400)
	wantKeys(t, in, "")
	in.Stop()
	wantNoText(t, in.Log(), "hunter2")
}

func TestRefusalReachesAClientThatIsStillUploading(t *testing.T) {
	t.Parallel()
	in := harness.Start(t, env{"MAX_VALUE": "1MiB"})
	body := strings.Repeat("x", 4<<20)
	for range 5 {
		in.Put("/keys/k", body).WantProblem(413)
		in.Put("/keys/k?tll=5", body[:1<<20]).WantProblem(400)
		in.Put("/nowhere", body[:1<<20]).WantProblem(404)
		chunked, err := in.Try("PUT", "/keys/k", unsized(body))
		harness.Check(t, err)
		chunked.WantProblem(413)
	}
}

func TestUnreadBodyIsNeverTakenForARequest(t *testing.T) {
	t.Parallel()
	in := harness.Start(t, nil)
	putAll(in, "k")
	const inner = "DELETE /keys/k HTTP/1.1\r\nHost: localhost\r\n\r\n"
	for _, body := range []string{inner, strings.Repeat("\r\n", 4096) + inner, strings.Repeat(inner, 2000)} {
		for _, request := range [][2]string{{"PUT", "/keys/other?tll=5"}, {"GET", "/keys/other"}, {"POST", "/nowhere"}} {
			replies := in.Dial().Begin(request[0], request[1], "Content-Length: "+strconv.Itoa(len(body))).Send(body).BreakOff()
			want(t, fmt.Sprint("replies to ", request), strings.Count(replies, "HTTP/1.1 "), 1)
		}
	}
	in.Get("/keys/k").WantValue("k")
}

func TestWhatARequestWouldIgnoreIsRefused(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in := b.Start(t, nil)
		in.Put("/keys/n", "7", "Cache-Tag: counters").Want(201)
		batch := entriesBody(`{"key":"new","value":"v"}`)
		for _, header := range []string{`If-Match: "0123456789abcdef"`, "If-None-Match: *"} {
			name, _, _ := strings.Cut(header, ":")
			in.Post("/incr/n", "", header).WantProblem(400, name)
			in.Delete("/keys?all=true", header).WantProblem(400, name)
			in.Post("/batch/put", batch, header).WantProblem(400, name)
			in.Post("/batch/delete", keysBody("n"), header).WantProblem(400, name)
			in.Put("/dump", batch, header).WantProblem(400, name)
			in.Post("/dump", "", header).WantProblem(400, name)
		}
		const chunked = "Transfer-Encoding: chunked"
		for _, c := range []struct{ method, target, mend string }{
			{"POST", "/dump", "PUT /dump"},
			{"POST", "/incr/n", "by="},
			{"DELETE", "/keys?all=true", "/batch/delete"},
		} {
			in.Do(c.method, c.target, "5").WantProblem(400, c.mend)
			in.Dial().Begin(c.method, c.target, chunked).Send("1\r\n5\r\n0\r\n\r\n").Reply().WantProblem(400, c.mend)
			asked := in.Dial().Begin(c.method, c.target, chunked, "Expect: 100-continue")
			want(t, "interim status", asked.Reply().Status, 100)
			asked.Send("1\r\n5\r\n0\r\n\r\n").Reply().WantProblem(400, c.mend)
		}
		in.Post("/incr/n", "", "Cache-Tag: other").WantProblem(400, "Cache-Tag")
		in.Post("/batch/put", "\x1f\x8b", "Content-Encoding: gzip").WantProblem(400, "uncompressed")
		in.Put("/dump", "\x1f\x8b", "Content-Encoding: gzip").WantProblem(400, "uncompressed")

		wantKeys(t, in, "", "n")
		in.Post("/incr/n", "").WantValue("8")
		in.Dial().Begin("POST", "/incr/n", chunked).Send("0\r\n\r\n").Reply().WantValue("9")
		asked := in.Dial().Begin("POST", "/incr/n", chunked, "Expect: 100-continue")
		want(t, "interim status", asked.Reply().Status, 100)
		asked.Send("0\r\n\r\n").Reply().WantValue("10")
		wantKeys(t, in, "tag=counters", "n")
	})
}
