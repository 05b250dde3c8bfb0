// Package origin is the HTTP client of the loaders. It turns a key and a caller's headers
// into a request, follows redirects, and judges the reply's head by RFC 9111: whether it
// may be shared and stored, for how long, and how it can be revalidated.
//
// What a call or a connection holds is reserved from its loader's memory. Queueing, sharing
// a load between reads, and storing or streaming the body belong to package readthrough.
package origin

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/nexcached/nexcached/internal/secret"
)

// Loader is one loader's settings.
type Loader struct {
	// Name is fit for a metric's label. Prefix begins the keys that it loads.
	Name, Prefix string
	// Named is false for the loaders of LOADER_URL, which share one Concurrency and one Rate.
	Named bool

	URL   Template
	Proxy *url.URL                  // may be nil
	Own   *secret.Value[OwnHeaders] // may be nil
	// IgnoreHeaders are sent on and are no part of an identity. They are in canonical form.
	IgnoreHeaders []string

	Timeout     time.Duration
	Concurrency int
	Rate        *rate.Limiter // may be nil

	Writes bool
	// CachePost are the paths, under URL, at and below which a POST is a read.
	CachePost []string

	// These hold where a reply names none of its own, or always under ForceTTL.
	TTL, NegativeTTL                   time.Duration
	StaleWhileRevalidate, StaleIfError time.Duration
	ForceTTL                           bool
	// OwnTTL says that TTL was set for this loader, and not inherited.
	OwnTTL bool
}

// Passthrough reports whether the URL has {+key}. Such a loader's entries keep the
// origin's headers, and any answer of the origin can be relayed.
func (l *Loader) Passthrough() bool { return l.URL.reserved }

// CachesPost reports whether a POST to key, which has the loader's prefix, may be a read.
// It compares whole segments, since /searches may create what /search finds.
func (l *Loader) CachesPost(key string) bool {
	path, _, _ := strings.Cut(strings.TrimPrefix(key[len(l.Prefix):], "/"), "?")
	return slices.ContainsFunc(l.CachePost, func(prefix string) bool {
		rest, found := strings.CutPrefix(path, prefix)
		return found && (rest == "" || rest[0] == '/' || prefix == "" || strings.HasSuffix(prefix, "/"))
	})
}

// Check returns ErrKeyEscapes if a call for key would. The key has the loader's prefix.
func (l *Loader) Check(key string) error {
	_, err := l.URL.expand(make([]byte, 0, 256), key[len(l.Prefix):])
	return err
}

// takesDefaults is false for one user's read, unless the operator has asked to cache
// just this API, or POSTs to this path. Such replies often name no lifetime, and change at any time.
func (l *Loader) takesDefaults(req *Request) bool {
	return l.OwnTTL || l.ForceTTL || !req.isGet() || !req.Personal()
}

// defaults is the verdict on a value whose reply names no times.
func (l *Loader) defaults(req *Request) verdict {
	if !l.takesDefaults(req) {
		return fallback(0, 0, l.StaleIfError)
	}
	return fallback(l.TTL, l.StaleWhileRevalidate, l.StaleIfError)
}

// Host returns the origin's host and port, for the log.
func (l *Loader) Host() string { return l.URL.origin.Host }

// SettingPrefix is how the names of the loader's environment variables begin.
func (l *Loader) SettingPrefix() string {
	if !l.Named {
		return "NEXCACHED_LOADER_"
	}
	return "NEXCACHED_LOADER_" + strings.ToUpper(strings.ReplaceAll(l.Name, "-", "_")) + "_"
}

// TimedOut returns the error of a call that took longer than Timeout.
func (l *Loader) TimedOut() *Error {
	return &Error{
		Reason:  fmt.Sprintf("the loader did not answer within %sTIMEOUT (%s)", l.SettingPrefix(), l.Timeout),
		Timeout: true, Transient: true,
	}
}
