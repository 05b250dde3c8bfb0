package e2e

import (
	"encoding/base64"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

const token = "correct-horse-battery"

func basic(user, password string) string {
	return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}

// writes are requests that each change a cache which holds the key k.
var writes = []struct{ method, target, body string }{
	{"PUT", "/keys/k", "new"},
	{"DELETE", "/keys/k", ""},
	{"POST", "/incr/n", ""},
	{"DELETE", "/keys?all=true", ""},
	{"POST", "/batch/put", entriesBody(`{"key":"k","value":"new"}`)},
	{"POST", "/batch/delete", keysBody("k")},
	{"PUT", "/dump", `[{"Key":"n","Value":1,"ExpiresAt":"2200-01-01T00:00:00Z"}]`},
}

func wantWritesRefused(t *testing.T, in *harness.Instance, client *harness.Client, status int, headers ...string) {
	t.Helper()
	for _, write := range writes {
		client.Do(write.method, write.target, write.body, headers...).WantProblem(status)
	}
	client.Post("/dump", "", headers...).WantProblem(status)
	in.Get("/keys/k").WantValue("k")
	wantKeys(t, in, "", "k")
}

func TestHostGuard(t *testing.T) {
	t.Parallel()
	in := harness.Start(t, env{"ALLOWED_HOSTS": "cache.test,second.test"})
	putAll(in, "k")
	for _, host := range []string{
		"localhost", "localhost:7070", "LOCALHOST", "127.0.0.1", "192.0.2.1:80", "[::1]", "[::1]:7070",
		"cache.test", "Cache.Test:8080", "second.test",
	} {
		in.Get("/keys/k", "Host: "+host).WantValue("k")
	}
	for _, host := range []string{"other.example", "localhost.other.example", "127.0.0.1.other.example:7070", "sub.cache.test"} {
		for _, target := range []string{"/keys/k", "/keys", "/dump", "/stats", "/"} {
			in.Get(target, "Host: "+host).WantProblem(403, "ALLOWED_HOSTS")
		}
	}
	wantWritesRefused(t, in, in.Client, 403, "Host: other.example")
}

func TestCrossOriginWritesAreRefused(t *testing.T) {
	t.Parallel()
	for _, settings := range []env{nil, {"TOKEN": token}} {
		in := harness.Start(t, settings)
		putAll(in, "k")
		for _, headers := range [][]string{
			{"Origin: https://other.example"},
			{"Origin: null"},
			{"Origin: http://127.0.0.1:1"},
			{"Origin: https://other.example", "Sec-Fetch-Site: cross-site"},
			{"Origin: http://127.0.0.1:1", "Sec-Fetch-Site: same-site"},
		} {
			wantWritesRefused(t, in, in.Client, 403, headers...)
		}
		in.Get("/keys/k", "Origin: https://other.example").WantHeader("Access-Control-Allow-Origin", "")
		in.Put("/keys/k", "v", "Origin: "+in.URL).Want(204)
		in.Put("/keys/k", "v", "Origin: "+in.URL, "Sec-Fetch-Site: same-origin").Want(204)
	}
}

func TestStoredValuesAreInertInABrowser(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in, loader := startLoading(t, b, nil, nil)
		const page = "<script>alert(1)</script>"
		for contentType, inert := range map[string]bool{
			"application/json":                   true,
			"application/json; charset=utf-8":    true,
			"application/octet-stream":           true,
			"text/html":                          false,
			"TEXT/HTML; x=application/json":      false,
			"application/json, text/html":        false,
			"application/json;a=b, text/html":    false,
			"application/octet-stream,text/html": false,
			"image/svg+xml":                      false,
			"text/javascript":                    false,
			"text/plain":                         false,
		} {
			sandbox, policy := "sandbox", "same-origin"
			if inert {
				sandbox, policy = "", ""
			}
			in.Put("/keys/k", page, "Content-Type: "+contentType)
			loader.Serve(harness.Respond(200, page, "Content-Type: "+contentType, "Cache-Control: no-store"))
			for _, target := range []string{"/keys/k", "/keys/loaded"} {
				reply := in.Get(target).WantValue(page)
				got := []string{reply.Header.Get("Content-Security-Policy"), reply.Header.Get("Cross-Origin-Resource-Policy")}
				want(t, "policies on "+contentType, got, []string{sandbox, policy})
			}
		}
	})
}

