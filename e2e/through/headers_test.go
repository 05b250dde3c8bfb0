package through

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

// echo answers with the request's values of these headers, to be kept for an hour. It sends no Vary.
func echo(names ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var values []string
		for _, name := range names {
			values = append(values, r.Header.Values(name)...)
		}
		harness.Respond(200, strings.Join(values, "|"), anHour)(w, r)
	}
}

func TestHeadersThatAreNotSent(t *testing.T) {
	t.Parallel()
	in, origin := start(t, local, env{"TOKEN": "the-caller's"}, echoTarget)
	for i, headers := range [][]string{
		{"Connection: X-Hop", "X-Hop: caller"}, {"Keep-Alive: caller"}, {"Te: caller"}, {"Upgrade: caller"},
		{"Proxy-Authorization: caller"}, {"Proxy-Connection: caller"}, {"Host: caller"}, {"Nexcached-Token: the-caller's"},
		{"User-Agent: caller"}, {"Accept-Encoding: caller"}, {"Cache-Control: caller"}, {"Pragma: caller"}, {"Range: bytes=0-"},
		{`If-None-Match: "caller"`}, {"If-Modified-Since: caller"}, {`If-Range: "caller"`}, {"Sec-Ch-Ua: caller"},
		{"Forwarded: for=caller"}, {"X-Forwarded-For: caller"}, {"X-Forwarded-Host: caller"}, {"Via: caller"}, {"X_Forwarded_For: caller"},
		{"X-Envoy-Original-Path: caller"}, {"X-Envoy-Original-Dst-Host: caller"},
	} {
		target := "/through/api/" + strconv.Itoa(i)
		in.Get(target, headers...)
		if call := lastCall(t, origin); strings.Contains(fmt.Sprint(call.Host, call.Header), "caller") || call.Header.Get("Range") != "" {
			t.Errorf("with %q the origin got %v", headers, call.Header)
		}
		wantReply(t, in.Get(target), 200, "/base/"+strconv.Itoa(i), hit)
	}
	in.Token = ""
	in.Get("/through/api/0").Want(401)
}

func TestHeadersThatAreSentButNoPartOfTheIdentity(t *testing.T) {
	t.Parallel()
	in, origin := start(t, local, env{"LOADER_IGNORE_HEADERS": "x-signature, Accept"}, nil)
	for _, name := range []string{
		"Traceparent", "Tracestate", "Baggage", "B3", "X-B3-Traceid", "Sentry-Trace", "X-Datadog-Trace-Id", "X-Amzn-Trace-Id",
		"X-Cloud-Trace-Context", "X-Envoy-Attempt-Count", "X-Request-Id", "X-Correlation-Id", "X-Stainless-Retry-Count", "X-Signature", "Accept",
	} {
		origin.Serve(echo(name))
		wantReply(t, in.Get("/through/api/"+name, name+": 1"), 200, "1", loaded)
		wantReply(t, in.Get("/through/api/"+name, name+": 2"), 200, "1", hit)
		wantReply(t, in.Get("/keys/api/"+name), 200, "1", hit)

		origin.Serve(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Vary", "Origin, "+strings.ToLower(name))
			echo(name)(w, r)
		})
		for _, value := range []string{"1", "2"} {
			wantReply(t, in.Get("/through/api/varies/"+name, name+": "+value), 200, value, "detail=vary")
		}
		// What is stored for callers without the header is theirs alone.
		wantReply(t, in.Get("/through/api/varies/"+name), 200, "", loaded)
		wantReply(t, in.Get("/through/api/varies/"+name, name+": 3"), 200, "3", "fwd=bypass")
		wantReply(t, in.Get("/through/api/varies/"+name), 200, "", hit)
	}
}

func TestHeadersThatOverrideTheRequestAreRefused(t *testing.T) {
	t.Parallel()
	in, origin := start(t, local, env{"LOADER_WRITES": "true", "LOADER_CACHE_POST": "query"}, echoTarget)
	for _, name := range []string{"X-HTTP-Method-Override", "X-HTTP-Method", "X-Method-Override", "X-Original-URL", "X-Rewrite-URL"} {
		in.Get("/through/api/a", name+": DELETE").WantProblem(400, name)
		in.Post("/through/api/query", "{}", strings.ToLower(name)+": DELETE").WantProblem(400, name)
	}
	in.Post("/through/api/a", "", "X-Original-URL: /admin").WantProblem(400, "X-Original-URL")
	origin.WantCalls(0)
}

