package api

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/duration"
	"github.com/nexcached/nexcached/internal/loader"
)

// header returns a header's lines as one list. The name must be canonical.
func header(r *http.Request, name string) string { return strings.Join(r.Header[name], ", ") }

// params reads a request's parameters, and keeps the first fault.
type params struct {
	request *http.Request
	query   url.Values
	err     error
}

// parse refuses any parameter but the allowed ones, so that no typo passes silently.
func parse(r *http.Request, allowed ...string) params {
	p := params{request: r}
	if r.URL.RawQuery == "" {
		return p
	}
	var err error
	if p.query, err = url.ParseQuery(r.URL.RawQuery); err != nil {
		p.reject(errors.New("the query is not valid; percent-encode its values"))
	}
	for name, values := range p.query {
		switch {
		case !slices.Contains(allowed, name):
			takes := "none"
			if len(allowed) > 0 {
				takes = strings.Join(allowed, ", ")
			}
			p.reject(fmt.Errorf("unknown query parameter %.40q: this request takes %s; write a question mark in a key as %%3F", name, takes))
		case len(values) > 1:
			p.reject(fmt.Errorf("%s is given twice; give it once", name))
		}
	}
	return p
}

func (p *params) reject(err error) {
	if p.err == nil && err != nil {
		p.err = badRequest(err)
	}
}

// forbid refuses headers that would change a request's meaning if it heeded them.
func (p *params) forbid(mend string, names ...string) {
	for _, name := range names {
		if header(p.request, name) != "" {
			p.reject(fmt.Errorf("this request takes no %s; %s", name, mend))
		}
	}
}

// unconditional keeps a write from going ahead with its condition unchecked (RFC 9110, 13.1.1).
func (p *params) unconditional() {
	p.forbid("conditions are for PUT and DELETE of one key", "If-Match", "If-None-Match")
}

// noBody reads into a chunked body, because some clients send an empty one with every POST.
func (p *params) noBody(mend string) {
	size := p.request.ContentLength
	if size < 0 {
		var err error
		if size, err = io.CopyN(io.Discard, (*upload)(p.request), 1); !errors.Is(err, io.EOF) {
			p.reject(err)
		}
	}
	if size > 0 {
		p.reject(errors.New("this request takes no body; " + mend))
	}
}

// jsonBody checks a request whose body is a batch or a dump.
func (p *params) jsonBody() {
	p.unconditional()
	if header(p.request, "Content-Encoding") != "identity" {
		p.forbid("send the JSON uncompressed", "Content-Encoding")
	}
}

// key is the rest of the path after the route's prefix. It comes from the URL,
// which is decoded exactly once, because chi decodes its wildcard only sometimes.
func (p *params) key(prefix string) string {
	key := p.request.URL.Path[len(prefix):]
	p.reject(cache.CheckKey(key))
	return key
}

// lifetime reads ttl or touch.
func (p *params) lifetime(name string, otherwise time.Duration) time.Duration {
	if !p.query.Has(name) {
		return otherwise
	}
	d, err := duration.ParseTTL(p.query.Get(name))
	if err != nil {
		p.reject(fmt.Errorf("%s: %w", name, err))
	}
	return d
}

func (p *params) integer(name string, least, most, otherwise int64) int64 {
	if !p.query.Has(name) {
		return otherwise
	}
	n, err := strconv.ParseInt(p.query.Get(name), 10, 64)
	if err != nil || n < least || n > most {
		p.reject(fmt.Errorf("%s must be a whole number from %d to %d", name, least, most))
	}
	return n
}

// read gathers what a read of one key or of a batch needs, but the key.
func (p *params) read() loader.Request {
	req := loader.Request{Touch: p.lifetime("touch", 0)}
	if req.Trace.Parent = header(p.request, "Traceparent"); req.Trace.Parent != "" {
		req.Trace.State = header(p.request, "Tracestate")
	}
	switch {
	case !p.query.Has("load"):
	case p.query.Get("load") == "never":
		req.Mode = loader.Never
	case p.query.Get("load") == "always":
		req.Mode = loader.Always
	default:
		p.reject(errors.New("load must be never or always, or left out"))
	}
	return req
}

func (p *params) selector() cache.Selector {
	tags, err := cache.ParseTags(p.query.Get("tag"), "")
	if p.reject(err); tags == "" && p.query.Has("tag") {
		p.reject(errors.New("tag is empty; name one or more, as in tag=a,b"))
	}
	return cache.Selector{Prefix: p.query.Get("prefix"), Tags: tags}
}
