package server

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/nexcached/nexcached/internal/view"
)

// A request is an http.Request that points into fasthttp's own.
type request struct {
	*http.Request
	url    url.URL
	values []string // backs the headers' one-element slices
	body   body
}

func (r *request) load(from *fasthttp.Request, over *stream) error {
	h := &from.Header
	r.Method, r.Host, r.RequestURI = view.String(h.Method()), view.String(h.Host()), view.String(h.RequestURI())
	r.Proto, r.ProtoMinor = "HTTP/1.1", 1
	if !h.IsHTTP11() {
		r.Proto, r.ProtoMinor = "HTTP/1.0", 0
	}

	// fasthttp's own Path is cleaned, and so is of no use for keys.
	if path, query, _ := strings.Cut(r.RequestURI, "?"); strings.HasPrefix(path, "/") && !strings.Contains(path, "%") {
		r.url = url.URL{Path: path, RawPath: path, RawQuery: query}
	} else if parsed, err := url.ParseRequestURI(r.RequestURI); err == nil {
		r.url = *parsed
	} else {
		return err
	}

	clear(r.Header)
	r.values = r.values[:0]
	for rawName, value := range h.All() {
		name := view.String(rawName)
		if name == "Host" {
			continue
		}
		if earlier, repeated := r.Header[name]; repeated {
			r.Header[name] = append(earlier, view.String(value))
			continue
		}
		r.values = append(r.values, view.String(value))
		r.Header[name] = r.values[len(r.values)-1 : len(r.values) : len(r.values)]
	}

	if r.ContentLength = int64(h.ContentLength()); r.ContentLength < -1 { // neither a length nor chunks
		r.ContentLength = 0
	}
	r.body = body{from: from, over: over, left: r.ContentLength}
	r.Body = &r.body
	return nil
}
