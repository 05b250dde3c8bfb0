package server

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/nexcached/nexcached/internal/view"
)

var (
	errFraming  = errors.New("the body's length is ambiguous; send either Content-Length or Transfer-Encoding: chunked")
	errNoLength = errors.New("a PUT in HTTP/1.0 does not say where its body ends; send Content-Length")
	errTarget   = errors.New("the URL is not valid; write a percent sign in a key as %25")
)

// A request is an http.Request whose strings point into a parser's buffers.
type request struct {
	*http.Request
	worker    *worker
	parser    parser
	url       url.URL
	body      body
	keepAlive bool
}

func (r *request) init(w *worker) {
	r.worker, r.body.worker = w, w
	r.Request = &http.Request{URL: &r.url, Header: http.Header{}, ProtoMajor: 1}
}

// read reads the next request, up to its body.
func (r *request) read() error {
	r.Method = "" // a refusal must not take this request for an earlier HEAD
	if err := r.readHead(); err != nil {
		return err
	}
	r.TLS = nil
	if r.worker.conn.tls != nil {
		r.TLS = secured
	}
	h := &r.parser.header
	r.Method, r.RequestURI = view.String(h.Method()), view.String(h.RequestURI())
	switch string(h.Protocol()) {
	case "HTTP/1.1":
		r.Proto, r.ProtoMinor = "HTTP/1.1", 1
	case "HTTP/1.0":
		r.Proto, r.ProtoMinor = "HTTP/1.0", 0
	default:
		return errMalformed
	}
	if err := r.readFields(); err != nil {
		return err
	}
	if err := r.readFraming(); err != nil {
		return err
	}
	if err := r.readTarget(); err != nil {
		return err
	}
	if r.worker.conn.tls != nil && (r.ContentLength < 0 || r.ContentLength > longRecords) {
		return r.worker.reserveLongRecords()
	}
	return nil
}

// readFields reads the headers that concern the connection, and refuses those that
// could be read in two ways.
func (r *request) readFields() error {
	var (
		hosts, contentTypes int
		contentType         string
		closes              bool
	)
	r.Host, r.keepAlive = "", r.ProtoMinor == 1
	for i, f := range r.parser.fields {
		switch f.Name {
		case "Host":
			hosts++
			r.Host = f.Value
		case "Connection":
			closes = closes || hasToken(f.Value, "close")
			r.keepAlive = r.keepAlive || hasToken(f.Value, "keep-alive")
		case "Content-Type":
			contentTypes++
			if contentTypes == 1 {
				contentType = f.Value
			} else if f.Value == contentType { // some clients say it twice
				r.parser.fields[i].Name = ""
			} else {
				return errMalformed
			}
		default:
			if strings.Contains(f.Name, " ") { // which fasthttp allows
				return errMalformed
			}
		}
	}
	if contentTypes > 1 {
		r.parser.fields = slices.DeleteFunc(r.parser.fields, func(f Field) bool { return f.Name == "" })
	}
	r.keepAlive = r.keepAlive && !closes
	if hosts > 1 || strings.Contains(r.Host, "@") {
		return errMalformed
	}
	return nil
}

func hasToken(list, token string) bool {
	for item := range strings.SplitSeq(list, ",") {
		if item = strings.Trim(item, " \t"); len(item) == len(token) && strings.EqualFold(item, token) {
			return true
		}
	}
	return false
}

// readFraming finds where the body ends. fasthttp has refused a repeated
// Content-Length or Transfer-Encoding, and the latter in HTTP/1.0.
func (r *request) readFraming() error {
	length, hasLength := r.parser.lookUp("Content-Length")
	coding, hasCoding := r.parser.lookUp("Transfer-Encoding")
	r.ContentLength = 0
	switch {
	case hasCoding:
		if hasLength || len(coding) != len("chunked") || !strings.EqualFold(coding, "chunked") {
			return errFraming
		}
		r.ContentLength = -1
	case hasLength:
		n, err := strconv.ParseUint(length, 10, 63)
		if err != nil {
			return errMalformed
		}
		r.ContentLength = int64(n)
	case r.ProtoMinor == 0 && r.Method == http.MethodPut:
		return errNoLength
	}
	r.body.begin(r.ContentLength)
	r.Body = &r.body
	if r.ContentLength != 0 && r.ProtoMinor == 1 {
		expect, _ := r.parser.lookUp("Expect")
		r.body.awaitsContinue = hasToken(expect, "100-continue")
	}
	return nil
}

// readTarget sets the URL. A path with an invalid escape is left undecoded, with Path
// equal to RawPath, for the handler to refuse or to take as it is.
func (r *request) readTarget() error {
	path, query, _ := strings.Cut(r.RequestURI, "?")
	originForm := strings.HasPrefix(path, "/")
	r.url = url.URL{Path: path, RawPath: path, RawQuery: query}
	if originForm && !strings.Contains(path, "%") {
		return nil
	}
	parsed, err := url.ParseRequestURI(r.RequestURI)
	switch {
	case originForm && err != nil:
		return nil
	case originForm || r.RequestURI == "*":
	case err != nil || parsed.Host == "" || parsed.User != nil:
		return errTarget
	default:
		r.Host = parsed.Host
	}
	r.url = *parsed
	return nil
}
