package through

import (
	"strconv"
	"strings"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

const asJSON = "Content-Type: application/json"

func TestPostUnderCachePostIsARead(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in, origin := start(t, b, env{"LOADER_CACHE_POST": "search, v1/embeddings", "TTL": "1h"}, echoRequest)
		longest := strings.Repeat("x", mib)
		for _, cacheStatus := range []string{loaded, "; hit; ttl=3"} {
			for _, path := range []string{"search", "search?a", "search/deep", "v1/embeddings"} {
				wantReply(t, in.Get("/through/api/"+path), 200, "GET /base/"+path+" ", cacheStatus)
				for _, body := range []string{"", "a", "b"} {
					wantReply(t, in.Post("/through/api/"+path, body), 200, "POST /base/"+path+" "+body, cacheStatus)
				}
			}
			for _, header := range []string{"Content-Type: text/a", "Content-Type: text/b", "X-Tenant: 1"} {
				wantReply(t, in.Post("/through/api/search", "a", header), 200, "POST /base/search a", cacheStatus)
			}
			for _, body := range []string{longest, longest[1:] + "y"} {
				wantReply(t, in.Post("/through/api/search", body), 200, "POST /base/search "+body, cacheStatus)
			}
		}
		chunked := in.Dial().Begin("POST", "/through/api/search", "Transfer-Encoding: chunked").Send("1\r\na\r\n0\r\n\r\n").Reply()
		wantReply(t, chunked, 200, "POST /base/search a", hit)

		calls := len(origin.Calls())
		in.Post("/through/api/v1/files", "a").WantProblem(405, "WRITES")
		for _, path := range []string{"searches", "search:delete", "v1/embeddings-jobs?a"} {
			in.Post("/through/api/"+path, "a").WantProblem(405, "WRITES")
		}
		in.Put("/through/api/search", "a").WantProblem(405, "WRITES")
		origin.WantCalls(calls)

		in.Delete("/keys/api/search").Want(204)
		wantReply(t, in.Post("/through/api/search", "a"), 200, "POST /base/search a", "fwd=uri-miss")
	})
}

func TestQueryOverTheLimitIsNotCached(t *testing.T) {
	t.Parallel()
	in, _ := start(t, local, env{"LOADER_CACHE_POST": "search", "LOADER_WRITES": "true"}, echoRequest)
	for _, end := range []string{"a", "b", "b"} {
		body := strings.Repeat("x", mib) + end
		if reply := in.Post("/through/api/search", body).WantValue("POST /base/search " + body); isHit(reply) {
			t.Error("a hit")
		}
	}
}

func TestQueryWithACredentialGetsTheTTL(t *testing.T) {
	t.Parallel()
	in, _ := start(t, local, env{"LOADER_CACHE_POST": "search"}, echoRequest)
	for _, cacheStatus := range []string{loaded, hit} {
		wantReply(t, in.Post("/through/api/search", "a", alice), 200, "POST /base/search a", cacheStatus)
	}
}

func TestGraphQLThatMayChangeSomethingIsAWrite(t *testing.T) {
	t.Parallel()
	const data = `{"data":{"errors":1}}`
	in, origin := start(t, local, env{"LOADER_CACHE_POST": "graphql"}, harness.Respond(200, data, asJSON, anHour))
	for _, body := range []string{
		`{"query":"mutation{add}"}`,
		`{"query":"subscription{news}"}`,
		`{"query":"query A{a} mutation B{b}","operationName":"B"}`,
		`{"query":"query A{a(s:\"#\")} mutation B{b}","operationName":"B"}`,
		`{"query":"query A{a(s:\"\"\"\\\"\"\"\"\"\")} mutation B{b}","operationName":"B"}`,
		`[{"query":"{a}"},{"query":"mutation{add}"}]`,
		`{"extensions":{"persistedQuery":{"version":1,"sha256Hash":"ab"}}}`,
		`{"query":"","extensions":{"persistedQuery":{"version":1,"sha256Hash":"ab"}}}`,
		`{"documentId":"1","variables":{}}`,
		`{"id":"1"}`,
		`{"query":null,"operationName":"Add"}`,
		"\ufeff" + `{"query":"mutation{add}"}`,
	} {
		if reply := in.Post("/through/api/graphql", body, asJSON); reply.Status != 405 {
			t.Errorf("%s was taken for a read: %v", body, reply)
		}
	}
	in.Post("/through/api/graphql?query=mutation%7Badd%7D", `{"query":"{a}"}`, asJSON).Want(405)
	in.Post("/through/api/graphql", "\x1f\x8b", asJSON, "Content-Encoding: gzip").Want(405)
	in.Post("/through/api/graphql", `{"query":"+AG0-utation{add}"}`, asJSON+"; charset=utf-7").Want(405)
	in.Post("/through/api/graphql", `{"query":"{a}","b":"&query=mutation{add}&"}`, "Content-Type: application/x-www-form-urlencoded").Want(405)
	origin.WantCalls(0)

	for _, body := range []string{`{"query":"{a}"}`, `{"query":"query Q($s:String){a(s:$s)}","variables":{"s":"x"}}`, `{"query":"{mutations}"}`} {
		for _, cacheStatus := range []string{loaded, hit} {
			wantReply(t, in.Post("/through/api/graphql", body, asJSON), 200, data, cacheStatus)
		}
	}
}

func TestGraphQLErrorsAreNotStored(t *testing.T) {
	t.Parallel()
	in, origin := start(t, local, env{"LOADER_CACHE_POST": "graphql"}, nil)
	for i, body := range []string{`{"errors":[{"message":"no"}]}`, `{"data":{"a":"` + large + `"},"errors":[{"message":"no"}]}`} {
		origin.Serve(harness.Respond(200, body, "Content-Type: application/graphql-response+json", anHour))
		for range 2 {
			in.Post("/through/api/graphql", `{"query":"{a`+strconv.Itoa(i)+`}"}`, asJSON).WantValue(body)
			in.Get("/through/api/graphql?query=%7Ba" + strconv.Itoa(i) + "%7D").WantValue(body)
		}
	}
	origin.WantCalls(8)
}

func TestGraphQLByGet(t *testing.T) {
	t.Parallel()
	const data = `{"data":{"a":1}}`
	in, _ := start(t, local, env{"LOADER_CACHE_POST": "graphql"}, harness.Respond(200, data, asJSON, anHour))
	for _, cacheStatus := range []string{loaded, hit} {
		wantReply(t, in.Get("/through/api/graphql?query=%7Ba%7D"), 200, data, cacheStatus)
		wantReply(t, in.Get("/through/api/graphql?extensions=%7B%22persistedQuery%22:1%7D"), 200, data, cacheStatus)
		wantReply(t, in.Get("/through/api/graphql?query=mutation%7Ba%7D"), 200, data, "fwd=bypass")
	}
}

func TestQueriesThatAwaitTheirOriginLeaveWritesTheirMemory(t *testing.T) {
	t.Parallel()
	in, _ := start(t, local, env{"MAX_MEMORY": "108MiB", "LOADER_CACHE_POST": "search"}, nil)
	refused := make(chan struct{}, 30)
	for i := range cap(refused) {
		go func() {
			// The origin answers none, so a reply is the cache's, which has no memory for another query.
			_, _ = send(t.Context(), in.Client, "POST", "/through/api/search?"+strconv.Itoa(i), large+large)
			refused <- struct{}{}
		}()
	}
	<-refused
	in.Put("/keys/k", large+large).Want(201)
}
