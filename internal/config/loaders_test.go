package config

import (
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/nexcached/nexcached/internal/origin"
)

func complete(t *testing.T, variables map[string]string) (*Config, error) {
	t.Helper()
	for name, value := range variables {
		t.Setenv(prefix+name, value)
	}
	c, err := Read()
	if err != nil {
		return nil, err
	}
	return c, c.Complete()
}

func template(t *testing.T, text string) (url origin.Template) {
	t.Helper()
	if err := url.Decode(text); err != nil {
		t.Fatal(err)
	}
	return url
}

func TestLoadersInheritTimesAndNothingElse(t *testing.T) {
	t.Setenv("URL", "http://bare/") // a suffix alone is no setting
	t.Setenv("PREFIX", "/usr/local")
	c, err := complete(t, map[string]string{
		"TTL": "1", "NEGATIVE_TTL": "2", "STALE_WHILE_REVALIDATE": "3", "STALE_IF_ERROR": "4", "LOADER_TIMEOUT": "5", "LOADER_CONCURRENCY": "6",
		"LOADER_FORCE_TTL": "true", "LOADER_AUTHORIZATION": "general", "LOADER_HEADERS": `{"x-general":"1"}`,
		"LOADER_WRITES": "true", "LOADER_CACHE_POST": "/graphql", "LOADER_IGNORE_HEADERS": "x_nonce", "LOADER_RATE": "5/s", "LOADER_PROXY": "http://p",
		"LOADER_URL": "http://a/all  long/prefix/=http://a/long", "LOADERS": "my-shop", "LOADER_MY_SHOP_URL": "http://b/{+key}",
	})
	if err != nil {
		t.Fatal(err)
	}
	shop := origin.Loader{
		Name: "my-shop", Prefix: "my-shop/", Named: true, URL: template(t, "http://b/{+key}"), Timeout: 5 * time.Second, Concurrency: 6,
		TTL: time.Second, NegativeTTL: 2 * time.Second, StaleWhileRevalidate: 3 * time.Second, StaleIfError: 4 * time.Second,
	}
	all := shop
	all.Name, all.Prefix, all.Named, all.URL = "default", "", false, template(t, "http://a/all")
	all.ForceTTL, all.Writes, all.CachePost, all.IgnoreHeaders = true, true, []string{"graphql"}, []string{"X-Nonce"}
	all.Rate, all.Proxy = rate.NewLimiter(5, 1), &url.URL{Scheme: "http", Host: "p"}
	long := all
	long.Name, long.Prefix, long.URL = "default-2", "long/prefix/", template(t, "http://a/long")
	general := origin.OwnHeaders{{Name: "X-General", Value: "1"}, {Name: "Authorization", Value: "general"}}
	takeOwn(t, c, general, nil, general)
	if want := []origin.Loader{long, shop, all}; !reflect.DeepEqual(c.Loaders, want) {
		t.Errorf("got  %+v\nwant %+v", c.Loaders, want)
	}
}

// takeOwn checks each loader's own headers, and removes them, since their addresses differ.
func takeOwn(t *testing.T, c *Config, want ...origin.OwnHeaders) {
	t.Helper()
	for i := range c.Loaders {
		if got := *c.Loaders[i].Own.Load(); !slices.Equal(got, want[i]) {
			t.Errorf("%s has the headers %v, want %v", c.Loaders[i].Name, got, want[i])
		}
		c.Loaders[i].Own = nil
	}
}

func TestEverySuffixInTheHelpTakesEffect(t *testing.T) {
	file := func(content string) string {
		path := filepath.Join(t.TempDir(), "secret")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	variables := map[string]string{
		"LOADERS": "a,b", "LOADER_A_URL": "http://a", "LOADER_A_PREFIX": "p:", "LOADER_A_TTL": "1", "LOADER_A_NEGATIVE_TTL": "2",
		"LOADER_A_STALE_WHILE_REVALIDATE": "3", "LOADER_A_STALE_IF_ERROR": "4", "LOADER_A_TIMEOUT": "5", "LOADER_A_CONCURRENCY": "6",
		"LOADER_A_FORCE_TTL": "true", "LOADER_A_AUTHORIZATION": "a", "LOADER_A_HEADERS": `{"A":"1"}`,
		"LOADER_A_WRITES": "true", "LOADER_A_CACHE_POST": "graphql, v1/e", "LOADER_A_IGNORE_HEADERS": "a, b-c", "LOADER_A_RATE": "600/m", "LOADER_A_PROXY": "http://p:1",
		"LOADER_B_URL": "http://b", "LOADER_B_AUTHORIZATION_FILE": file("b\n"), "LOADER_B_HEADERS_FILE": file("{\r\n \"B\": \"2\"\r\n}\r\n"),
	}
	for suffix := range loaderSuffixes {
		if variables["LOADER_A_"+suffix]+variables["LOADER_B_"+suffix] == "" {
			t.Errorf("this test does not set %s", suffix)
		}
	}
	c, err := complete(t, variables)
	if err != nil {
		t.Fatal(err)
	}
	want := []origin.Loader{{
		Name: "a", Prefix: "p:", Named: true, URL: template(t, "http://a"), Timeout: 5 * time.Second, Concurrency: 6,
		TTL: time.Second, NegativeTTL: 2 * time.Second, StaleWhileRevalidate: 3 * time.Second, StaleIfError: 4 * time.Second,
		ForceTTL: true, OwnTTL: true, Writes: true, CachePost: []string{"graphql", "v1/e"}, IgnoreHeaders: []string{"A", "B-C"},
		Rate: rate.NewLimiter(10, 1), Proxy: &url.URL{Scheme: "http", Host: "p:1"},
	}, {
		Name: "b", Prefix: "b/", Named: true, URL: template(t, "http://b"), Timeout: 10 * time.Second, Concurrency: 64,
		TTL: 10 * time.Minute,
	}}
	takeOwn(t, c,
		origin.OwnHeaders{{Name: "A", Value: "1"}, {Name: "Authorization", Value: "a"}},
		origin.OwnHeaders{{Name: "B", Value: "2"}, {Name: "Authorization", Value: "b"}})
	if !reflect.DeepEqual(c.Loaders, want) {
		t.Errorf("got  %+v\nwant %+v", c.Loaders, want)
	}

	t.Setenv(prefix+"LOADER_A_TLL", "1")
	t.Setenv(prefix+"LOADER_C_URL", "http://c")
	if got := slices.Sorted(slices.Values(Unknown())); !slices.Equal(got, []string{prefix + "LOADER_A_TLL", prefix + "LOADER_C_URL"}) {
		t.Errorf("the unknown variables are %q", got)
	}
}

func TestBadRoutesAreRefusedWithoutQuotingThem(t *testing.T) {
	for _, setting := range []string{
		"secret", "ftp://secret/", "http:///secret", "http://{key}.secret/", "http://u:secret{key}@a/", "http://a/secret/{id}",
		"http://a/secret/{key}/{key}", "http://a/secret#{key}", "http://a/secret http://b", "p=http://a/secret p=http://b",
	} {
		if err := new(Routes).Decode(setting); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: %v", setting, err)
		}
	}
}
