package loader

import (
	"net/http"
	"strings"
	"time"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/cachecontrol"
	"github.com/nexcached/nexcached/internal/duration"
)

// A reply is a loader's answer, and what may be done with it.
type reply struct {
	cache.Entry
	status   int
	unstored string // why it may not be stored, if so
	private  bool   // it is for one caller only
	release  func() // gives Value's memory back
}

func (r *reply) judgeValue(h headers, o *Options) (err error) {
	if err := r.Label(string(h.ContentType()), h.list("Content-Encoding")); err != nil {
		return err
	}
	if r.Tags, err = h.tags(); err != nil {
		return err
	}
	r.StaleWhileRevalidate, r.StaleIfError = o.StaleWhileRevalidate, o.StaleIfError
	if o.ForceTTL {
		r.Expires = cache.Now().Add(o.TTL)
		return nil
	}
	directives := cachecontrol.Directives(h.list("Cache-Control"))
	r.judge(h, directives, o.TTL)
	if window, named := directives.Seconds("stale-while-revalidate"); named {
		r.StaleWhileRevalidate = window
	}
	if window, named := directives.Seconds("stale-if-error"); named {
		r.StaleIfError = window
	}
	if directives.Has("must-revalidate") || directives.Has("proxy-revalidate") {
		r.StaleWhileRevalidate, r.StaleIfError = 0, 0
	}
	return nil
}

// judgeNotFound keeps the reply's tags, so that a purge ends a remembered 404 as
// it would the value. One whose tags can't be kept is not remembered.
func (r *reply) judgeNotFound(h headers, o *Options) {
	var err error
	r.NotFound = true
	r.Tags, err = h.tags()
	r.judge(h, cachecontrol.Directives(h.list("Cache-Control")), o.NegativeTTL)
	if r.unstored == "no-lifetime" || err != nil {
		r.unstored = "not-found"
	}
}

// judge decides whether a reply may be shared and stored, and until when.
func (r *reply) judge(h headers, directives cachecontrol.Directives, otherwise time.Duration) {
	life, named := lifetime(h, directives)
	if !named {
		life = otherwise
	}
	r.Expires = cache.Now().Add(max(life, 0))
	switch {
	case directives.Has("private"):
		r.unstored, r.private = "private", true
	case directives.Has("no-store"):
		r.unstored, r.private = "no-store", true
	case h.setsCookie():
		r.unstored, r.private = "set-cookie", true
	case cachecontrol.Directives(h.list("Vary")).Has("*"):
		r.unstored, r.private = "vary", true
	case directives.Has("no-cache"):
		r.unstored = "no-cache"
	case life <= 0:
		r.unstored = "no-lifetime"
	}
}

// lifetime is what is left of the life that a reply names (RFC 9111, 4.2).
func lifetime(h headers, directives cachecontrol.Directives) (life time.Duration, named bool) {
	if life, named = directives.Seconds("s-maxage"); !named {
		life, named = directives.Seconds("max-age")
	}
	if !named {
		lines := h.PeekAll("Expires")
		if len(lines) == 0 {
			return 0, false
		}
		expires, err := parseDate(lines[0])
		if err != nil {
			return 0, true // such as "0": already expired
		}
		date, err := parseDate(h.Peek("Date"))
		if err != nil {
			date = time.Now()
		}
		life = min(max(expires.Sub(date), 0), duration.Max)
	}
	age, _, _ := strings.Cut(h.list("Age"), ",")
	return life - cachecontrol.Seconds(strings.TrimSpace(age)), true
}

// parseDate takes either case, as a cache should (RFC 9111, 4.2).
func parseDate(text []byte) (time.Time, error) { return http.ParseTime(strings.ToUpper(string(text))) }
