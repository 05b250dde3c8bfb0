package api

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/nexcached/nexcached/internal/access"
)

// A rule says what a route's request needs of its token, as far as its line tells. A
// handler that finds keys in a body, or a selector, asks the token about those itself.
type rule func(*http.Request) need

type need struct {
	right  access.Right
	action string // for the refusal
	key    string
	hasKey bool
}

func (n need) forKey(key string) need {
	n.key, n.hasKey = key, true
	return n
}

func anyone(*http.Request) need   { return need{right: access.None} }
func anyToken(*http.Request) need { return need{right: access.Read} }
func admin(*http.Request) need    { return need{right: access.Admin, action: "this route"} }

func writeKeys(*http.Request) need { return need{right: access.Write, action: "this request"} }

func writeKey(r *http.Request) need { return writeKeys(r).forKey(requestKey(r)) }

// readKeys takes a read that changes something for a write.
func readKeys(r *http.Request) need {
	if r.URL.RawQuery == "" {
		return anyToken(r)
	}
	for pair := range strings.SplitSeq(r.URL.RawQuery, "&") {
		name, value, _ := strings.Cut(pair, "=")
		name, _ = url.QueryUnescape(name) // the handler refuses a bad escape
		value, _ = url.QueryUnescape(value)
		switch {
		case name == "touch", name == "lease":
			return need{right: access.Write, action: name}
		case name == "load" && value == "always":
			return need{right: access.Write, action: "load=always"}
		}
	}
	return anyToken(r)
}

func readKey(r *http.Request) need { return readKeys(r).forKey(requestKey(r)) }

// throughLoader lets a POST pass for a read, since only its body can tell.
func throughLoader(r *http.Request) need {
	n := anyToken(r)
	if !isRead(r.Method) && r.Method != http.MethodPost {
		n = need{right: access.Write, action: "a write through a loader"}
	}
	return n.forKey(throughKey(r.RequestURI))
}

func isRead(method string) bool { return method == http.MethodGet || method == http.MethodHead }
