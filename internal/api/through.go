package api

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/nexcached/nexcached/internal/access"
	"github.com/nexcached/nexcached/internal/cachecontrol"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/graphql"
	"github.com/nexcached/nexcached/internal/memory"
	"github.com/nexcached/nexcached/internal/origin"
	"github.com/nexcached/nexcached/internal/readthrough"
	"github.com/nexcached/nexcached/internal/view"
)

const throughRoute = "/through/"

// maxQuery bounds the body of a read.
const maxQuery = 1 << 20

var errNoPassthrough = refusal{http.StatusNotFound,
	"/through/ needs a loader for this key whose URL has {+key}, such as NEXCACHED_LOADER_URL=http://127.0.0.1:8080/{+key}"}

// A passage is one request of /through/, on its way to the store or the origin.
type passage struct {
	readthrough.Relay
	w      exchange
	r      *http.Request
	loader *origin.Loader
	name   []byte // of its variant
	date   httpDate
}

var passages = sync.Pool{New: func() any { return new(passage) }}

// recycle keeps the buffers, unless they have grown long, and none of the caller's headers.
func (p *passage) recycle() {
	if cap(p.name) > 1<<10 || cap(p.Identity)+cap(p.Extra) > 64 {
		return
	}
	clear(p.Identity)
	clear(p.Extra)
	clear(p.name[:cap(p.name)])
	identity, extra := p.Identity[:0], p.Extra[:0]
	*p = passage{name: p.name[:0], date: p.date}
	p.Identity, p.Extra = identity, extra
	passages.Put(p)
}

// through answers as the origin did, or would.
func (a *API) through(w exchange, r *http.Request) error {
	p := passages.Get().(*passage)
	defer p.recycle()
	p.w, p.r, p.Key, p.Relayed = w, r, throughKey(r.RequestURI), true
	p.loader = a.Reads.LoaderOf(p.Key)
	if p.loader == nil || !p.loader.Passthrough() {
		return errNoPassthrough
	}
	switch {
	case isRead(r.Method) && r.ContentLength == 0:
		if p.loader.CachesPost(p.Key) {
			p.GraphQL = graphql.ClassifyGet(p.Key[len(p.loader.Prefix):])
		}
		return a.readThrough(p)
	case isRead(r.Method), r.Method == http.MethodPost && p.loader.CachesPost(p.Key):
		return a.queryThrough(p)
	}
	if err := a.allowWrite(p, r.Method[:min(len(r.Method), 20)]); err != nil {
		return err
	}
	if r.ContentLength < 0 || r.ContentLength > memory.Small {
		p.Upload, p.Length = r.Body, r.ContentLength
		return a.writeThrough(p)
	}
	body, err := a.Uploads.ReadAll(r.Context(), r.Body, r.ContentLength, memory.Small)
	if err != nil {
		return err
	}
	defer body.Release()
	p.Content = body.B
	return a.writeThrough(p)
}

// throughKey is all that follows the route in a request's target, as it was sent.
func throughKey(target string) string {
	if !strings.HasPrefix(target, "/") {
		_, target, _ = strings.Cut(target, "://")
	}
	_, key, _ := strings.Cut(target, throughRoute)
	return key
}

func (a *API) readThrough(p *passage) error {
	if err := a.addHeaders(p); err != nil {
		return err
	}
	if ranges := p.w.RequestHeader("Range"); origin.IsByteRange(ranges) && p.r.Method == http.MethodGet {
		p.Range = origin.Fields{{Name: "Range", Value: ranges}}
		for _, name := range [...]string{"If-Range", "If-Match", "If-None-Match", "If-Modified-Since", "If-Unmodified-Since"} {
			if condition := p.w.RequestHeader(name); condition != "" {
				p.Range = append(p.Range, origin.Field{Name: name, Value: condition})
			}
		}
	}
	if p.Key == "" || len(p.Key) > entry.MaxKey || p.GraphQL == graphql.Write {
		return a.bypass(p)
	}
	if err := entry.CheckKey(p.Key); err != nil {
		return badRequest(err)
	}
	name := p.Key
	if p.IsVariant() {
		p.name = p.AppendName(p.name)
		name = view.String(p.name)
	}
	res, err := a.Reads.Get(p.r.Context(), readthrough.Request{Name: name, Relay: &p.Relay})
	defer res.Release()
	if (res.Cached || res.Collapsed) && res.Item != nil && !p.loader.Suits(res.Item.Origin.Headers, &p.Request) {
		res.Release()
		return a.bypass(p)
	}
	a.Meter.Read(name, &res)
	return a.relay(p, &res, err)
}

