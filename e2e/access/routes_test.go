package access

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/nexcached/nexcached/e2e/harness"
)

// rights are the values of x-access in openapi.yaml, in rising order.
var rights = []string{"none", "read", "write", "admin"}

// holders has a token of each right. Those that can have a prefix have shop/.
var holders = map[string]string{"none": "stranger", "read": "reader", "write": "shop", "admin": "ops"}

// A request is one that the spec describes. {key} in its target or body stands for a key.
type request struct{ method, target, body, right string }

// elsewhere has the operations of teams that name no key in their path: where else they name one, if they do.
var elsewhere = map[string]request{
	"GET /keys":          {target: "?prefix={key}"},
	"DELETE /keys":       {target: "?prefix={key}"},
	"POST /batch/get":    {body: `{"keys":["shop/a","{key}"]}`},
	"POST /batch/put":    {body: `{"entries":[{"key":"shop/a","value":"1"},{"key":"{key}","value":"1"}]}`},
	"POST /batch/delete": {body: `{"keys":["shop/a","{key}"]}`},
	"GET /openapi.yaml":  {},
}

// options has every query parameter that an operation for readers takes: the right for each use of it.
var options = map[string]map[string]string{
	"load":     {"load=never": "read", "load=always": "write", "%6coad=%61lways": "write"},
	"touch":    {"touch=1h": "write", "load=never&%74ouch=1h": "write"},
	"lease":    {"lease=1ms": "write"},
	"prefix":   nil,
	"key":      nil,
	"cursor":   nil,
	"tag":      {"tag=t": "read"},
	"limit":    {"limit=1": "read"},
	"stale":    {"stale=true": "read"},
	"variants": {"variants=true": "read"},
}

// specified returns a request for each operation of openapi.yaml, and for each option of a read.
func specified(t *testing.T) (all []request) {
	spec, err := openapi3.NewLoader().LoadFromFile(filepath.Join(harness.Root(), "openapi.yaml"))
	harness.Check(t, err)
	for path, item := range spec.Paths.Map() {
		for method, operation := range item.Operations() {
			right, _ := operation.Extensions["x-access"].(string)
			sample, sampled := elsewhere[method+" "+path]
			if !slices.Contains(rights, right) {
				t.Fatalf("%s %s: give it x-access, one of %s", method, path, rights)
			}
			if (right == "read" || right == "write") && !sampled && !strings.Contains(path, "{key}") {
				t.Fatalf("%s %s: a token with a prefix can call it, so say in elsewhere how it names keys", method, path)
			}
			r := request{method, path + sample.target, sample.body, right}
			all = append(all, r)
			if route, found := strings.CutSuffix(path, "{key}"); found && route != "/through/" {
				all = append(all, request{method, route + "?key={key}", "", right})
			}
			if right == "read" {
				all = append(all, withOptions(t, r, operation)...)
			}
		}
	}
	return all
}

func withOptions(t *testing.T, r request, operation *openapi3.Operation) (all []request) {
	joint := "?"
	if strings.Contains(r.target, "?") {
		joint = "&"
	}
	for _, parameter := range operation.Parameters {
		uses, known := options[parameter.Value.Name]
		if parameter.Value.In == "query" && !known {
			t.Fatalf("%s %s: say in options whether %s changes anything", r.method, r.target, parameter.Value.Name)
		}
		for query, right := range uses {
			all = append(all, request{r.method, r.target + joint + query, r.body, right})
		}
	}
	return all
}

func (r request) send(in *harness.Instance, key string, headers ...string) harness.Reply {
	return in.Do(r.method, strings.ReplaceAll(r.target, "{key}", key), strings.ReplaceAll(r.body, "{key}", key), headers...)
}

// wantRefused checks the words too, unless the reply is to a HEAD.
func (r request) wantRefused(reply harness.Reply, status int, words ...string) {
	if reply.Want(status); r.method != "HEAD" {
		reply.WantProblem(status, words...)
	}
}

func wantAdmitted(t *testing.T, reply harness.Reply) {
	t.Helper()
	if reply.Status == 401 || reply.Status == 403 {
		t.Errorf("want it admitted: %s", reply)
	}
}

