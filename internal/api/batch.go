package api

import (
	"net/http"

	"github.com/nexcached/nexcached/internal/access"
	"github.com/nexcached/nexcached/internal/batch"
	"github.com/nexcached/nexcached/internal/readthrough"
)

func (p *params) batch(token *access.Token) batch.Body {
	p.jsonBody()
	return batch.Body{Reader: p.request.Body, Length: p.request.ContentLength, Token: token}
}

func (a *API) batchGet(w exchange, r *http.Request) error {
	p := parse(w, r, "load", "lease")
	req, body := p.read(), p.batch(a.token(w))
	if p.err != nil {
		return p.err
	}
	reply := &batchReply{api: a, stream: stream{to: w, contentType: jsonType}}
	var format batch.Format = &batch.JSON{}
	if w.RequestHeader("Accept") == batch.RawType {
		format, reply.contentType = &batch.Raw{}, batch.RawType
	}
	return reply.end(a.Batches.Get(r.Context(), body, req, format, reply))
}

// A batchReply is a batch.Reply.
type batchReply struct {
	stream
	api *API
}

func (b *batchReply) Count(key string, res *readthrough.Result) { b.api.Meter.Read(key, res) }

func (b *batchReply) Explain(err error) (status int, detail string) {
	r := b.api.explain(err)
	return r.status, r.detail
}

func (a *API) batchPut(w exchange, r *http.Request) error {
	p := parse(w, r)
	body := p.batch(a.token(w))
	if p.err != nil {
		return p.err
	}
	tally, err := a.Batches.Put(r.Context(), body)
	if err != nil {
		return err
	}
	return sendJSON(w, tally)
}

func (a *API) batchDelete(w exchange, r *http.Request) error {
	p := parse(w, r)
	body := p.batch(a.token(w))
	if p.err != nil {
		return p.err
	}
	n, err := a.Batches.Delete(r.Context(), body)
	if err != nil {
		return err
	}
	return sendJSON(w, deleted{n})
}
