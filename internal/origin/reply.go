package origin

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
)

// Reply is the head of an origin's answer, and what may be done with it.
type Reply struct {
	// Meta is the entry that the reply would make, but for its Key.
	entry.Meta
	// Status is that of the last hop. With 304, Meta is the request's Stored as that
	// updates it, and may be stored.
	Status int
	// Body must be closed. It is nil after a 304, and if the reply is no value and can't be relayed.
	Body Body
	// Length is the body's, or negative if the head does not say.
	Length int64

	// Unstored is the Cache-Status detail of a reply that may not be stored. With
	// "tags", the reply has tags that Meta does not list.
	Unstored string
	// Private says that the reply is for the one request that caused it.
	Private bool
	// Cookies are for that request too, whether or not the reply is.
	Cookies []string
	// RetryAfter is how long a 429 or a 503 asks to be left alone.
	RetryAfter time.Duration
	// Invalidates are the groups that a write has changed (RFC 9875).
	Invalidates entry.Tags
}

// Denies reports whether the origin has refused the request's credentials, or its right to this URL.
func (r *Reply) Denies() bool {
	return r.Status == http.StatusUnauthorized || r.Status == http.StatusForbidden
}

// redirects is what the redirects that were followed demand of the final reply.
type redirects struct {
	count    int
	verdict  verdict
	tags     entry.Tags
	tagsLost bool // there were tags that can't be kept
}

func (rs *redirects) add(l *Loader, req *Request, h *head) {
	otherwise := unlimited
	if h.status != http.StatusMovedPermanently && h.status != http.StatusPermanentRedirect {
		otherwise.setLifetime(l.defaults(req).lifetime, 0)
	}
	rs.count++
	rs.verdict = strictest(rs.verdict, judge(req, h.status, h.header, otherwise))
	rs.addTags(h.header)
}

func (rs *redirects) addTags(h header) {
	tags, err := h.tags()
	if err == nil && rs.tags != "" {
		tags, err = entry.ParseTags(string(rs.tags+","+tags), "")
	}
	rs.tags = tags
	rs.tagsLost = rs.tagsLost || err != nil
}

// noType stands for an absent Content-Type: see entry.KeepsHeader.
var noType = []string{""}

// newReply judges a final head. After an error it has no usable type or headers.
func newReply(l *Loader, req *Request, h *head, rs *redirects) (*Reply, error) {
	r := &Reply{Status: h.status, Length: h.length}
	if r.Status != http.StatusOK {
		r.Origin.Status = r.Status
	}
	if r.Status == http.StatusTooManyRequests || r.Status == http.StatusServiceUnavailable {
		r.RetryAfter = h.header.retryAfter()
	}
	switch {
	case req.Write:
		r.Unstored, r.Private = "write", true
		r.Invalidates = h.header.invalidated()
	case r.IsValue():
		r.judgeValue(l, req, h.header, rs)
	default:
		r.judgeOther(l, req, h.header, rs)
	}
	if h.header.first("Content-Type") == "" {
		h.header["Content-Type"] = noType
	}
	if err := r.Label(h.header.first("Content-Type"), h.header.list("Content-Encoding")); err != nil {
		return r, err
	}
	return r, r.keepHeaders(l, h.header)
}

func (r *Reply) keepHeaders(l *Loader, h header) (err error) {
	// By our clock and not by the reply's Date, since the origin's clock may differ.
	r.Origin.Date = time.Now().Add(-h.age()).Unix()
	r.Origin.Dated = 0
	if !l.Passthrough() {
		return nil
	}
	if dated, err := http.ParseTime(h.first("Date")); err == nil && dated.Unix() != r.Origin.Date {
		r.Origin.Dated = max(dated.Unix(), 0)
	}
	r.Origin.Headers, err = h.kept(r.Origin.ETag)
	return err
}

