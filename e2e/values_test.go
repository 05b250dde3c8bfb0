package e2e

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
)

func TestValuesComeBackByteForByte(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in := b.Start(t, nil)
		for key, c := range map[string]struct{ body, contentType, encoding string }{
			"empty":     {"", "text/plain", ""},
			"binary":    {everyByte(), "image/png", ""},
			"large":     {strings.Repeat(everyByte()+"x", 12_000), "video/mp4", ""},
			"json":      {`{ "n": 1.0, "n": 9007199254740993 `, "application/json; charset=UTF-8", ""},
			"form":      {"a=1&ttl=1&b=5%+x", "application/x-www-form-urlencoded", ""},
			"multipart": {"before\r\n--b\r\ncontent-disposition: form-data; name=a\r\n\r\n1\r\n--b--\r\nafter", "multipart/form-data; boundary=b", ""},
			"encoded":   {"not really gzip", "text/plain", "gzip"},
		} {
			headers := []string{"Content-Type: " + c.contentType}
			if c.encoding != "" {
				headers = append(headers, "Content-Encoding: "+c.encoding)
			}
			in.Put("/keys/"+key, c.body, headers...).Want(201)
			chunked, err := in.Try("PUT", "/keys/chunked/"+key, unsized(c.body), headers...)
			harness.Check(t, err)
			chunked.Want(201)
			for _, path := range []string{"/keys/", "/keys/chunked/"} {
				in.Get(path+key, "Accept-Encoding: br").WantValue(c.body).WantHeader("Content-Type", c.contentType).
					WantHeader("Content-Encoding", c.encoding).WantHeader("Content-Length", strconv.Itoa(len(c.body)))
			}
		}
	})
}

func TestPutReplacesTypeEncodingAndTags(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in := b.Start(t, nil)
		in.Put("/keys/k", "v", "Content-Type: text/csv", "Content-Encoding: br", "Cache-Tag: a", "X-Other: 1").Want(201)
		in.Get("/keys/k").WantHeader("Cache-Tag", "a").WantHeader("X-Other", "")
		in.Put("/keys/k", "v").Want(204)
		in.Get("/keys/k").WantHeader("Content-Type", "application/octet-stream").
			WantHeader("Content-Encoding", "").WantHeader("Cache-Tag", "")
		wantCounts(t, in.Delete("/keys?tag=a"), counts{"deleted": 0})
	})
}

func TestTagsComeInEitherHeader(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in := b.Start(t, nil)
		for i, headers := range [][]string{
			{"Cache-Tag: a,b"}, {"Cache-Tag: a , b"}, {"Surrogate-Key: a  b"}, {"Cache-Tag: a", "Cache-Tag: b"},
		} {
			target := "/keys/" + strconv.Itoa(i)
			in.Put(target, "v", headers...).Want(201)
			in.Get(target).WantHeader("Cache-Tag", "a,b")
		}
	})
}

func TestCurlUploads(t *testing.T) {
	curl := harness.Need(t, "curl", "install the curl package")
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in := b.Start(t, nil)
		const form = "a=1&ttl=1&b=5%+x"
		command(t, in, "", curl, "-fsS", "-X", "PUT", "-d", form, in.URL+"/keys/form?ttl=60")
		in.Get("/keys/form").WantValue(form)
		wantLifetime(t, in, "form", time.Minute)

		piped := strings.Repeat(everyByte(), 5000)
		command(t, in, piped, curl, "-fsS", "-T", "-", in.URL+"/keys/piped")
		in.Get("/keys/piped").WantValue(piped)
	})
}

func TestExpectContinue(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in := b.Start(t, env{"MAX_VALUE": "1000"})
		conn := in.Dial().Begin("PUT", "/keys/k", "Content-Length: 2", "Expect: 100-continue")
		conn.Reply().Want(100)
		conn.Send("ok").Reply().Want(201)
		conn.Begin("PUT", "/keys/k", "Content-Length: 1001", "Expect: 100-continue").Reply().WantProblem(413, "MAX_VALUE")
		in.Get("/keys/k").WantValue("ok")
	})
}

func TestBrokenOffUploadChangesNothing(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in := b.Start(t, nil)
		putAll(in, "old")
		const chunked = "Transfer-Encoding: chunked"
		for _, c := range []struct{ framing, sent string }{
			{"Content-Length: 1000", "0123456789"},
			{"Content-Length: 1000", ""},
			{"Content-Length: 1000000", strings.Repeat("x", 500_000)},
			{chunked, "3e8\r\n0123456789"},
			{chunked, "a\r\n0123456789\r\n"},
			{chunked, "a\r\n0123456789\r\nzz\r\n"},
			{chunked, ""},
		} {
			for _, key := range []string{"old", "new"} {
				wantNoText(t, in.Dial().Begin("PUT", "/keys/"+key, c.framing).Send(c.sent).BreakOff(), "HTTP/1.1 2")
			}
			in.Get("/keys/old").WantValue("old")
			in.Get("/keys/new").Want(404)
		}
		batch := entriesBody(`{"key":"new","value":"v"}`)
		in.Dial().Begin("POST", "/batch/put", "Content-Length: 1000").Send(batch).BreakOff()
		wantKeys(t, in, "", "old")
	})
}

// Node's fetch fails on a 100 that it did not ask for.
func TestContinueIsSentOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	in := harness.Start(t, env{"MAX_VALUE": "1KiB"})
	dump := entriesBody(numbered(`{"key":"%d","value":"v"}`, 100)...)
	length := "Content-Length: " + strconv.Itoa(len(dump))

	conn := in.Dial()
	wantCounts(t, conn.Begin("PUT", "/dump", length).Send(dump).Reply(), counts{"stored": 100, "skipped": 0})
	conn.Begin("PUT", "/dump", length, "Expect: 100-Continue").Reply().Want(100)
	conn.Send(dump).Reply().Want(200)
	conn.Begin("PUT", "/keys/k", length).Reply().WantProblem(413, "MAX_VALUE")
}
