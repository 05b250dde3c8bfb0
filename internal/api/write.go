package api

import (
	"errors"
	"math"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/cachecontrol"
	"github.com/nexcached/nexcached/internal/view"
)

var entries = sync.Pool{New: func() any { return new(cache.Entry) }}

func (a *API) put(w reply, r *http.Request) error {
	p := parse(r, "ttl")
	ttl := a.Codec.TTL
	if maxAge, _ := cachecontrol.Directives(header(r, "Cache-Control")).Seconds("max-age"); maxAge > 0 {
		ttl = maxAge
	}
	ttl = p.lifetime("ttl", ttl)

	e := entries.Get().(*cache.Entry)
	defer entries.Put(e)
	var err error
	e.Key = p.key("/keys/")
	e.Tags, err = cache.ParseTags(header(r, "Cache-Tag"), strings.Join(r.Header["Surrogate-Key"], " "))
	p.reject(err)
	p.reject(e.Label(header(r, "Content-Type"), header(r, "Content-Encoding")))
	if len(r.Header["Content-Range"]) > 0 { // or a part would be stored as the whole (RFC 9110, 14.5)
		p.reject(errors.New("a PUT replaces the whole value; leave Content-Range out"))
	}
	if p.err != nil {
		return p.err
	}

	cond := condition(r)
	body, err := a.Codec.Budget.ReadAll((*upload)(r), r.ContentLength, a.Codec.MaxValue)
	if err != nil {
		return err
	}
	defer body.Release()
	e.Value, e.Expires = body.B, cache.Now().Add(ttl)
	written, err := a.Store.Put(e, cond)
	if err != nil {
		return err
	}

	buf := scratches.Get().(*scratch)
	defer scratches.Put(buf)
	w.AddHeader("ETag", view.String(appendETag(buf[:0], written.ETag)))
	if written.Created {
		w.WriteHeader(http.StatusCreated)
	} else {
		w.WriteHeader(http.StatusNoContent)
	}
	return nil
}

func (a *API) delete(w reply, r *http.Request) error {
	p := parse(r)
	key := p.key("/keys/")
	if p.err != nil {
		return p.err
	}
	if _, err := a.Store.Delete(key, condition(r)); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (a *API) incr(w reply, r *http.Request) error {
	p := parse(r, "by", "ttl")
	key, by, ttl := p.key("/incr/"), p.integer("by", math.MinInt64, math.MaxInt64, 1), p.lifetime("ttl", a.Codec.TTL)
	p.unconditional()
	p.forbid("to tag a counter, PUT its first value", "Cache-Tag", "Surrogate-Key")
	if p.noBody("give the amount as ?by="); p.err != nil {
		return p.err
	}
	count, err := a.Store.Incr(key, by, cache.Now().Add(ttl))
	if err != nil {
		return err
	}
	return sendText(w, cache.CounterType, strconv.FormatInt(count, 10))
}