// judgeValue decides how a 200, 203 or 204 is stored.
func (r *Reply) judgeValue(l *Loader, req *Request, h header, rs *redirects) {
	// Behind a redirect, validators would be sent to whichever target it has next time,
	// which may have equal ones and another body. On a POST they would be preconditions.
	if rs.count == 0 && req.isGet() {
		r.keepValidators(h)
	}
	rs.addTags(h)
	v := l.defaults(req)
	if !l.ForceTTL {
		v = strictest(judge(req, r.Status, h, v), rs.verdict)
	}
	if l.Passthrough() && strings.HasPrefix(strings.ToLower(h.first("Content-Type")), "text/event-stream") {
		v.private = cmp.Or(v.private, "streamed")
	}
	r.apply(v, rs)
}

// judgeOther decides whether any other answer is remembered. It keeps the tags, so that
// a purge ends it as it would a value, and it is never served stale.
func (r *Reply) judgeOther(l *Loader, req *Request, h header, rs *redirects) {
	rs.addTags(h)
	var otherwise verdict
	if r.NotFound() && l.takesDefaults(req) {
		otherwise.setLifetime(l.NegativeTTL, 0)
	}
	v := strictest(judge(req, r.Status, h, otherwise), rs.verdict)
	v.staleWhileRevalidate, v.staleIfError = 0, 0
	r.apply(v, rs)
	switch {
	case r.NotFound() && r.Unstored == "no-lifetime":
		r.Unstored = "not-found"
	case r.NotFound():
	case !l.Passthrough(): // nothing of it is kept, so nothing is private
		r.Unstored, r.Private = "status", false
	case r.Unstored != "" || !mayRemember(r.Status, h):
		r.Unstored = "status"
	}
}

// mayRemember is false for an answer that is about the moment, or about a part or a
// condition that the entry's identity does not name.
func mayRemember(status int, h header) bool {
	switch status {
	case http.StatusNotModified, http.StatusUnauthorized, http.StatusProxyAuthRequired, http.StatusRequestTimeout, http.StatusTooManyRequests:
		return false
	case http.StatusPartialContent:
		return h.has("Content-Range") && !IsByteRange(h.first("Content-Range"))
	}
	return status < http.StatusInternalServerError
}

// renewal returns req's stored entry as a 304 updates it (RFC 9111, 4.3.4). It returns
// nil if the 304 is about another version, or if the result may not be stored.
func renewal(l *Loader, req *Request, h header) *Reply {
	stored := req.Stored
	if etag := h.first("Etag"); etag != "" && stored.Origin.ETag != "" && !weakMatch(etag, stored.Origin.ETag) {
		return nil
	}
	r := &Reply{Meta: *stored, Status: http.StatusNotModified}
	r.keepValidators(h)

	rs := redirects{tags: r.Tags}
	if h.hasTags() {
		rs.tags = ""
		rs.addTags(h)
	}
	merged := merge(r.Origin.Headers, h)
	if r.keepHeaders(l, merged) != nil {
		return nil
	}

	v, status := l.defaults(req), cmp.Or(r.Origin.Status, http.StatusOK)
	switch {
	case l.ForceTTL:
	case merged.has("Cache-Control"): // it replaces the one that the stored windows came from
		v.setLifetime(r.Origin.Lifetime, 0)
		v = judge(req, status, merged, v)
	default:
		v = judge(req, status, merged, fallback(r.Origin.Lifetime, r.StaleWhileRevalidate, r.StaleIfError))
	}
	r.apply(v, &rs)
	if r.Unstored != "" {
		return nil
	}
	return r
}

// merge returns the kept headers as a 304 updates them.
func merge(kept entry.Headers, update header) header {
	merged := header{}
	for name, value := range kept.All {
		name = http.CanonicalHeaderKey(name)
		merged[name] = append(merged[name], value)
	}
	for name, values := range update {
		if name == "Content-Type" { // the stored body keeps its own
			continue
		}
		// Middleware that compresses, as Express's does, adds to Vary only if there is a
		// body. So a 304 may name less than what the stored body varies by.
		if name != "Vary" || !merged.has("Vary") || update.directives("Vary").Has("*") {
			merged[name] = values
		}
	}
	return merged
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
func (r *Reply) apply(v verdict, rs *redirects) {
	r.Tags = rs.tags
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
	case rs.tagsLost:
		r.Unstored = "tags"
	case !usable && v.noCache:
		r.Unstored = "no-cache"
	case !usable:
		r.Unstored = "no-lifetime"
	}
}
