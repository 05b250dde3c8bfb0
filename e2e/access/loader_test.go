package access

import (
	"encoding/base64"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

func TestNoPathLeadsOutOfThePrefix(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b harness.Backend) {
		in, loader := startShared(t, b, harness.Env{"LOADER_WRITES": "true"})
		for _, method := range []string{"GET", "POST", "DELETE"} {
			for _, dots := range []string{"../", "%2e%2E/", "..%2f", "..%5c", "..;/", "a/../../"} {
				in.Do(method, "/through/shop/"+dots+"blog/k", "", as("shop")).Want(400)
				in.Do(method, "/through/shop/"+dots+"blog/k?"+strings.Repeat("q", 5000), "", as("shop")).Want(400)
			}
		}
		loader.WantCalls(0)
	})
}

func TestPostThroughALoaderIsAReadOnlyIfItIsCached(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b harness.Backend) {
		in, loader := startShared(t, b, harness.Env{"LOADER_WRITES": "true", "LOADER_CACHE_POST": "shop/graphql,shop/search"})
		const json = "Content-Type: application/json"
		writes := []request{
			{"POST", "/through/shop/graphql", `{"query":"mutation { pay }"}`, "write"},
			{"POST", "/through/shop/graphql", `{"query":"query A { a } mutation B { pay }","operationName":"B"}`, "write"},
			{"POST", "/through/shop/graphql", `[{"query":"{ a }"},{"query":"mutation { pay }"}]`, "write"},
			{"POST", "/through/shop/graphql", `{"extensions":{"persistedQuery":{"sha256Hash":"abc"}}}`, "write"},
			{"POST", "/through/shop/graphql", `{"query":"mutation { pay }","padding":"` + strings.Repeat("x", 1<<20) + `"}`, "write"},
			{"POST", "/through/shop/orders", `{}`, "write"},
			{"PUT", "/through/shop/search", `{}`, "write"},
			{"PATCH", "/through/shop/orders/1", `{}`, "write"},
			{"DELETE", "/through/shop/orders/1", "", "write"},
		}
		for _, r := range writes {
			r.send(in, "", as("reader"), json).WantProblem(403, "reader", "needs write access")
		}
		in.Get("/through/shop/orders/1", as("reader"), "X-HTTP-Method-Override: DELETE").WantProblem(400)
		loader.WantCalls(0)

		in.Post("/through/shop/graphql", `{"query":"{ a }"}`, as("reader"), json).Want(200)
		in.Post("/through/shop/search", `{"words":"a"}`, as("reader"), json).Want(200)
		for _, r := range writes {
			r.send(in, "", as("shop"), json).Want(200)
		}
		loader.WantCalls(2 + len(writes))
	})
}

func TestOriginGetsItsOwnAuthorizationAndNoToken(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b harness.Backend) {
		in, loader := startShared(t, b, harness.Env{"LOADER_WRITES": "true"})
		loader.Serve(func(w http.ResponseWriter, r *http.Request) {
			harness.Respond(200, r.Header.Get("Authorization")+r.Header.Get("Nexcached-Token"), "Cache-Control: no-store")(w, r)
		})
		const own = "Nexcached-Token: shop-secret"
		basic := "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte("ada:shop-secret"))
		for _, method := range []string{"GET", "POST"} {
			for _, headers := range [][]string{
				{own}, {as("shop")}, {basic}, {own, as("shop")}, {own, as("ops")}, {own, basic},
				{own, "Authorization: token ops-secret"}, {own, "Authorization: Bearer other", as("ops")},
			} {
				in.Do(method, "/through/shop/k", "", headers...).WantValue("")
			}
			in.Do(method, "/through/shop/k", "", own, "Authorization: Bearer for-the-api").WantValue("Bearer for-the-api")
			in.Do(method, "/through/shop/k", "", "Nexcached-Token: wrong", as("shop")).WantProblem(401)
		}
	})
}