func TestToken(t *testing.T) {
	t.Parallel()
	in := harness.Start(t, env{"TOKEN": token})
	putAll(in, "k")
	stranger := harness.NewClient(t, in.Started.Addrs[0], nil)

	stranger.Get("/healthz").Want(200)
	stranger.Get("/readyz").Want(200)
	for _, target := range []string{"/keys/k", "/keys", "/dump", "/stats", "/metrics", "/openapi.yaml", "/", "/keys/healthz"} {
		offers := stranger.Get(target).WantProblem(401).Header.Values("WWW-Authenticate")
		harness.WantText(t, strings.Join(offers, ","), "Basic")
	}
	stranger.Post("/batch/get", keysBody("k")).WantProblem(401)
	wantWritesRefused(t, in, stranger, 401)

	for _, header := range []string{"Authorization: Bearer " + token, "Authorization: bearer " + token, basic("", token), basic("ada", token)} {
		stranger.Get("/keys/k", header, "Host: any.example").WantValue("k")
	}
	for _, header := range []string{
		"Authorization: Bearer", "Authorization: Bearer " + token + "x", "Authorization: Bearer " + token[:5],
		"Authorization: " + token, "Authorization: Basic " + token, basic(token, ""), basic("ada", "wrong"),
	} {
		wantNoText(t, stranger.Get("/keys/k", header).WantProblem(401).Body, token)
	}
}

func TestListeningBeyondLoopbackTakesATokenOrConsent(t *testing.T) {
	t.Parallel()
	for _, addr := range []string{":0", "0.0.0.0:0", "127.0.0.1:0,0.0.0.0:0"} {
		harness.WantText(t, harness.New(t, env{"ADDR": addr}).FailStart(), "NEXCACHED_TOKEN", "NEXCACHED_ALLOW_ANONYMOUS")
	}
	for status, settings := range map[int]env{
		401: {"ADDR": "0.0.0.0:0", "TOKEN": token},
		200: {"ADDR": "0.0.0.0:0", "ALLOW_ANONYMOUS": "true"},
	} {
		in := harness.Start(t, settings)
		_, port, err := net.SplitHostPort(in.Started.Addrs[0])
		harness.Check(t, err)
		harness.NewClient(t, "127.0.0.1:"+port, nil).Get("/keys", "Host: cache.team.svc").Want(status)
		in.Stop()
	}
}

func TestSecretsComeFromFiles(t *testing.T) {
	t.Parallel()
	loader := harness.NewLoader(t, func(w http.ResponseWriter, r *http.Request) {
		harness.Respond(200, r.Header.Get("Authorization"))(w, r)
	})
	in := harness.New(t, env{"LOADER_URL": loader.URL})
	in.Env["TOKEN_FILE"] = in.WriteFile("token", token+"\n")
	in.Env["LOADER_AUTHORIZATION_FILE"] = in.WriteFile("authorization", "Bearer for-the-loader\r\n")
	in.Start()
	in.Get("/keys/k").Want(401)
	in.Token = token
	in.Get("/keys/k").WantValue("Bearer for-the-loader")
	in.Stop()

	in.Env["TOKEN"] = "another-token"
	said := in.FailStart()
	harness.WantText(t, said, "NEXCACHED_TOKEN")
	wantNoText(t, said, token, "another-token")

	// An empty file must not pass for "no token", which would leave the cache open.
	in.Env["TOKEN"] = ""
	for _, path := range []string{in.Path("absent"), in.WriteFile("empty", "\n")} {
		in.Env["TOKEN_FILE"] = path
		harness.WantText(t, in.FailStart(), "NEXCACHED_TOKEN_FILE")
	}

	fleet := harness.New(t, nil)
	fleet.Env["VALKEY_URL_FILE"] = fleet.WriteFile("url", "redis://:hunter2@"+refusingAddr(t))
	said = fleet.FailStart()
	harness.WantText(t, said, "NEXCACHED_VALKEY_NAMESPACE")
	wantNoText(t, said, "hunter2")
}