// bypass answers a read that no entry can answer.
func (a *API) bypass(p *passage) error {
	if err := p.loader.Check(p.Key); err != nil {
		return err
	}
	res, err := a.Reads.Bypass(p.r.Context(), &p.Relay)
	defer res.Release()
	return a.relay(p, &res, err)
}

// queryThrough takes a read that has a body, unless that turns out to make it a write.
func (a *API) queryThrough(p *passage) error {
	r := p.r
	limit := min(maxQuery, a.MaxValue)
	if r.ContentLength > int64(limit) {
		return a.writeLongQuery(p, limit, nil)
	}
	body, err := a.Queries.ReadAll(r.Context(), io.LimitReader(r.Body, int64(limit)+1), r.ContentLength, limit+1)
	if err != nil {
		return err
	}
	defer body.Release()
	if len(body.B) > limit {
		return a.writeLongQuery(p, limit, body.B)
	}
	p.Content = body.B
	if isRead(r.Method) {
		return a.readThrough(p)
	}
	kind := graphql.Classify(graphql.Request{
		Target: p.Key[len(p.loader.Prefix):], Body: body.B,
		ContentType: p.w.RequestHeader("Content-Type"), Encoding: p.w.RequestHeader("Content-Encoding"),
	})
	if kind != graphql.Write {
		p.Method, p.GraphQL = r.Method, kind
		return a.readThrough(p)
	}
	if err := a.allowWrite(p, "a POST that may be a GraphQL mutation or subscription, or has no readable query,"); err != nil {
		return err
	}
	return a.writeThrough(p)
}

// writeLongQuery sends a body on that is too long to look at, and so may be a write. Start has been read of it.
func (a *API) writeLongQuery(p *passage, limit int, start []byte) error {
	if isRead(p.r.Method) || !p.loader.Writes {
		return refusal{http.StatusRequestEntityTooLarge, fmt.Sprintf(
			"the body of a read may have %d bytes; with %sWRITES=true a longer POST is sent on as a write", limit, p.loader.SettingPrefix())}
	}
	if err := a.allowWrite(p, ""); err != nil {
		return err
	}
	p.Length = p.r.ContentLength
	p.Upload = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), p.r.Body), p.r.Body}
	return a.writeThrough(p)
}

// allowWrite checks a write before its body takes any memory. What describes it.
func (a *API) allowWrite(p *passage, what string) error {
	// TRACE would echo the loader's credentials. MOVE and COPY name a second URL, which the origin would misread.
	switch strings.ToUpper(p.r.Method) {
	case http.MethodTrace, http.MethodConnect, "MOVE", "COPY":
		p.w.AddHeader("Allow", "GET, HEAD")
		return refusal{http.StatusMethodNotAllowed, "TRACE, CONNECT, MOVE and COPY are never sent on"}
	}
	if err := a.token(p.w).Allow(access.Write, "a write through a loader"); err != nil {
		return err
	}
	if p.loader.Writes {
		return p.loader.Check(p.Key)
	}
	allowed := "GET, HEAD"
	if p.loader.CachesPost(p.Key) {
		allowed += ", POST"
	}
	p.w.AddHeader("Allow", allowed)
	return refusal{http.StatusMethodNotAllowed, fmt.Sprintf(
		"%s is sent on only with %sWRITES=true; for a POST that only reads, see %[2]sCACHE_POST", what, p.loader.SettingPrefix())}
}

func (a *API) writeThrough(p *passage) error {
	p.Method, p.Write = p.r.Method, true
	if err := a.addHeaders(p); err != nil {
		return err
	}
	res, err := a.Reads.Write(p.r.Context(), &p.Request)
	defer res.Release()
	return a.relay(p, &res, err)
}

// addHeaders gives the origin's request those of the caller's headers that it is to have.
func (a *API) addHeaders(p *passage) error {
	hopByHop := cachecontrol.Directives(p.w.RequestHeader("Connection"))
	for _, field := range p.w.RequestHeaders() {
		if field.Name == "" || hopByHop.Has(field.Name) || field.Name == "Authorization" && a.ownsAuthorization(p.w) {
			continue
		}
		if err := p.Add(p.loader, origin.Field(field)); err != nil {
			return badRequest(err)
		}
	}
	return nil
}

// relayedRefusal answers in the origin's place while that has asked not to be called.
func relayedRefusal(err error) error {
	if failure, ok := errors.AsType[*origin.Error](err); ok && failure.RetryAfter > 0 {
		return errors.Join(refusal{failure.Status, failure.Reason}, failure)
	}
	return err
}
