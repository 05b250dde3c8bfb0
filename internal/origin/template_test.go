package origin

import (
	"errors"
	"net/url"
	"path"
	"strings"
	"testing"
)

func TestTargets(t *testing.T) {
	const refused = ""
	for _, c := range []struct{ url, key, want string }{
		{"http://a", "k", "/k"},
		{"http://a/lo%2Fad/?x=http://b", "a//b/", "/lo%2Fad/a//b/?x=http://b"},
		{"http://a/{key}", "a b+c?d#e%2F;", "/a%20b%2Bc%3Fd%23e%252F%3B"},
		{"http://a/{key}.json", "%2e%2e/1", "/%252e%252e/1.json"},
		{"http://a/?k={key}&z", "a/b&c=d", "/?k=a%2Fb%26c%3Dd&z"},
		{"http://a/users/{key}", "../admin", refused},

		{"http://a/api/{+key}", "users/@me;v=1,2:$!'()*[]", "/api/users/@me;v=1,2:$!'()*[]"},
		{"http://a/api/{+key}", "find?q=R%26d+x&to=/a/../b?", "/api/find?q=R%26d+x&to=/a/../b?"},
		{"http://a/api/{+key}", `a b#é%\|%4?%zz "{}`, "/api/a%20b%23%C3%A9%25%5C%7C%254?%25zz%20%22%7B%7D"},
		{"http://a/api/{+key}", "find?", "/api/find?"},
		{"http://a/api/{+key}", ".../..a/a../%252e%252e", "/api/.../..a/a../%252e%252e"},
		{"http://a/api/{+key}.json?v=1", "find?q=1", "/api/find.json?q=1&v=1"},
		{"http://a/api/{+key}?v=1", "find", "/api/find?v=1"},
		{"http://a/api?{+key}", "q=a+b&p=../ ", "/api?q=a+b&p=../%20"},
	} {
		got, err := newLoader(t, c.url).URL.expand(nil, c.key)
		if err != nil {
			got = nil
		}
		if string(got) != c.want {
			t.Errorf("%q in %s: got %q, %v; want %q", c.key, c.url, got, err, c.want)
		}
	}
}

func TestEverySpellingOfADotSegmentIsRefused(t *testing.T) {
	l := newLoader(t, "http://a/api/{+key}")
	l.Prefix = "p"
	for _, key := range []string{
		"..", "..?q", "%2e%2e/x", ".%2E", "a/%2e", "..%2fx", "a%2F..%2Fb", "..%5cx", `..\x`, `a\..`, "..;/x", "..;a=b", "..%3b",
		"..%3Fx", "..%23", "..#", "..%00", "..%20/x",
	} {
		if err := l.Check("p" + key); !errors.Is(err, ErrKeyEscapes) {
			t.Errorf("%q: %v", key, err)
		}
	}
}

// FuzzKey checks that the origin recovers any key of a {key} loader, and that no key
// leaves its place.
func FuzzKey(f *testing.F) {
	for _, key := range []string{"a/b", "a b+c", "%2e%2e/x", "../x", "?a=1&b#c", "é\\", "//b/", "a\r\nB: c", "%"} {
		f.Add(key)
	}
	f.Fuzz(func(t *testing.T, key string) {
		for template, recovers := range map[string]func(*url.URL) bool{
			"/load/{key}":    func(u *url.URL) bool { return u.Path == "/load/"+key && u.RawQuery == "" },
			"/load/?k={key}": func(u *url.URL) bool { return u.Query().Get("k") == key },
			"/load/{+key}": func(u *url.URL) bool {
				return strings.HasPrefix(path.Clean(strings.ReplaceAll(u.Path, `\`, "/"))+"/", "/load/")
			},
		} {
			target, err := newLoader(t, "http://a"+template).URL.expand(nil, key)
			if errors.Is(err, ErrKeyEscapes) {
				continue
			}
			u, err := (&url.URL{Scheme: "http", Host: "a"}).Parse(string(target)) // resolves dot segments, as a server would
			if err != nil || u.Host != "a" || u.Fragment != "" || strings.Contains(string(target), " ") || !recovers(u) {
				t.Fatalf("%q in %s became %q: %v", key, template, target, err)
			}
		}
	})
}