func TestEveryRouteDemandsItsRight(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b harness.Backend) {
		in, _ := startShared(t, b, harness.Env{"LOADER_WRITES": "true"})
		for _, r := range specified(t) {
			for has, right := range rights {
				name := holders[right]
				for _, header := range []string{as(name), "Nexcached-Token: " + name + "-secret"} {
					reply := r.send(in, "shop/k", header, "Host: any.example")
					switch {
					case has >= slices.Index(rights, r.right):
						wantAdmitted(t, reply)
					case right == "none":
						r.wantRefused(reply, 401)
					default:
						r.wantRefused(reply, 403, name, "has "+right+" access", "needs "+r.right+" access")
					}
					wantNoSecret(t, reply.Body)
				}
			}
		}
		in.Get("/no/such/route").WantProblem(401)
		in.Do("PATCH", "/keys/k", "").WantProblem(401)
		wantNoSecret(t, in.Log())
	})
}

func TestNoRouteReachesAForeignKey(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b harness.Backend) {
		in, loader := startShared(t, b, harness.Env{"LOADER_WRITES": "true"})
		put(in, "blog/k", "shop/a")
		var keyed []request
		for _, r := range specified(t) {
			if strings.Contains(r.target+r.body, "{key}") {
				keyed = append(keyed, r)
			}
		}
		for _, r := range keyed {
			for _, key := range []string{"blog/k", "blog/absent", "shops/k", "Shop/k", "/shop/k", "blog/shop/k"} {
				r.wantRefused(r.send(in, key, as("shop")), 403, "shop/", key)
			}
		}
		in.Get("/keys/shop/a?key=blog/k", as("shop")).WantProblem(400)
		in.Get("/keys/?key=shop/a&key=blog/k", as("shop")).WantProblem(400)
		in.Do("PROPFIND", "/through/blog/k", "", as("shop")).WantProblem(403)
		in.Do("PROPFIND", "/through/shop/k", "", as("reader")).WantProblem(403)
		in.Get("/through/", as("shop")).WantProblem(403)
		in.Get("/keys/blog%2Fk", as("shop")).WantProblem(403)
		loader.WantCalls(0)
		wantKeys(t, in.Get("/keys", as("ops")), "blog/k", "shop/a")
		in.Get("/keys/blog/k", as("ops")).WantValue("blog/k")
		in.Get("/keys/shop/a", as("ops")).WantValue("shop/a") // it was in each batch that was refused

		for _, r := range keyed {
			wantAdmitted(t, r.send(in, "blog/k", as("all")))
		}
	})
}

func TestPageOfAnotherOriginChangesNothing(t *testing.T) {
	t.Parallel()
	const browser, language = "User-Agent: Mozilla/5.0 (X11; Linux x86_64)", "Accept-Language: en"
	loader := harness.NewLoader(t, harness.Respond(200, "loaded"))
	for _, token := range []string{"", "ops-secret"} { // a browser sends the token that it remembers
		in := harness.Start(t, harness.Env{"TOKEN": token, "LOADER_URL": loader.URL + "/{+key}", "LOADER_WRITES": "true"})
		in.Token = ""
		for _, r := range specified(t) {
			isGet := r.method == "GET" || r.method == "HEAD"
			foreign := [][]string{{"Sec-Fetch-Site: cross-site"}, {"Sec-Fetch-Site: same-site"}, {"Origin: https://other.example"}}
			if isGet { // as from an image, to plain HTTP beyond loopback
				foreign = append(foreign, []string{browser, language}, []string{browser, language, "Referer: http://other.example/"})
			}
			for _, headers := range foreign {
				reply := r.send(in, "shop/k", append(headers, as("ops"))...)
				if isGet && r.right != "write" {
					wantAdmitted(t, reply)
				} else {
					r.wantRefused(reply, 403, "another origin")
				}
			}
			for _, headers := range [][]string{
				{"Sec-Fetch-Site: same-origin"}, {"Sec-Fetch-Site: none"}, {browser, language, "Referer: " + in.URL + "/"},
				{browser + " WindowsPowerShell/5.1"}, {"User-Agent: node", "Accept-Language: *", "Sec-Fetch-Mode: cors"},
			} {
				wantAdmitted(t, r.send(in, "shop/k", append(headers, as("ops"))...))
			}
		}
	}
}
