package harness

import (
	"net/http"
	"testing"
)

func TestConformTellsGoodRepliesFromBad(t *testing.T) {
	const (
		problem     = `{"title":"Refused","status":400,"detail":"why"}`
		problemType = "Content-Type: application/problem+json"
		jsonType    = "Content-Type: application/json"
	)
	value := []string{`ETag: "a"`, "Cache-Status: nexcached; hit; ttl=-1", "X-Content-Type-Options: nosniff", jsonType}
	for _, c := range []struct {
		name, method, target string
		status               int
		body                 string
		headers              []string
		good                 bool
	}{
		{"a value", "GET", "/keys/a/b?load=never", 200, "not JSON", value, true},
		{"a value with no ETag", "GET", "/keys/a", 200, "v", value[1:], false},
		{"a miss with no Cache-Status", "GET", "/keys/a", 404, problem, []string{problemType}, false},
		{"a refusal", "PUT", "/keys/a", 400, problem, []string{problemType}, true},
		{"a refusal in plain text", "PUT", "/keys/a", 400, "no", []string{"Content-Type: text/plain"}, false},
		{"a status that is not listed", "GET", "/keys/a", 409, problem, []string{problemType}, false},
		{"a count", "DELETE", "/keys?all=true", 200, `{"deleted":1}`, []string{jsonType}, true},
		{"a count under another name", "DELETE", "/keys?all=true", 200, `{"purged":1}`, []string{jsonType}, false},
		{"an unknown route refused", "GET", "/other", 404, problem, []string{problemType}, true},
		{"an unknown route served", "GET", "/other", 200, "", nil, false},
	} {
		reply := Reply{method: c.method, target: c.target, Status: c.status, Body: c.body, Header: http.Header{}}
		addHeaders(reply.Header, c.headers)
		if err := conform(t.Context(), reply); (err == nil) != c.good {
			t.Errorf("%s: got %v, want good = %t", c.name, err, c.good)
		}
	}
}
