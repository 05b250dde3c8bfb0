// Package graphql tells which requests under CACHE_POST are safe to answer from a cache,
// and which replies are fit to store. Whatever it can't be sure of is a write.
package graphql

import (
	"bytes"
	"cmp"
	"mime"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nexcached/nexcached/internal/view"
)

// Kind is what a request is.
type Kind int

// The kinds, from the safest to cache.
const (
	// Other shows no sign of GraphQL.
	Other Kind = iota
	// Query has a query's text, in which there is no mutation or subscription.
	Query
	// Write may be a mutation or a subscription.
	Write
)

// Request is what Classify needs of a POST.
type Request struct {
	Target                string // the path and query
	ContentType, Encoding string
	Body                  []byte
}

// Classify looks wherever a server may take an operation from: the URL, a form, the body
// as it is, and a JSON object or an array of them.
func Classify(r Request) Kind {
	path, query, _ := strings.Cut(r.Target, "?")
	contentType, readable := r.mediaType()
	if !readable {
		return Write
	}
	op := operation{expected: strings.Contains(strings.ToLower(path), "graphql")}
	op.addForm(query)
	isForm := contentType == "application/x-www-form-urlencoded"
	if isForm { // and it may be JSON as well, since curl gives every body this type
		op.addForm(view.String(r.Body))
	}
	switch body := bytes.TrimPrefix(r.Body, []byte("\ufeff")); {
	case jsontext.Value(body).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)):
		return op.withJSON(newDecoder(body))
	case isForm:
	case strings.HasPrefix(contentType, "application/graphql"):
		op.add("query", view.String(body))
	case namesWrite(view.String(body)): // a lenient parser may find an operation in it
		return Write
	}
	return op.kind()
}

// ClassifyGet is for a request with no body. It is a Write only if its text says so: servers
// refuse a persisted mutation by GET, and persisted queries are sent that way to be cached.
func ClassifyGet(target string) Kind {
	path, query, _ := strings.Cut(target, "?")
	values, _ := url.ParseQuery(query) // what is malformed is left out
	switch {
	case slices.ContainsFunc(values["query"], mayWrite):
		return Write
	case values.Has("query") || values.Has("extensions") || strings.Contains(strings.ToLower(path), "graphql"):
		return Query
	}
	return Other
}

// mediaType reports false if a server may find another text in the body than its bytes spell.
func (r Request) mediaType() (_ string, readable bool) {
	mediaType, parameters, err := mime.ParseMediaType(cmp.Or(r.ContentType, "application/octet-stream"))
	inUTF8 := strings.EqualFold(cmp.Or(parameters["charset"], "utf-8"), "utf-8")
	encoded := r.Encoding != "" && r.Encoding != "identity"
	return mediaType, err == nil && inUTF8 && !encoded && !strings.HasPrefix(mediaType, "multipart/")
}

func newDecoder(text []byte) *jsontext.Decoder {
	return jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// An operation is what has been seen of one GraphQL request.
type operation struct {
	expected bool // something says that this is GraphQL
	text     Kind // of its texts
}

func (op *operation) kind() Kind {
	if op.expected && op.text == Other { // a persisted operation, of any type
		return Write
	}
	return op.text
}

// add takes a parameter. Its name may be in any case, as it may for some servers.
func (op *operation) add(name, value string) {
	switch strings.ToLower(name) {
	case "query":
		if mayWrite(value) {
			op.text = Write
		} else if strings.TrimSpace(value) != "" {
			op.text = max(op.text, Query)
		}
	case "operationname", "variables", "extensions":
		op.expected = true
	case "documentid", "doc_id", "queryid": // a server may prefer these to the text
		op.text = Write
	}
}

func (op *operation) addForm(form string) {
	values, err := url.ParseQuery(strings.ReplaceAll(form, ";", "%3B"))
	if err != nil { // a lenient parser may find an operation in what this one left out
		op.text = Write
	}
	for name, list := range values {
		for _, value := range list {
			op.add(name, value)
		}
	}
}

// withJSON returns the kind of op with a valid JSON body. That of an array is its worst element's.
func (op operation) withJSON(d *jsontext.Decoder) Kind {
	if d.PeekKind() != '[' {
		return op.withObject(d)
	}
	worst := Other
	for _, _ = d.ReadToken(); d.PeekKind() != ']'; {
		worst = max(worst, op.withObject(d))
	}
	return worst
}

func (op operation) withObject(d *jsontext.Decoder) Kind {
	if d.PeekKind() != '{' {
		_ = d.SkipValue()
		return op.kind()
	}
	for _, _ = d.ReadToken(); d.PeekKind() != '}'; {
		name := readString(d)
		op.add(name, readString(d))
	}
	_, _ = d.ReadToken()
	return op.kind()
}

// readString reads a valid value, and returns "" if it is no string.
func readString(d *jsontext.Decoder) string {
	if d.PeekKind() != '"' {
		_ = d.SkipValue()
		return ""
	}
	token, _ := d.ReadToken()
	return token.String()
}

// HasErrors reports whether a reply to a Query, or any reply in an array of them, lists errors.
func HasErrors(reply []byte) bool {
	d := newDecoder(reply)
	depth := 1
	if d.PeekKind() == '[' {
		depth = 2
	}
	for {
		token, err := d.ReadToken()
		if err != nil {
			return false
		}
		if d.StackDepth() != depth || token.Kind() != '"' {
			continue
		}
		named := token.String() == "errors"
		value, _ := d.ReadValue()
		if named && string(value) != "null" && len(bytes.Trim(value, "[] \t\r\n")) > 0 {
			return true
		}
	}
}
