// Package problem writes errors as RFC 9457 problem details.
package problem

import (
	"iter"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Body returns the document for a status. Detail names the cause and the mend.
func Body(status int, detail string) []byte {
	title := http.StatusText(status)
	if status == http.StatusRequestEntityTooLarge { // net/http keeps the name from before RFC 9110
		title = "Content Too Large"
	}
	body, _ := json.Marshal(struct { // strings and a number can't fail
		Type   string `json:"type"`
		Title  string `json:"title"`
		Status int    `json:"status"`
		Detail string `json:"detail"`
	}{"about:blank", title, status, detail}, jsontext.AllowInvalidUTF8(true))
	return append(body, '\n')
}

// Headers yields the headers that go with a Body.
func Headers(status int) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		switch {
		case !yield("Content-Type", "application/problem+json"):
		case status == http.StatusServiceUnavailable:
			yield("Retry-After", "1")
		case status == http.StatusUnauthorized:
			yield("WWW-Authenticate", `Basic realm="nexcached", charset="UTF-8"`)
		}
	}
}
