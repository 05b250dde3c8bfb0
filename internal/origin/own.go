package origin

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nexcached/nexcached/internal/entry"
)

// OwnHeaders are the request headers that a loader's settings give.
type OwnHeaders Fields

// notConfigurable are the request headers that would change the framing, or make
// the reply something other than the whole value.
var notConfigurable = []string{
	"Connection", "Content-Length", "Expect", "If-Match", "If-Modified-Since", "If-None-Match", "If-Range",
	"If-Unmodified-Since", "Range", "Te", "Traceparent", "Tracestate", "Transfer-Encoding", "Upgrade",
}

// ParseHeaders reads a JSON object of request headers. Its errors do not quote the
// text, which is a secret.
func ParseHeaders(text string) (Fields, error) {
	errForm := errors.New(`use a JSON object of strings, each name once, such as {"Accept":"application/json"}`)
	if object := jsontext.Value(text); !object.IsValid() || object.Kind() != '{' {
		return nil, errForm
	}
	var fields Fields
	decoder := jsontext.NewDecoder(strings.NewReader(text))
	_, _ = decoder.ReadToken() // the text is valid, so no read fails
	for decoder.PeekKind() != '}' {
		token, _ := decoder.ReadToken()
		name := http.CanonicalHeaderKey(token.String())
		token, _ = decoder.ReadToken()
		if token.Kind() != '"' || fields.Has(name) {
			return nil, errForm
		}
		if slices.Contains(notConfigurable, name) {
			return nil, errors.New(name + " can't be set, since the cache decides whether to send it")
		}
		if name == "Host" && token.String() == "" {
			return nil, errors.New("a request needs a Host, so that can't be empty")
		}
		fields = append(fields, Field{name, token.String()})
	}
	_, err := entry.NewHeaders(fields.All)
	return fields, err
}

// own returns the headers of the loader's settings, as they are now.
func (l *Loader) own() Fields {
	if l.Own == nil {
		return nil
	}
	return Fields(*l.Own.Load())
}

// ownValue returns the loader's own value for a header. Credentials in its URL come first.
func (l *Loader) ownValue(name string) (value string, found bool) {
	if name == "Authorization" && l.URL.authorization != "" {
		return l.URL.authorization, true
	}
	for _, field := range l.own() {
		if dashed(field.Name) == name {
			return field.Value, true
		}
	}
	return "", false
}

// hasCredential reports whether the loader sends anything that may be one. The origin's
// cookies could then be the loader's session.
func (l *Loader) hasCredential() bool {
	return l.URL.authorization != "" || l.URL.query != "" || slices.ContainsFunc(l.own(), func(f Field) bool {
		return !strings.HasPrefix(f.Name, "Accept") && f.Name != "Content-Type" && f.Name != "Host" && f.Name != "User-Agent"
	})
}
