package api

import (
	"errors"
	"net/http"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/entryjson"
)

const defaultLimit, maxLimit = 1000, 10_000

// WalkCost is what a listing or a dump stream holds on the heap.
const WalkCost = cache.WalkMemory + entryjson.WriterMemory

type deleted struct {
	Deleted int `json:"deleted"`
}

func (a *API) list(w exchange, r *http.Request) error {
	p := parse(w, r, "prefix", "key", "tag", "stale", "variants", "limit", "cursor")
	sel, limit := p.listed(), p.integer("limit", 1, maxLimit, defaultLimit)
	if p.err != nil {
		return p.err
	}
	sel, err := a.token(w).Narrow(sel)
	if err != nil {
		return err
	}
	if err := a.Walks.Reserve(r.Context(), WalkCost); err != nil {
		return err
	}
	defer a.Walks.Release(WalkCost)
	from, _ := p.get("cursor")
	page, err := a.Store.List(r.Context(), sel, from, int(limit))
	if err != nil {
		return err
	}
	reply := &stream{to: w, contentType: jsonType}
	out := entryjson.NewWriter(reply)
	err = writePage(out, page)
	return reply.end(errors.Join(err, out.Close()))
}

// listed reads what a listing is to show.
func (p *params) listed() entry.Selector {
	sel := p.selector()
	sel.Stale, sel.Variants = p.flag("stale"), p.flag("variants")
	if key, given := p.get("key"); given {
		if sel.Prefix != "" {
			p.reject(errors.New("a listing takes key or prefix, not both"))
		}
		p.reject(entry.CheckKey(key))
		sel.Prefix, sel.Exact = key, true
	}
	return sel
}

// purged reads what a purge is to remove. An empty prefix is refused, since an unset variable gives one.
func (p *params) purged() entry.Selector {
	sel := p.selector()
	_, hasPrefix := p.get("prefix")
	all, hasAll := p.get("all")
	purgesAll := all == "true" && p.given == 1
	purgesSome := !hasAll && p.given > 0 && hasPrefix == (sel.Prefix != "")
	if !purgesAll && !purgesSome {
		p.reject(errors.New("a purge needs prefix=…, tag=… or both, which may not be empty; or else all=true alone"))
	}
	return sel
}

func writePage(out *entryjson.Writer, page cache.Page) error {
	out.Raw(`{"keys":[`)
	listed := 0
	cursor, err := page(func(m *entry.Meta, size int) error {
		out.Comma(listed)
		out.Summary(m, size)
		listed++
		return out.Err()
	})
	if err != nil {
		return err
	}
	out.Raw("]")
	if cursor != "" {
		out.String(`,"cursor":`, cursor)
	}
	out.Raw("}\n")
	return nil
}

func (a *API) purge(w exchange, r *http.Request) error {
	p := parse(w, r, "prefix", "tag", "all")
	sel := p.purged()
	p.unconditional()
	p.noBody("to name keys, use POST /batch/delete")
	if p.err != nil {
		return p.err
	}
	sel, err := a.token(w).Narrow(sel)
	if err != nil {
		return err
	}
	n, err := a.Store.Purge(r.Context(), sel)
	if err != nil {
		return err
	}
	if sel.Tags == "" { // a prefix is part of a key, and stays out of the log
		a.Log.Info().Int("deleted", n).Bool("all", sel.Prefix == "").Msg("purged")
	}
	return sendJSON(w, deleted{n})
}
