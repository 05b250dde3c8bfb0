package origin

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
)

// Reply is an origin's answer, and what may be done with it.
type Reply struct {
	// Entry's Origin.Status is 0 for 200.
	entry.Entry
	// Status is that of the last hop, or 0 if none came.
	Status int
	// NotModified says that Entry has no Value, and is the request's Stored updated
	// by a 304. Such a reply may always be stored.
	NotModified bool
	// Relayable comes with an *Error. Entry then holds the origin's status, headers
	// and body.
	Relayable bool
	// Unstored is the Cache-Status detail of a reply that may not be stored. With
	// "tags", the reply has tags that Entry does not list.
	Unstored string
	// Private says that the reply is for one caller only.
	Private bool
	// Release gives Value's memory back. It is nil if there is none.
	Release func()
}

// A chain is what the redirects that were followed demand of the final reply.
type chain struct {
	redirects int
	verdict   verdict
	tags      entry.Tags
	tagsLost  bool // there were tags that can't be kept
}

func (c *chain) addRedirect(l *Loader, status int, h header) {
	otherwise := unlimited
	if status != http.StatusMovedPermanently && status != http.StatusPermanentRedirect {
		otherwise.setLifetime(l.TTL, 0)
	}
	c.redirects++
	c.verdict = strictest(c.verdict, judge(h, otherwise))
	c.addTags(h)
}

func (c *chain) addTags(h header) {
	tags, err := h.tags()
	if err == nil && c.tags != "" {
		tags, err = entry.ParseTags(string(c.tags+","+tags), "")
	}
	c.tags = tags
	c.tagsLost = c.tagsLost || err != nil
}

// describe sets what the reply says of its body, and for a passthrough loader the
// headers to keep.
func (r *Reply) describe(l *Loader, h header) error {
	if r.Status != http.StatusOK {
		r.Origin.Status = r.Status
	}
	if err := r.Label(h.first("Content-Type"), h.list("Content-Encoding")); err != nil {
		return err
	}
	return r.keepHeaders(l, h)
}

func (r *Reply) keepHeaders(l *Loader, h header) (err error) {
	// By our clock and not by the reply's Date, since the origin's clock may differ.
	r.Origin.Date = time.Now().Add(-h.age()).Unix()
	if !l.Passthrough() {
		return nil
	}
	r.Origin.Headers, err = h.kept()
	return err
}

// judgeValue decides how a 200, 203 or 204 is stored.
func (r *Reply) judgeValue(l *Loader, h header, c *chain) {
	// Behind a redirect, validators would be sent to whichever target it has next
	// time, which may have equal ones and another body.
	if c.redirects == 0 {
		r.keepValidators(h)
	}
	c.addTags(h)
	v := fallback(l.TTL, l.StaleWhileRevalidate, l.StaleIfError)
	if !l.ForceTTL {
		v = strictest(judge(h, v), c.verdict)
	}
	r.apply(v, c)
}

// judgeNotFound decides whether a 404 or 410 is remembered. It keeps the tags, so
// that a purge ends it as it would the value, and it is never served stale.
func (r *Reply) judgeNotFound(l *Loader, h header, c *chain) {
	c.addTags(h)
	v := strictest(judge(h, fallback(l.NegativeTTL, 0, 0)), c.verdict)
	v.staleWhileRevalidate, v.staleIfError = 0, 0
	r.apply(v, c)
	if r.Unstored == "no-lifetime" {
		r.Unstored = "not-found"
	}
}

// renewal returns the stored entry as a 304 updates it (RFC 9111, 4.3.4). It returns
// nil if the 304 is about another version, or if the result may not be stored.
func renewal(l *Loader, stored *entry.Meta, h header) *Reply {
	if etag := h.first("Etag"); etag != "" && stored.Origin.ETag != "" && !weakMatch(etag, stored.Origin.ETag) {
		return nil
	}
	r := &Reply{Entry: entry.Entry{Meta: *stored.Clone()}, Status: http.StatusNotModified, NotModified: true}
	r.keepValidators(h)

	c := chain{tags: r.Tags}
	if h.hasTags() {
		c.tags = ""
		c.addTags(h)
	}
	merged := merge(r.Origin.Headers, h)
	if r.keepHeaders(l, merged) != nil {
		return nil
	}

	v := fallback(r.Origin.Lifetime, r.StaleWhileRevalidate, r.StaleIfError)
	switch {
	case l.ForceTTL:
		v = fallback(l.TTL, l.StaleWhileRevalidate, l.StaleIfError)
	case merged.has("Cache-Control"): // it replaces the one that the stored windows came from
		v = judge(merged, fallback(r.Origin.Lifetime, l.StaleWhileRevalidate, l.StaleIfError))
	default:
		v = judge(merged, v)
	}
	r.apply(v, &c)
	if r.Unstored != "" {
		return nil
	}
	return r
}

// merge returns the kept headers as a 304 updates them.
func merge(kept entry.Headers, update header) header {
	var stored header
	for name, value := range kept.All {
		stored = append(stored, Field{name, value})
	}
	// Middleware that compresses, as Express's does, adds to Vary only if there is a
	// body. So a 304 may name less than what the stored body varies by.
	if stored.has("Vary") && !update.directives("Vary").Has("*") {
		update = slices.DeleteFunc(slices.Clone(update), func(f Field) bool { return f.Name == "Vary" })
	}
	return stored.updated(update)
}

// weakMatch compares two ETags, weak or not (RFC 9110, 8.8.3.2).
func weakMatch(a, b string) bool { return strings.TrimPrefix(a, "W/") == strings.TrimPrefix(b, "W/") }

func (r *Reply) keepValidators(h header) {
	if etag := h.first("Etag"); entry.IsLabel(etag) {
		r.Origin.ETag = cmp.Or(etag, r.Origin.ETag)
	}
	if modified := h.first("Last-Modified"); entry.IsLabel(modified) {
		r.Origin.LastModified = cmp.Or(modified, r.Origin.LastModified)
	}
}

// apply gives the entry its tags and times, and says whether it may be stored.
func (r *Reply) apply(v verdict, c *chain) {
	r.Tags = c.tags
	r.Expires = clock.Now().Add(max(v.left, 0))
	// A reply that arrives expired has used up that much of its windows.
	overdue := max(-v.left, 0)
	r.StaleWhileRevalidate = max(v.staleWhileRevalidate-overdue, 0)
	r.StaleIfError = max(v.staleIfError-overdue, 0)
	if r.Revalidatable() {
		r.Origin.Lifetime = v.lifetime
	}
	usable := v.left > 0 || r.Deadline() > r.Expires
	switch {
	case v.private != "":
		r.Unstored, r.Private = v.private, true
	case c.tagsLost:
		r.Unstored = "tags"
	case !usable && v.noCache:
		r.Unstored = "no-cache"
	case !usable:
		r.Unstored = "no-lifetime"
	}
}