func TestLoadersCredentialsChangeUnderARunningInstance(t *testing.T) {
	t.Parallel()
	loader := harness.NewLoader(t, func(w http.ResponseWriter, r *http.Request) {
		harness.Respond(200, r.Header.Get("Authorization")+" "+r.Header.Get("X-Key"), "Cache-Control: no-store")(w, r)
	})
	v := volume{t, t.TempDir()}
	v.swap(map[string]string{"authorization": asPowerShellSaves("a1-secret"), "headers": asPowerShellSaves(`{"X-Key":"h1-secret"}`)})
	in := harness.Start(t, harness.Env{
		"LOADER_URL": loader.URL + "/{+key}", "LOADER_AUTHORIZATION_FILE": v.path("authorization"), "LOADER_HEADERS_FILE": v.path("headers"),
		"LOADERS": "api", "LOADER_API_URL": loader.URL, "LOADER_API_AUTHORIZATION_FILE": v.path("authorization"), "LOADER_API_HEADERS_FILE": v.path("headers"),
	})
	targets := []string{"/keys/k", "/through/k", "/keys/api/k"}
	for _, target := range targets {
		in.Get(target).WantValue("a1-secret h1-secret")
	}
	awaitSent := func(want string) {
		for _, target := range targets {
			harness.Eventually(t, target+" to be loaded with "+want, func() bool { return in.Get(target).Body == want })
		}
	}

	v.swap(map[string]string{"authorization": "a2-secret", "headers": `{"X-Key":"h2-secret"}`})
	awaitSent("a2-secret h2-secret")

	v.swap(map[string]string{"authorization": "a3-secret", "headers": `{"X-Key":"h3-secret"`})
	in.AwaitLog("NEXCACHED_LOADER_API_HEADERS_FILE: use a JSON object")
	awaitSent("a3-secret h2-secret")
	wantNoSecret(t, in.Log())
}

func TestHeadersThatComeLaterGoToNoSecondOrigin(t *testing.T) {
	t.Parallel()
	a, b := harness.NewLoader(t, harness.Respond(200, "a")), harness.NewLoader(t, harness.Respond(200, "b"))
	path := writeFile(t, "{}")
	in := harness.Start(t, harness.Env{"LOADER_URL": "a/=" + a.URL + " b/=" + b.URL, "LOADER_HEADERS_FILE": path})
	rewrite(t, path, `{"X-Key":"a-secret"}`)
	in.AwaitLog("several origins")
	in.Get("/keys/b/k").WantValue("b")
	wantNoSecret(t, b.Calls()[0].Header.Get("X-Key"))
}

func TestVariantShowsNowhereButToItsHeaders(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b harness.Backend) {
		in, loader := startShared(t, b, nil)
		loader.Serve(harness.Respond(200, "private-secret", "Cache-Control: private, max-age=600"))
		for _, user := range []string{"ada", "bob", "eve", "ada"} {
			in.Get("/through/shop/me", "Nexcached-Token: reader-secret", "Authorization: Bearer "+user+"-secret").WantValue("private-secret")
		}
		loader.WantCalls(3)

		wantNoSecret(t, in.Post("/batch/get?load=never", `{"keys":["shop/me"]}`, as("ops")).Body)
		for _, target := range []string{"/keys/shop/me?load=never", "/stats/value?key=shop/me", "/dump", "/stats", "/stats/keys", "/keys?variants=true"} {
			body := in.Get(target, as("ops")).Body
			if wantNoSecret(t, body); strings.Contains(body, `\u0000`) {
				t.Errorf("%s names a variant: %s", target, body)
			}
		}
		for _, query := range []string{"limit=1", "limit=1&variants=true"} {
			_, cursor := list(in.Get("/keys?"+query, as("reader")))
			if raw, _ := base64.RawURLEncoding.DecodeString(cursor); regexp.MustCompile(`shop/me\x00[\w-]{43}`).Match(raw) {
				t.Errorf("a cursor holds a variant's hash: %q", raw)
			}
		}
		wantNoSecret(t, in.Log())
	})
}
