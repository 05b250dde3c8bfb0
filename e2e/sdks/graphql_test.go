package sdks

import (
	"net/url"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
	"github.com/nexcached/nexcached/e2e/launch"
)

func startYoga(t *testing.T) (origin string) {
	port := harness.FreePort(t)
	origin = "http://127.0.0.1:" + port
	serve(t, launch.Command{Args: script(t, "yoga.js", port)}, origin+"/health")
	return origin
}

// cacheGraphQL gives the loader a TTL of its own, since callers with a credential get no other.
func cacheGraphQL(t *testing.T, origin string) *harness.Instance {
	return harness.Start(t, env{
		"LOADERS": "api", "LOADER_API_URL": origin + "/{+key}", "LOADER_API_TTL": "1h", "LOADER_API_CACHE_POST": "graphql", "LOADER_API_WRITES": "true",
	})
}

func TestGraphQLClientOnYoga(t *testing.T) {
	t.Parallel()
	runScript(t, "graphql.js", startYoga(t)+"/graphql")
	in := cacheGraphQL(t, startYoga(t))
	runScript(t, "graphql.js", in.URL+"/through/api/graphql")
	wantHits(t, in, 4)
}

// The server is the judge of what is a mutation: each of these must add one, each time.
func TestEveryFormOfMutationReachesYoga(t *testing.T) {
	t.Parallel()
	in := cacheGraphQL(t, startYoga(t))
	const target, json, form = "/through/api/graphql", "application/json", "application/x-www-form-urlencoded"
	const parts = "--b\r\nContent-Disposition: form-data; name=\"operations\"\r\n\r\n{\"query\":\"mutation{add}\"}\r\n--b--\r\n"
	for _, c := range []struct{ contentType, body string }{
		{json, `{"query":"query A{total} mutation B{add}","operationName":"B"}`},
		{json, `{"query":"\u006dutation{add}"}`},
		{json, `{"\u0071uery":"mutation{add}"}`},
		{json, `{"query":"{total}","query":"mutation{add}"}`},
		{json, `{"query":"#\rmutation{add}"}`},
		{json, `{"query":"query A{me @skip(if:false)}mutation B{add}","operationName":"B"}`},
		{json, `[{"query":"{me}"},{"query":"mutation{add}"}]`},
		{json + "; charset=utf-8", ` {"query":"mutation{add}"}`},
		{"application/graphql+json", `{"query":"mutation{add}"}`},
		{"application/graphql", `mutation{add}`},
		{form, "query=" + url.QueryEscape("mutation{add}")},
		{form, "query=%6Dutation{add}"},
		{form, `{"query":"{total}","a":"&query=mutation{add}&"}`},
		{form, "query=mutation{add}#%zz&query={total}"},
		{"multipart/form-data; boundary=b", parts},
	} {
		first := in.Post(target, c.body, "Content-Type: "+c.contentType).Want(200)
		harness.WantText(t, first.Body, `{"data":{"add":`)
		if second := in.Post(target, c.body, "Content-Type: "+c.contentType).Want(200); second.Body == first.Body {
			t.Errorf("%s %q gave %s twice", c.contentType, c.body, first.Body)
		}
	}
}
