package loader

import (
	"errors"
	"net/url"
	"strings"
	"testing"

	"github.com/nexcached/nexcached/internal/cache"
)

func targetOf(tb testing.TB, setting, key string) (string, error) {
	var routes Routes
	if err := routes.Decode(setting); err != nil {
		tb.Fatal(err)
	}
	i := routes.match(key)
	if i < 0 {
		return "", ErrNoRoute
	}
	return routes[i].target(key)
}

func TestTargets(t *testing.T) {
	const several = "u/=http://a/users/{key}  u/vip/=https://b/vip/{key}.json\n shop/=http://c/api/{+key}?v=1"
	for _, c := range []struct{ setting, key, want string }{
		{"http://a", "k", "/k"},
		{"http://a/lo%2Fad/?x=http://b", "a//b/", "/lo%2Fad/a//b/?x=http://b"},
		{"http://a/{key}", "a b+c?d#e%2F;", "/a%20b%2Bc%3Fd%23e%252F%3B"},
		{"http://a/?k={key}&z", "a/b&c=d", "/?k=a%2Fb%26c%3Dd&z"},
		{several, "u/1", "/users/1"},
		{several, "u/vip/1", "/vip/1.json"},
		{several, "shop/find?q=a b&n=1?#", "/api/find?q=a%20b&n=1%3F%23&v=1"},
		{several, "shop/find", "/api/find?v=1"},
		{several, "other", ErrNoRoute.Error()},
		{several, "shop/..?q", ErrKeyEscapes.Error()},
		{"u=http://a/users/{key}", "u../admin", ErrKeyEscapes.Error()},
	} {
		got, err := targetOf(t, c.setting, c.key)
		if err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("%q with %q: got %q, want %q", c.key, c.setting, got, c.want)
		}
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

// FuzzKey checks that the loader recovers any valid key, and that none leaves its place.
func FuzzKey(f *testing.F) {
	for _, key := range []string{"a/b", "a b+c", "%2e%2e/x", "../x", "?a=1&b#c", "é\\", "//evil.example/"} {
		f.Add(key)
	}
	base := &url.URL{Scheme: "http", Host: "a"}
	f.Fuzz(func(t *testing.T, key string) {
		if cache.CheckKey("p"+key) != nil {
			return
		}
		for template, recovered := range map[string]func(*url.URL) string{
			"/load/{key}":    func(u *url.URL) string { return strings.TrimPrefix(u.Path, "/load/") + u.RawQuery },
			"/load/?k={key}": func(u *url.URL) string { return u.Query().Get("k") },
			"/load/{+key}": func(u *url.URL) string {
				query, _ := url.QueryUnescape(u.RawQuery)
				if strings.Contains(key, "?") {
					query = "?" + query
				}
				return strings.TrimPrefix(u.Path, "/load/") + query
			},
		} {
			target, err := targetOf(t, "p=http://a"+template, "p"+key)
			if errors.Is(err, ErrKeyEscapes) {
				continue
			}
			u, err := base.Parse(target) // resolves dot segments, as a server would
			if err != nil || u.Host != "a" || u.Fragment != "" || !strings.HasPrefix(u.Path, "/load/") || recovered(u) != key {
				t.Fatalf("%q in %s became %q: %v", key, template, target, err)
			}
		}
	})
}
