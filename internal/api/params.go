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

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/duration"
	"github.com/nexcached/nexcached/internal/loader"
)

// header returns a header's lines as one list. The name must be canonical.
func header(r *http.Request, name string) string { return strings.Join(r.Header[name], ", ") }

// mostParams is the most query parameters that any route takes.
const mostParams = 4

// params reads a request's parameters, and keeps the first fault. It is no
// url.Values, whose allocations would add a microsecond to a PUT with ?ttl=.
type params struct {
	request       *http.Request
	given         int
	names, values [mostParams]string
	err           error
}

// parse refuses any parameter but the allowed ones, so that no typo passes silently.
func parse(r *http.Request, allowed ...string) (p params) {
	p.request = r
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

// read gathers what a read of one key or of a batch needs, but the key.
func (p *params) read() loader.Request {
	req := loader.Request{Touch: p.lifetime("touch", 0)}
	if req.Trace.Parent = header(p.request, "Traceparent"); req.Trace.Parent != "" {
		req.Trace.State = header(p.request, "Tracestate")
	}
	switch load, given := p.get("load"); {
	case !given:
	case load == "never":
		req.Mode = loader.Never
	case load == "always":
		req.Mode = loader.Always
	default:
		p.reject(errors.New("load must be never or always, or left out"))
	}
	return req
}

func (p *params) selector() cache.Selector {
	prefix, _ := p.get("prefix")
	list, given := p.get("tag")
	tags, err := cache.ParseTags(list, "")
	if p.reject(err); tags == "" && given {
		p.reject(errors.New("tag is empty; name one or more, as in tag=a,b"))
	}
	return cache.Selector{Prefix: prefix, Tags: tags}
}
