package api

import (
	"context"
	"fmt"
	"net/http"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/persist"
)

func (a *API) exportDump(w exchange, r *http.Request) error {
	if p := parse(w, r); p.err != nil {
		return p.err
	}
	if err := a.Store.Ping(); err != nil {
		return err
	}
	if err := a.Walks.Reserve(r.Context(), WalkCost); err != nil {
		return err
	}
	defer a.Walks.Release(WalkCost)
	out := &stream{to: w, contentType: jsonType}
	_, err := persist.Export(out, func(yield func(*cache.Item) error) error { return a.Store.Walk(r.Context(), yield) })
	return out.end(err)
}

func (a *API) importDump(w exchange, r *http.Request) error {
	p := parse(w, r)
	p.jsonBody()
	if p.err != nil {
		return p.err
	}
	if err := a.Walks.Reserve(r.Context(), persist.ReaderMemory); err != nil {
		return err
	}
	defer a.Walks.Release(persist.ReaderMemory)
	tally, err := a.Imports.Import(r.Context(), r.Body, a.Store)
	if err != nil {
		refused := a.explain(err)
		refused.detail += fmt.Sprintf(" (%d earlier entries were stored, and stay)", tally.Stored)
		return refused
	}
	return sendJSON(w, tally)
}

func (a *API) saveDump(w exchange, r *http.Request) error {
	p := parse(w, r)
	p.unconditional()
	p.noBody("it writes the dump file, and PUT /dump uploads one")
	if p.err != nil {
		return p.err
	}
	if a.Dump == nil {
		return refusal{http.StatusConflict, "there is no dump file, since NEXCACHED_DUMP_PATH is off or this is a fleet; GET /dump streams one"}
	}
	n, err := a.Dump.Save(context.Background()) // it is finished even if the client leaves
	if err != nil {
		return fmt.Errorf("could not write the dump, and the last one stays: %w", err)
	}
	return sendJSON(w, struct {
		Entries int `json:"entries"`
	}{n})
}
