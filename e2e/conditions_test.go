package e2e

import (
	"strconv"
	"testing"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
)

func TestETagHashesBytesTypeAndEncoding(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in, other := b.Start(t, nil), b.Start(t, nil)
		seen := map[string]bool{}
		for _, c := range [][]string{
			{"a"}, {"b"}, {""},
			{"a", "Content-Type: text/plain"},
			{"a", "Content-Type: text/plain", "Content-Encoding: br"},
			{"a", "Content-Type: text/plainbr"},
			{"bra", "Content-Type: text/plain"},
		} {
			etag := in.Put("/keys/k", c[0], c[1:]...).Header.Get("ETag")
			if seen[etag] {
				t.Errorf("%q has the ETag of another value", c)
			}
			seen[etag] = true
			other.Put("/keys/elsewhere?ttl=1h", c[0], append(c[1:], "Cache-Tag: t")...).WantHeader("ETag", etag)
		}
	})
}

func TestConditionalRead(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in := b.Start(t, nil)
		etag := in.Put("/keys/k", "v").Header.Get("ETag")
		for condition, status := range map[string]int{etag: 304, "W/" + etag: 304, `"x", ` + etag: 304, "*": 304, `"x"`: 200} {
			for _, method := range []string{"GET", "HEAD"} {
				secondsLeft(t, in.Do(method, "/keys/k", "", "If-None-Match: "+condition).Want(status).WantHeader("ETag", etag))
			}
		}
		in.Get("/keys/absent", "If-None-Match: *").Want(404)
	})
}

func TestConditionalWrite(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in := b.Start(t, nil)
		etag := in.Put("/keys/k", "old").Header.Get("ETag")
		for i, c := range []struct {
			before, method, condition string
			status                    int
			after                     string
		}{
			{"old", "PUT", "If-Match: " + etag, 204, "new"},
			{"old", "PUT", `If-Match: "x", ` + etag, 204, "new"},
			{"old", "PUT", "If-Match: *", 204, "new"},
			{"old", "PUT", `If-Match: "x"`, 412, "old"},
			{"old", "PUT", "If-Match: W/" + etag, 412, "old"},
			{"old", "PUT", "If-None-Match: *", 412, "old"},
			{"", "PUT", "If-None-Match: *", 201, "new"},
			{"", "PUT", "If-Match: *", 412, ""},
			{"", "PUT", "If-Match: " + etag, 412, ""},
			{"old", "DELETE", "If-Match: " + etag, 204, ""},
			{"old", "DELETE", `If-Match: "x"`, 412, "old"},
			{"", "DELETE", "If-Match: " + etag, 412, ""},
		} {
			target := "/keys/" + strconv.Itoa(i)
			if c.before != "" {
				in.Put(target, c.before).Want(201)
			}
			in.Do(c.method, target, map[string]string{"PUT": "new"}[c.method], c.condition).Want(c.status)
			if c.after == "" {
				in.Get(target).Want(404)
			} else {
				in.Get(target).WantValue(c.after)
			}
		}
	})
}

func TestACounterThatMustBePresent(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in := b.Start(t, nil)
		in.Post("/incr/n", "", "If-Match: *").WantProblem(412)
		in.Get("/keys/n").Want(404)
		in.Put("/keys/n?ttl=1h", "41").Want(201)
		in.Post("/incr/n", "", "If-Match: *").WantValue("42")
		in.Post("/incr/n", "", "If-Match: *", "Lease: 1").WantProblem(400, "Lease")
		wantLifetime(t, in, "n", time.Hour)
	})
}

func TestCounter(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in := b.Start(t, nil)
		in.Post("/incr/a/b?ttl=1h", "").WantValue("1")
		in.Post("/incr/a%2Fb?by=41&ttl=2h", "").WantValue("42")
		in.Post("/incr/a/b?by=-50", "").WantValue("-8")
		in.Post("/incr/a/b?by=0", "").WantValue("-8")
		for _, by := range []string{"1.5", "one", "9223372036854775808"} {
			in.Post("/incr/a/b?by="+by, "").WantProblem(400, "by")
		}
		in.Get("/keys/a/b").WantValue("-8")
		wantLifetime(t, in, "a/b", time.Hour)

		in.Put("/keys/big", "9007199254740992").Want(201)
		in.Post("/incr/big", "").WantValue("9007199254740993")
		for _, c := range []struct{ value, by, cause string }{
			{"text", "1", "integer"},
			{"1.5", "1", "integer"},
			{"", "1", "integer"},
			{"9223372036854775807", "1", "overflow"},
			{"-9223372036854775808", "-1", "overflow"},
		} {
			in.Put("/keys/k", c.value)
			in.Post("/incr/k?by="+c.by, "").WantProblem(409, c.cause)
			in.Get("/keys/k").WantValue(c.value)
		}
	})
}
