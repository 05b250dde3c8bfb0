package api

import (
	"errors"
	"net/http"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/persist"
)

const defaultLimit, maxLimit = 1000, 10_000

type deleted struct {
	Deleted int `json:"deleted"`
}

func (a *API) list(w reply, r *http.Request) error {
	p := parse(r, "prefix", "tag", "limit", "cursor")
	sel, limit := p.selector(), p.integer("limit", 1, maxLimit, defaultLimit)
	if p.err != nil {
		return p.err
	}
	release, err := reserve(a.jobs, walkCost)
	if err != nil {
		return err
	}
	from, _ := p.get("cursor")
	page, err := a.Store.List(sel, from, int(limit))
	if err != nil {
		release()
		return err
	}
	streamJSON(w, release, func(out *persist.Writer) error {
		out.Raw(`{"keys":[`)
		listed := 0
		cursor, err := page(func(m *cache.Meta, size int) error {
			out.Comma(listed)
			out.Summary(m, size)
			listed++
			return out.Err()
		})
		if out.Raw("]"); cursor != "" {
			out.String(`,"cursor":`, cursor)
		}
		if err == nil {
			out.Raw("}\n")
		}
		return err
	})
	return nil
}

func (a *API) purge(w reply, r *http.Request) error {
	p := parse(r, "prefix", "tag", "all")
	sel := p.selector()
	if all, _ := p.get("all"); p.given != 1 || sel == (cache.Selector{}) && all != "true" {
		p.reject(errors.New("a purge needs exactly one of prefix=…, tag=… and all=true, and it may not be empty"))
	}
	p.unconditional()
	if p.noBody("to name keys, use POST /batch/delete"); p.err != nil {
		return p.err
	}
	n, err := a.Store.Purge(sel)
	if err != nil {
		return err
	}
	return sendJSON(w, deleted{n})
}
