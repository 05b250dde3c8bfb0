package api

import (
	"net/http"

	"github.com/nexcached/nexcached/internal/persist"
)

// readBatch reads and decodes a batch. Its elements are valid until release is called.
func readBatch[T any](a *API, p *params, cost int, decode func([]byte) ([]T, error)) (_ []T, release func(), err error) {
	if p.jsonBody(); p.err != nil {
		return nil, nil, p.err
	}
	body, err := a.Codec.ReadBatch((*upload)(p.request), p.request.ContentLength)
	if err != nil {
		return nil, nil, err
	}
	unreserve, err := reserve(a.jobs, cost+elementCost*persist.BatchLength(body.B))
	if err != nil {
		body.Release()
		return nil, nil, err
	}
	release = func() {
		body.Release()
		unreserve()
	}
	elements, err := decode(body.B)
	if err != nil {
		release()
		return nil, nil, err
	}
	return elements, release, nil
}

func (a *API) batchPut(w reply, r *http.Request) error {
	p := parse(r)
	entries, release, err := readBatch(a, &p, 0, a.Codec.Entries)
	if err != nil {
		return err
	}
	defer release()
	if err := a.Store.PutAll(entries); err != nil {
		return err
	}
	return sendJSON(w, struct {
		Stored int `json:"stored"`
	}{len(entries)})
}

func (a *API) batchDelete(w reply, r *http.Request) error {
	p := parse(r)
	keys, release, err := readBatch(a, &p, 0, a.Codec.Keys)
	if err != nil {
		return err
	}
	defer release()
	n, err := a.Store.DeleteAll(keys)
	if err != nil {
		return err
	}
	return sendJSON(w, deleted{n})
}
