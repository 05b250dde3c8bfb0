package api

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nexcached/nexcached/internal/cachecontrol"
	"github.com/nexcached/nexcached/internal/duration"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/readthrough"
)

// mostParams is the most query parameters that any route takes.
const mostParams = 7

// params reads a request's parameters, and keeps the first fault. It is no
// url.Values, whose allocations would add a microsecond to a PUT with ?ttl=.
type params struct {
	exchange      exchange
	request       *http.Request
	given         int
	names, values [mostParams]string
	err           error
}

// parse refuses any parameter but the allowed ones, so that no typo passes silently.
func parse(w exchange, r *http.Request, allowed ...string) (p params) {
	p.exchange, p.request = w, r
	for pair := range strings.SplitSeq(r.URL.RawQuery, "&") {
		if pair != "" && p.err == nil {
			p.reject(p.add(pair, allowed))
		}
	}
	return p
}

func (p *params) add(pair string, allowed []string) error {
	name, value, _ := strings.Cut(pair, "=")
	name, nameErr := url.QueryUnescape(name)
	value, valueErr := url.QueryUnescape(value)
	switch _, twice := p.get(name); {
	case nameErr != nil || valueErr != nil || strings.Contains(pair, ";"):
		return errors.New("the query is not valid; percent-encode its values")
	case !slices.Contains(allowed, name):
		takes := cmp.Or(strings.Join(allowed, ", "), "none")
		return fmt.Errorf("unknown query parameter %.40q: this request takes %s; write a question mark in a key as %%3F", name, takes)
	case twice:
		return fmt.Errorf("%s is given twice; give it once", name)
	}
	p.names[p.given], p.values[p.given] = name, value
	p.given++
	return nil
}

func (p *params) get(name string) (value string, given bool) {
	if i := slices.Index(p.names[:p.given], name); i >= 0 {
		return p.values[i], true
	}
	return "", false
}

func (p *params) reject(err error) {
	if p.err == nil && err != nil {
		p.err = badRequest(err)
	}
}

// forbid refuses headers that would change a request's meaning if it heeded them.
func (p *params) forbid(advice string, names ...string) {
	for _, name := range names {
		if p.exchange.RequestHeader(name) != "" {
			p.reject(fmt.Errorf("this request takes no %s; %s", name, advice))
		}
	}
}

// unconditional keeps a write from going ahead with its condition unchecked (RFC 9110, 13.1.1).
func (p *params) unconditional() {
	p.forbid("conditions and leases are for PUT and DELETE of one key", "If-Match", "If-None-Match", "Lease")
}

// noBody reads into a chunked body, because some clients send an empty one with every POST.
func (p *params) noBody(advice string) {
	size := p.request.ContentLength
	if size < 0 {
		var err error
		size, err = io.CopyN(io.Discard, p.request.Body, 1)
		if !errors.Is(err, io.EOF) {
			p.err = cmp.Or(p.err, err)
		}
	}
	if size > 0 {
		p.reject(errors.New("this request takes no body; " + advice))
	}
}

// jsonBody checks a request whose body is a batch or a dump.
func (p *params) jsonBody() {
	p.unconditional()
	if p.exchange.RequestHeader("Content-Encoding") != "identity" {
		p.forbid("send the JSON uncompressed", "Content-Encoding")
	}
}

// key returns the request's key, and checks it.
func (p *params) key() string {
	key := requestKey(p.request)
	if named, given := p.get("key"); given && named != key {
		p.reject(errors.New("the key is given twice; give it in the path or as key, not both"))
	}
	p.reject(entry.CheckKey(key))
	return key
}

// requestKey is what follows the path's first segment or, if nothing does, the parameter key, which
// no proxy tidies. It comes from the URL, which is decoded exactly once, because chi decodes its
// wildcard only sometimes.
func requestKey(r *http.Request) string {
	_, key, _ := strings.Cut(r.URL.Path[1:], "/")
	if key == "" {
		return r.URL.Query().Get("key")
	}
	return key
}

// lifetime reads ttl or touch.
func (p *params) lifetime(name string, otherwise time.Duration) time.Duration {
	text, given := p.get(name)
	if !given {
		return otherwise
	}
	d, err := duration.ParseTTL(text)
	if err != nil {
		p.reject(fmt.Errorf("%s: %w", name, err))
	}
	return d
}

func (p *params) integer(name string, least, most, otherwise int64) int64 {
	text, given := p.get(name)
	if !given {
		return otherwise
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < least || n > most {
		p.reject(fmt.Errorf("%s must be a whole number from %d to %d", name, least, most))
	}
	return n
}

// flag reads a parameter that is true or false, and false if it is left out.
func (p *params) flag(name string) bool {
	text, given := p.get(name)
	if given && text != "true" && text != "false" {
		p.reject(fmt.Errorf("%s must be true or false, or left out", name))
	}
	return text == "true"
}

// read gathers what a read of one key or of a batch needs, but the key.
func (p *params) read() readthrough.Request {
	req := readthrough.Request{Touch: p.lifetime("touch", 0), Lease: p.lifetime("lease", 0)}
	req.Consistent = cachecontrol.Directives(p.exchange.RequestHeader("Cache-Control")).Has("no-cache")
	if req.TraceParent = p.exchange.RequestHeader("Traceparent"); req.TraceParent != "" {
		req.TraceState = p.exchange.RequestHeader("Tracestate")
	}
	switch load, given := p.get("load"); {
	case !given:
	case load == "never":
		req.Mode = readthrough.Never
	case load == "always":
		req.Mode = readthrough.Always
	default:
		p.reject(errors.New("load must be never or always, or left out"))
	}
	if req.Lease > entry.MaxLease {
		p.reject(errors.New("a lease lasts 5 minutes at most; ask for a shorter one"))
	}
	if req.Lease > 0 && req.Mode == readthrough.Always {
		p.reject(errors.New("a read with lease calls no loader; leave lease or load=always out"))
	}
	return req
}

// lease reads the token of the caller's lease. An empty one must not pass for none.
func (p *params) lease() string {
	token := p.exchange.RequestHeader("Lease")
	if token == "" && p.exchange.HasRequestHeader("Lease") {
		p.reject(errors.New("the Lease header is empty; send the token that the read gave, or leave the header out"))
	}
	return token
}

func (p *params) selector() entry.Selector {
	prefix, _ := p.get("prefix")
	list, given := p.get("tag")
	tags, err := entry.ParseTags(list, "")
	p.reject(err)
	if tags == "" && given {
		p.reject(errors.New("tag is empty; name one or more, as in tag=a,b"))
	}
	return entry.Selector{Prefix: prefix, Tags: tags}
}
