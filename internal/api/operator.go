package api

import (
	"net/http"

	"github.com/nexcached/nexcached"
	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/readthrough"
	"github.com/nexcached/nexcached/internal/statuspage"
)

// ScrapeCost is what a request for /metrics holds on the heap.
const ScrapeCost = 256 << 10

func alive(w exchange, r *http.Request) error {
	return sendFixed(w, r, "text/plain; charset=utf-8", "ok\n")
}

func (a *API) ready(w exchange, r *http.Request) error {
	if !a.Ready.Load() {
		return refusal{http.StatusServiceUnavailable, "the instance is restoring its dump or shutting down; retry shortly"}
	}
	return alive(w, r)
}

func spec(w exchange, r *http.Request) error {
	return sendFixed(w, r, "application/yaml", nexcached.OpenAPI)
}

// figures returns the handler that sends what read returns.
func figures[T any](read func() T) handler {
	return func(w exchange, r *http.Request) error {
		if p := parse(w, r); p.err != nil {
			return p.err
		}
		return sendJSON(w, read())
	}
}

func (a *API) prefixes(w exchange, r *http.Request) error {
	p := parse(w, r, "prefix")
	if p.err != nil {
		return p.err
	}
	parent, _ := p.get("prefix")
	return sendJSON(w, a.Meter.Prefixes(parent))
}

// peek sends a key's value, even a stale one, and is no read of it.
func (a *API) peek(w exchange, r *http.Request) error {
	p := parse(w, r, "key")
	key, _ := p.get("key")
	p.reject(entry.CheckKey(key))
	if p.err != nil {
		return p.err
	}
	it, err := a.Store.Get(r.Context(), key, cache.Read{Peek: true})
	if err != nil {
		return err
	}
	defer it.Close()
	if !it.IsValue() {
		return entry.ErrAbsent
	}
	return sendStored(w, r, &readthrough.Result{Item: it})
}

func (a *API) scrape(w exchange, r *http.Request) error {
	if p := parse(w, r); p.err != nil {
		return p.err
	}
	if err := a.Scrapes.Reserve(r.Context(), ScrapeCost); err != nil {
		return err
	}
	defer a.Scrapes.Release(ScrapeCost)
	withAccept := *r // the server leaves Header empty, and the library looks there
	withAccept.Header = http.Header{"Accept": {w.RequestHeader("Accept")}}
	a.metrics.ServeHTTP(w, &withAccept)
	return nil
}

// statusPage takes any query, since links and proxies add their own.
func statusPage(w exchange, _ *http.Request) error {
	page, policy := statuspage.Page()
	w.AddHeader("Content-Security-Policy", policy)
	return sendText(w, "text/html; charset=utf-8", page)
}

func sendFixed(w exchange, r *http.Request, contentType, text string) error {
	if p := parse(w, r); p.err != nil {
		return p.err
	}
	return sendText(w, contentType, text)
}
