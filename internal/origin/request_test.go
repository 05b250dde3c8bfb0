package origin

import (
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/nexcached/nexcached/internal/secret"
)

func TestRequestHeaders(t *testing.T) {
	s := replying(t, message(200, ""))
	l := newLoader(t, s.url)
	mustFetch(t, NewClient(l, nil), Request{Key: "k", Extra: Fields{{"Traceparent", "p"}, {"Tracestate", "s\r\nInjected: 1"}}})

	own, err := ParseHeaders(`{"accept-encoding":"gzip", "Host":"shop", "User-Agent":"", "X-Key":"\u00e9", "Authorization":"Bearer a"}`)
	if err != nil {
		t.Fatal(err)
	}
	l.Own = secret.Fixed(OwnHeaders(own))
	mustFetch(t, NewClient(l, nil), Request{Key: "k"})

	_, requests := s.seen()
	for i, want := range []http.Header{
		{"Host": {l.Host()}, "User-Agent": {"nexcached"}, "Accept-Encoding": {"identity"}, "Traceparent": {"p"}},
		{"Host": {"shop"}, "Accept-Encoding": {"gzip"}, "X-Key": {"é"}, "Authorization": {"Bearer a"}},
	} {
		requests[i].Header.Set("Host", requests[i].Host)
		if !reflect.DeepEqual(requests[i].Header, want) {
			t.Errorf("got %v, want %v", requests[i].Header, want)
		}
	}
}

func TestBadHeadersAreRefusedWithoutQuotingThem(t *testing.T) {
	for _, text := range []string{
		``, `secret`, `["secret"]`, `{"A":"secret"`, `{"A":"secret"} {}`, `{"A":1}`, `{"A":{"secret":""}}`, `{"A":"secret","a":""}`,
		`{"secret name":""}`, `{"":"secret"}`, `{"A":"secret\r\nB: c"}`, `{"content-length":"secret"}`, `{"Range":"secret"}`, `{"Host":""}`,
	} {
		if _, err := ParseHeaders(text); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestNoTwoRequestsShareAVariant(t *testing.T) {
	seen := map[string]int{}
	for i, req := range []Request{
		{Identity: Fields{{"A", "1"}}},
		{Identity: Fields{{"A", "2"}}},
		{Identity: Fields{{"A", ""}}},
		{Identity: Fields{{"B", "1"}}},
		{Identity: Fields{{"A", "1"}, {"A", "2"}}},
		{Identity: Fields{{"A", "2"}, {"A", "1"}}},
		{Identity: Fields{{"A", "1"}, {"B", "2"}}},
		{Identity: Fields{{"A", "1B: 2"}}},
		{Identity: Fields{{"A", "1"}}, Method: "POST"},
		{Identity: Fields{{"A", "1"}}, Method: "POST", Content: []byte("x")},
		{Identity: Fields{{"A", "1"}}, Content: []byte("x")},
		{Method: "POST"},
		{Content: []byte("x")},
	} {
		name := string(req.AppendName(nil))
		if other, taken := seen[name]; taken || !req.IsVariant() {
			t.Errorf("requests %d and %d have one name", other, i)
		}
		seen[name] = i
	}
	reordered := Request{Identity: Fields{{"B", "2"}, {"A", "1"}}, Extra: Fields{{"C", "3"}}}
	if seen[string(reordered.AppendName(nil))] != 6 {
		t.Error("the order of headers, or one that is no part of the identity, changed the name")
	}
}

func TestLinksLeadBackToKeys(t *testing.T) {
	const outside = ""
	for _, c := range []struct{ url, reference, want string }{
		{"http://a/api/{+key}", "http://A:80/api/x%2Fy?page=2#top", "p/x%2Fy?page=2#top"},
		{"http://a/api/{+key}", "/api/x", "p/x"},
		{"http://a/api/{+key}", "?page=2", "p/issues/7?page=2"},
		{"http://a/api/{+key}", "../8", "p/8"},
		{"http://a/api/{+key}.json?key=secret", "/api/x.json?key=secret&page=2", "p/x?page=2"},
		{"http://a/api/{+key}", "/apiary", outside},
		{"http://a/api/{+key}", "/api/../admin", outside},
		{"http://a/api/{+key}", "https://a/api/x", outside},
		{"http://a/api/{+key}", "//b/api/x", outside},
		{"http://a/api?{+key}", "/api?x", outside},
	} {
		l := newLoader(t, c.url)
		l.Prefix = "p/"
		if key, fragment, under := l.KeyOf("p/issues/7", c.reference); key+fragment != c.want || under != (c.want != outside) {
			t.Errorf("%s under %s: got %q, want %q", c.reference, c.url, key+fragment, c.want)
		}
	}
}
