package api

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nexcached/nexcached/internal/cachecontrol"
	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/duration"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/memory"
	"github.com/nexcached/nexcached/internal/view"
)

var entries = sync.Pool{New: func() any { return new(entry.Entry) }}

func (a *API) put(w exchange, r *http.Request) error {
	e := entries.Get().(*entry.Entry)
	defer entries.Put(e)
	p := parse(w, r, "ttl", "key")
	ttl := p.describe(&e.Meta, a.TTL)
	cond := condition(w)
	cond.Lease = p.lease()
	if w.HasRequestHeader("Content-Range") { // or a part would be stored as the whole (RFC 9110, 14.5)
		p.reject(errors.New("a PUT replaces the whole value; leave Content-Range out"))
	}
	if p.err != nil {
		return p.err
	}

	if short := r.ContentLength >= 0 && r.ContentLength <= memory.Small; !short && (cond.Lease != "" || cond.NamesETags()) {
		// A write that is bound to be refused takes no memory for its body.
		if err := a.Store.Check(r.Context(), &e.Meta, cond); err != nil {
			return blameWeakETag(w, err)
		}
	}
	body, err := a.Uploads.ReadAll(r.Context(), r.Body, r.ContentLength, a.MaxValue)
	if err != nil {
		return err
	}
	defer body.Release()
	e.Value, e.Expires = body.B, clock.Now().Add(ttl)
	written, err := a.Store.Put(r.Context(), e, cond)
	if err != nil {
		return blameWeakETag(w, err)
	}
	addETag(w, written.ETag)
	if written.Created {
		w.WriteHeader(http.StatusCreated)
	} else {
		w.WriteHeader(http.StatusNoContent)
	}
	return nil
}

// describe reads a PUT's key and attributes into m, and returns its lifetime.
func (p *params) describe(m *entry.Meta, ttl time.Duration) time.Duration {
	*m = entry.Meta{Key: p.key()}
	var err error
	m.Tags, err = entry.ParseTags(p.exchange.RequestHeader("Cache-Tag"), p.exchange.RequestHeader("Surrogate-Key"))
	p.reject(err)
	p.reject(m.Label(p.exchange.RequestHeader("Content-Type"), p.exchange.RequestHeader("Content-Encoding")))

	directives := cachecontrol.Directives(p.exchange.RequestHeader("Cache-Control"))
	m.StaleWhileRevalidate = p.seconds(directives, "stale-while-revalidate", 0)
	m.StaleIfError = p.seconds(directives, "stale-if-error", 0)
	if _, given := p.get("ttl"); given {
		return p.lifetime("ttl", ttl)
	}
	ttl = p.seconds(directives, "max-age", ttl)
	if ttl == 0 {
		p.reject(errors.New("max-age must be above zero; to remove a key, use DELETE"))
	}
	return ttl
}

// seconds reads a directive's argument, which may have a fraction.
func (p *params) seconds(directives cachecontrol.Directives, name string, otherwise time.Duration) time.Duration {
	text, given := directives.Argument(name)
	if !given {
		return otherwise
	}
	seconds, err := strconv.ParseFloat(text, 64)
	if err != nil || strings.Trim(text, "0123456789.") != "" {
		p.reject(fmt.Errorf("%s in Cache-Control must be a number of seconds, such as 90 or 1.5", name))
		return otherwise
	}
	return time.Duration(min(seconds, duration.Max.Seconds()) * float64(time.Second))
}

func (a *API) delete(w exchange, r *http.Request) error {
	p := parse(w, r, "key")
	key, lease := p.key(), p.lease()
	if lease != "" {
		p.forbid("with Lease it only gives up the lease", "If-Match", "If-None-Match")
	}
	if p.err != nil {
		return p.err
	}
	var err error
	if lease != "" {
		err = a.Store.EndLease(r.Context(), key, lease)
	} else {
		_, err = a.Store.Delete(r.Context(), key, condition(w))
	}
	if err != nil {
		return blameWeakETag(w, err)
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (a *API) incr(w exchange, r *http.Request) error {
	p := parse(w, r, "by", "ttl", "key")
	key, by, ttl := p.key(), p.integer("by", math.MinInt64, math.MaxInt64, 1), p.lifetime("ttl", a.TTL)
	var expires clock.Instant // zero forbids a new counter
	if w.RequestHeader("If-Match") == "*" {
		p.forbid("a counter's only condition is If-Match: *", "If-None-Match", "Lease")
	} else {
		p.unconditional()
		expires = clock.Now().Add(ttl)
	}
	p.forbid("to tag a counter, PUT its first value", "Cache-Tag", "Surrogate-Key")
	p.noBody("give the amount as ?by=")
	if p.err != nil {
		return p.err
	}
	count, err := a.Store.Incr(r.Context(), key, by, expires)
	if err != nil {
		return err
	}
	buf := scratches.Get().(*scratch)
	defer scratches.Put(buf)
	return sendText(w, entry.CounterType, view.String(strconv.AppendInt(buf[:0], count, 10)))
}
