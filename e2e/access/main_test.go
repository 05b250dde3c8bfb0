// Package access tests tokens, their rights and prefixes, and secrets that change under a running instance.
package access

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// Each token's secret is its name and "-secret".
const teams = `[
  {"name": "reader", "token": "reader-secret", "prefix": "shop/", "access": "read"},
  {"name": "shop",   "token": "shop-secret",   "prefix": "shop/", "access": "write"},
  {"name": "blog",   "token": "blog-secret",   "prefix": "blog/", "access": "write"},
  {"name": "all",    "token": "all-secret",    "access": "write"},
  {"name": "ops",    "token": "ops-secret",    "access": "admin"}
]`

// as returns the header that presents a token.
func as(name string) string { return "Authorization: Bearer " + name + "-secret" }

func writeFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	rewrite(t, path, content)
	return path
}

func rewrite(t *testing.T, path, content string) {
	t.Helper()
	harness.Check(t, os.WriteFile(path, []byte(content), 0o600))
}

// startShared starts an instance that the teams share, with a loader for every key.
func startShared(t *testing.T, b harness.Backend, more harness.Env) (*harness.Instance, *harness.Loader) {
	t.Helper()
	loader := harness.NewLoader(t, harness.Respond(200, "loaded", "Cache-Control: max-age=600"))
	settings := harness.Env{"TOKENS_FILE": writeFile(t, teams), "LOADER_URL": loader.URL + "/{+key}"}
	maps.Copy(settings, more)
	return b.Start(t, settings), loader
}

// put stores keys with the tag "t", each with itself as its value.
func put(in *harness.Instance, keys ...string) {
	for _, key := range keys {
		in.Put("/keys/"+key, key, as("ops"), "Cache-Tag: t")
	}
}

func list(reply harness.Reply) (keys []string, cursor string) {
	page := harness.Decode[struct {
		Keys []struct {
			Key string `json:"key"`
		} `json:"keys"`
		Cursor string `json:"cursor"`
	}](reply.Want(200))
	for _, listed := range page.Keys {
		keys = append(keys, listed.Key)
	}
	return keys, page.Cursor
}

func wantKeys(t *testing.T, reply harness.Reply, want ...string) {
	t.Helper()
	got, _ := list(reply)
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("%s: got %q, want %q", reply, got, want)
	}
}

func wantNoSecret(t *testing.T, text string) {
	t.Helper()
	if strings.Contains(text, "-secret") {
		t.Errorf("a secret shows in: %.2000s", text)
	}
}
