package origin

import (
	"cmp"
	"crypto/sha256"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/nexcached/nexcached/internal/entry"
)

// Field is one header line. Its name is in canonical form.
type Field struct{ Name, Value string }

// Fields are a request's header lines.
type Fields []Field

// All yields each line.
func (fs Fields) All(yield func(name, value string) bool) {
	for _, field := range fs {
		if !yield(field.Name, field.Value) {
			return
		}
	}
}

// Has reports whether a line has this name.
func (fs Fields) Has(name string) bool {
	return slices.ContainsFunc(fs, func(f Field) bool { return f.Name == name })
}

// sort keeps the order of the lines with one name.
func (fs Fields) sort() {
	slices.SortStableFunc(fs, func(a, b Field) int { return strings.Compare(a.Name, b.Name) })
}

func (fs Fields) size() (bytes int) {
	for _, field := range fs {
		bytes += len(field.Name) + len(field.Value) + 32
	}
	return bytes
}

func (fs Fields) clone() Fields {
	clone := slices.Clone(fs)
	for i, field := range fs {
		clone[i] = Field{strings.Clone(field.Name), strings.Clone(field.Value)}
	}
	return clone
}

// Request is one call to an origin.
type Request struct {
	Method string // empty for GET
	// Key makes the URL. It has the loader's prefix.
	Key string
	// Write says that the request may change something, so it is never sent twice.
	Write bool
	// Relayed says that the caller is to get the origin's own answer.
	Relayed bool

	// The caller's headers: those that the reply may depend on, and the others.
	Identity, Extra Fields

	// The body is Content or, if that is nil, Length bytes of Upload. Length is negative if
	// it is not known. Closing Upload must end a read that is under way.
	Content []byte
	Upload  io.ReadCloser
	Length  int64

	// Stored is the entry to revalidate. With nil, the request is unconditional.
	Stored *entry.Meta
}

// Personal reports whether the request's entry can be read only with a user's credentials.
func (req *Request) Personal() bool {
	return slices.ContainsFunc(req.Identity, func(f Field) bool {
		return (f.Name == "Authorization" || f.Name == "Cookie") && f.Value != ""
	})
}

func (req *Request) isGet() bool { return req.Method == "" }

// IsVariant reports whether a read has more to its identity than its key.
func (req *Request) IsVariant() bool {
	return len(req.Identity) > 0 || !req.isGet() || len(req.Content) > 0
}

// AppendName appends the name of a read's variant. It sorts Identity.
func (req *Request) AppendName(dst []byte) []byte {
	req.Identity.sort()
	// The request is spelt out as it is on the wire, where no two are alike.
	text := append(append(dst, req.Method...), "\r\n"...)
	for _, field := range req.Identity {
		start := len(text)
		text = appendLine(text, field.Name, field.Value)
		if field.Name == "Accept-Language" { // its case and its spaces mean nothing
			text = text[:start+len(lowerWithoutSpaces(text[start:]))]
		}
	}
	text = append(text, "\r\n"...)
	if len(req.Content) > 0 {
		content := sha256.Sum256(req.Content)
		text = append(text, content[:]...)
	}
	return entry.AppendVariant(text[:len(dst)], req.Key, sha256.Sum256(text[len(dst):]))
}

// lowerWithoutSpaces changes ASCII text in place.
func lowerWithoutSpaces(text []byte) []byte {
	text = slices.DeleteFunc(text, func(c byte) bool { return c == ' ' })
	for i, c := range text {
		if 'A' <= c && c <= 'Z' {
			text[i] = c - 'A' + 'a'
		}
	}
	return text
}

// Size is what a Clone holds, in bytes.
func (req *Request) Size() int {
	return len(req.Key) + req.Identity.size() + req.Extra.size() + len(req.Content)
}

// Clone returns a copy of a read that borrows nothing.
func (req *Request) Clone() Request {
	return Request{
		Method: strings.Clone(req.Method), Key: strings.Clone(req.Key), Relayed: req.Relayed,
		Identity: req.Identity.clone(), Extra: req.Extra.clone(), Content: slices.Clone(req.Content),
	}
}

// defaultHeaders are sent unless the loader, or the caller of a write, has its own.
var defaultHeaders = Fields{{"User-Agent", "nexcached"}, {"Accept-Encoding", "identity"}}

// appendHead appends req's head, for a target at the loader's origin.
func (c *Client) appendHead(dst, target []byte, req *Request) []byte {
	l, own := c.loader, c.loader.own()
	dst = append(dst, cmp.Or(req.Method, http.MethodGet)...)
	dst = append(dst, ' ')
	dst = append(dst, c.pool.targetPrefix...)
	dst = append(dst, target...)
	dst = append(dst, " HTTP/1.1\r\n"...)
	if !own.Has("Host") {
		dst = appendField(dst, "Host", l.Host())
	}
	dst = appendField(dst, "Authorization", l.URL.authorization)
	dst = appendField(dst, "Proxy-Authorization", c.pool.proxyAuthorization)
	for _, field := range own {
		if field.Name != "Authorization" || l.URL.authorization == "" {
			dst = appendField(dst, field.Name, field.Value)
		}
	}
	for _, field := range defaultHeaders {
		if !own.Has(field.Name) && !req.Extra.Has(field.Name) {
			dst = appendField(dst, field.Name, field.Value)
		}
	}
	dst = req.Identity.appendTo(dst)
	dst = req.Extra.appendTo(dst)
	if req.Stored != nil {
		dst = appendField(dst, "If-None-Match", req.Stored.Origin.ETag)
		dst = appendField(dst, "If-Modified-Since", req.Stored.Origin.LastModified)
	}
	switch length := req.bodyLength(); {
	case length < 0:
		dst = appendField(dst, "Transfer-Encoding", "chunked")
	case length > 0 || !req.isGet():
		dst = appendField(dst, "Content-Length", strconv.FormatInt(length, 10))
	}
	return append(dst, "\r\n"...)
}

func (req *Request) bodyLength() int64 {
	if req.Upload != nil {
		return req.Length
	}
	return int64(len(req.Content))
}

// appendTo leaves out a value that could start another line.
func (fs Fields) appendTo(dst []byte) []byte {
	for _, field := range fs {
		if !strings.ContainsAny(field.Value, "\r\n\x00") {
			dst = appendLine(dst, field.Name, field.Value)
		}
	}
	return dst
}

// appendField leaves out an empty value. Any other has been checked.
func appendField(dst []byte, name, value string) []byte {
	if value == "" {
		return dst
	}
	return appendLine(dst, name, value)
}

func appendLine(dst []byte, name, value string) []byte {
	dst = append(dst, name...)
	dst = append(dst, ": "...)
	dst = append(dst, value...)
	return append(dst, "\r\n"...)
}
