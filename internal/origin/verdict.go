package origin

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/nexcached/nexcached/internal/cachecontrol"
	"github.com/nexcached/nexcached/internal/duration"
	"github.com/nexcached/nexcached/internal/entry"
)

// A verdict is what a reply's headers allow a shared cache to do (RFC 9111).
type verdict struct {
	// private is the Cache-Status detail of a reply for one request only, or empty.
	private string
	noCache bool
	// lifetime counts from when the reply was made. What is left of it now is
	// negative if the reply arrived expired.
	lifetime, left                     time.Duration
	staleWhileRevalidate, staleIfError time.Duration
}

// unlimited restricts nothing.
var unlimited = fallback(duration.Never, duration.Never, duration.Never)

// fallback returns the verdict on a reply that names none of these times.
func fallback(lifetime, staleWhileRevalidate, staleIfError time.Duration) verdict {
	return verdict{lifetime: lifetime, left: lifetime, staleWhileRevalidate: staleWhileRevalidate, staleIfError: staleIfError}
}

// strictest returns what both verdicts allow.
func strictest(a, b verdict) verdict {
	return verdict{
		private:              cmp.Or(a.private, b.private),
		noCache:              a.noCache || b.noCache,
		lifetime:             min(a.lifetime, b.lifetime),
		left:                 min(a.left, b.left),
		staleWhileRevalidate: min(a.staleWhileRevalidate, b.staleWhileRevalidate),
		staleIfError:         min(a.staleIfError, b.staleIfError),
	}
}

// judge returns the verdict on one reply to req. It is v where the reply says nothing.
func judge(req *Request, status int, h header, v verdict) verdict {
	age, personal, understood := h.age(), req.Personal(), status == http.StatusOK
	if h.has("Expires") {
		v.setLifetime(min(max(h.until("Expires"), -duration.Max), duration.Max), age)
	}
	v.obey(h.directives("Cache-Control"), age, personal, understood)
	// These can only restrict: the origin will purge its CDN, and not this cache.
	for _, name := range [...]string{"Cdn-Cache-Control", "Surrogate-Control"} {
		if directives := h.directives(name); directives != "" {
			forCDN := unlimited
			forCDN.obey(directives, age, personal, understood)
			v = strictest(v, forCDN)
		}
	}
	switch {
	case v.private != "":
	case h.has("Set-Cookie"):
		v.private = "set-cookie"
	case req.variesBy(h.directives("Vary")):
		v.private = "vary"
	}
	return v
}

// variesBy reports whether a reply with this Vary depends on more of req than its identity.
func (req *Request) variesBy(vary cachecontrol.Directives) bool {
	return vary.Has("*") || slices.ContainsFunc(req.Extra, func(f Field) bool { return vary.Has(f.Name) })
}

// Suits reports whether another request's reply, with the same identity, can answer req. That
// request may have lacked a header that is no part of an identity, and that the reply varies by.
func (l *Loader) Suits(reply entry.Headers, req *Request) bool {
	if len(req.Extra) == 0 || l.ForceTTL {
		return true
	}
	for name, value := range reply.All {
		if name == "Vary" && req.variesBy(cachecontrol.Directives(value)) {
			return false
		}
	}
	return true
}

// obey replaces whatever the directives name. A personal request's entry can be read
// only with its credentials, so it may hold a private reply.
func (v *verdict) obey(d cachecontrol.Directives, age time.Duration, personal, understood bool) {
	if lifetime, named := maxAge(d); named {
		v.setLifetime(lifetime, age)
	}
	if window, named := d.Seconds("stale-while-revalidate"); named {
		v.staleWhileRevalidate = window
	}
	if window, named := d.Seconds("stale-if-error"); named {
		v.staleIfError = window
	}
	if d.Has("no-cache") {
		v.noCache = true
		v.setLifetime(0, 0)
	}
	if v.noCache || d.Has("must-revalidate") || d.Has("proxy-revalidate") {
		v.staleWhileRevalidate, v.staleIfError = 0, 0
	}
	// Beside must-understand, no-store is for caches that don't know the status (RFC 9111, 5.2.2.3).
	switch {
	case d.Has("private") && !personal:
		v.private = "private"
	case d.Has("no-store") && (!understood || !d.Has("must-understand")):
		v.private = "no-store"
	}
}

func (v *verdict) setLifetime(lifetime, age time.Duration) {
	v.lifetime, v.left = max(lifetime, 0), lifetime-age
}

func maxAge(d cachecontrol.Directives) (_ time.Duration, named bool) {
	argument, named := d.Argument("s-maxage")
	if !named {
		argument, named = d.Argument("max-age")
	}
	argument, _, _ = strings.Cut(argument, "+") // Surrogate-Control may add a grace period, as in 60+600
	return cachecontrol.Seconds(argument), named
}

// age is how long other caches have held the reply.
func (h header) age() time.Duration {
	first, _, _ := strings.Cut(h.first("Age"), ",")
	return cachecontrol.Seconds(strings.TrimSpace(first))
}