func TestEveryOtherHeaderIsPartOfTheIdentity(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in, origin := start(t, b, nil, nil)
		for _, name := range []string{"Authorization", "Cookie", "Accept", "Accept-Language", "Prefer", "Range", "X-Api-Key", "Never-Heard-Of"} {
			origin.Serve(echo(name))
			for _, cacheStatus := range []string{loaded, hit} {
				wantReply(t, in.Get("/through/api/"+name, name+": a=1"), 200, "a=1", cacheStatus)
				wantReply(t, in.Get("/through/api/"+name), 200, "", cacheStatus)
				wantReply(t, in.Get("/through/api/"+name, name+": b=1"), 200, "b=1", cacheStatus)
			}
		}
	})
}

func TestWhichRequestsShareAnEntry(t *testing.T) {
	t.Parallel()
	in, _ := start(t, local, nil, echo())
	conn := in.Dial()
	for i, c := range []struct {
		first, second []string
		then          string
	}{
		{nil, []string{"Accept: */*", "Accept-Language: *"}, hit},
		{[]string{"Authorization: a"}, []string{"Authorization: A"}, loaded},
		{[]string{"A: 1", "B: 2"}, []string{"b: 2", "a:  1"}, hit},
		{[]string{"A: 1", "B: 2"}, []string{"A: 2", "B: 1"}, loaded},
		{[]string{"A: 1", "A: 2"}, []string{"A: 2", "A: 1"}, loaded},
		{[]string{"A: 1", "A: 2"}, []string{"A: 1"}, loaded},
		{[]string{"A: 1", "A: 2"}, []string{"A: 2"}, loaded},
		{[]string{"A: 1", "B: 2"}, []string{"A: 1B: 2"}, loaded},
		{[]string{"A: b1"}, []string{"Ab: 1"}, loaded},
		{[]string{"A-B: 1"}, []string{"A_B: 1"}, loaded},
		{[]string{"A:"}, nil, loaded},
		{[]string{"Cookie: a=1", "Cookie: b=1"}, []string{"Cookie: a=1", "Cookie: b=2"}, loaded},
		{[]string{"Accept: */*", "Accept: text/csv"}, nil, loaded},
	} {
		target := "/through/api/" + strconv.Itoa(i)
		wantReply(t, conn.Begin("GET", target, c.first...).Reply(), 200, "", loaded)
		wantReply(t, conn.Begin("GET", target, c.second...).Reply(), 200, "", c.then)
	}
}

func TestCallersHeaderMeetsTheLoaders(t *testing.T) {
	t.Parallel()
	in, origin := start(t, local, env{
		"LOADER_AUTHORIZATION": "ours", "LOADER_IGNORE_HEADERS": "X-Ignored", "LOADER_WRITES": "true",
		"LOADER_HEADERS": `{"X-Key":"ours","X-Ignored":"ours","Accept":"ours","Accept-Language":"ours"}`,
	}, echoTarget)
	for _, name := range []string{"Authorization", "X-Key"} {
		for _, method := range []string{"GET", "PUT"} {
			if reply := in.Do(method, "/through/api/a", "", name+": theirs").WantProblem(400, name); strings.Contains(reply.Body, "ours") {
				t.Errorf("%v shows the loader's value", reply)
			}
		}
	}
	origin.WantCalls(0)
	for name, value := range map[string]string{"Authorization": "ours", "X-Key": "ours", "X-Ignored": "theirs", "Accept": "theirs", "Accept-Language": "theirs"} {
		origin.Serve(echo(name))
		for _, method := range []string{"GET", "PUT"} {
			in.Do(method, "/through/api/"+name, "", name+": "+value).WantValue("ours")
		}
	}
}

func TestCachesTokenLeavesAuthorizationToTheAPI(t *testing.T) {
	t.Parallel()
	in, _ := start(t, local, env{"TOKEN": "cache", "LOADER_WRITES": "true"}, echo("Authorization", "Nexcached-Token"))
	in.Token = ""
	for _, method := range []string{"GET", "PUT"} {
		in.Do(method, "/through/api/a", "", "Nexcached-Token: cache", "Authorization: Bearer api").WantValue("Bearer api")
		in.Do(method, "/through/api/a", "", "Authorization: Bearer cache").WantValue("")
		in.Do(method, "/through/api/a", "", "Authorization: Basic dXNlcjpjYWNoZQ==").WantValue("") // user:cache
		in.Do(method, "/through/api/a", "", "Nexcached-Token: cache", "Authorization: Bearer cache").WantValue("")
		in.Do(method, "/through/api/a", "", "Nexcached-Token: wrong", "Authorization: Bearer api").Want(401)
	}
	in.Get("/keys", "Nexcached-Token: cache").Want(200)
}
