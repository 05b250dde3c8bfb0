package loader

import (
	"cmp"
	"errors"
	"net/url"
	"slices"
	"strings"
)

// ErrKeyEscapes says that a key would lead outside its place in the loader's URL.
var ErrKeyEscapes = errors.New(`without its prefix the key makes a "." or ".." segment in the loader's path`)

// Route sends the keys that have a prefix to one URL.
type Route struct {
	Prefix string
	Origin *url.URL // scheme, credentials and host

	before, after string // the path and query around the key
	startsQuery   bool   // the placeholder is {+key}
}

// Routes are ordered by falling length of prefix.
type Routes []Route

// Decode reads one URL, or prefix=URL pairs apart by white space. Its errors do
// not quote the text, which may hold a password.
func (rs *Routes) Decode(text string) error {
	for field := range strings.FieldsSeq(text) {
		var prefix string
		if !strings.HasPrefix(field, "http://") && !strings.HasPrefix(field, "https://") {
			at := strings.Index(field, "=http")
			prefix, field = field[:max(at, 0)], field[at+1:]
		}
		route, err := newRoute(prefix, field)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(*rs, func(r Route) bool { return r.Prefix == prefix }) {
			return errors.New("two URLs have the same prefix; give each its own, as in users/=http://users/{key}")
		}
		*rs = append(*rs, route)
	}
	slices.SortFunc(*rs, func(a, b Route) int { return cmp.Compare(len(b.Prefix), len(a.Prefix)) })
	return nil
}

func newRoute(prefix, template string) (Route, error) {
	const mark = "nexcached-key-goes-here"
	r := Route{Prefix: prefix, startsQuery: strings.Contains(template, "{+key}")}
	marked := strings.NewReplacer("{key}", mark, "{+key}", mark).Replace(template)
	u, err := url.Parse(marked)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.Fragment != "" {
		return r, errors.New("use an http or https URL, such as http://127.0.0.1:8080/load/{key}, or prefix=URL pairs apart by spaces")
	}
	if !strings.Contains(marked, mark) {
		u.RawPath = strings.TrimSuffix(u.EscapedPath(), "/") + "/" + mark
		u.Path, _ = url.PathUnescape(u.RawPath) // it was escaped just above
	}
	var found bool
	r.before, r.after, found = strings.Cut(u.RequestURI(), mark)
	if !found || strings.Count(marked, mark) > 1 || strings.ContainsAny(marked, "{}") {
		return r, errors.New("a URL may hold one {key} or {+key}, in its path or query, and no other braces")
	}
	r.Origin = &url.URL{Scheme: u.Scheme, User: u.User, Host: u.Host}
	return r, nil
}

// OneOrigin reports whether all routes lead to the same scheme, host and port.
func (rs Routes) OneOrigin() bool {
	return !slices.ContainsFunc(rs, func(r Route) bool { return !sameOrigin(r.Origin, rs[0].Origin) })
}

// match returns the index of key's route, or -1.
func (rs Routes) match(key string) int {
	return slices.IndexFunc(rs, func(r Route) bool { return strings.HasPrefix(key, r.Prefix) })
}

// target returns the path and query that load key.
func (r *Route) target(key string) (string, error) {
	key = key[len(r.Prefix):]
	if strings.Contains(r.before, "?") {
		return r.before + escape(key, "") + r.after, nil
	}
	var query string
	if r.startsQuery {
		key, query, _ = strings.Cut(key, "?")
	}
	pathEnd, ownQuery, _ := strings.Cut(r.after, "?")
	target := r.before + escape(key, "/") + pathEnd
	for segment := range strings.SplitSeq(target, "/") {
		if segment == "." || segment == ".." {
			return "", ErrKeyEscapes
		}
	}
	separator := "?"
	for _, part := range [...]string{escape(query, "=&"), ownQuery} {
		if part != "" {
			target, separator = target+separator+part, "&"
		}
	}
	return target, nil
}

// escape leaves nothing that a server could read as syntax, but the bytes in keep.
func escape(s, keep string) string {
	s = strings.ReplaceAll(url.QueryEscape(s), "+", "%20")
	for i := 0; i < len(keep) && strings.Contains(s, "%"); i++ {
		s = strings.ReplaceAll(s, url.QueryEscape(keep[i:i+1]), keep[i:i+1])
	}
	return s
}

func sameOrigin(a, b *url.URL) bool {
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) && port(a) == port(b)
}

func port(u *url.URL) string {
	if u.Scheme == "https" {
		return cmp.Or(u.Port(), "443")
	}
	return cmp.Or(u.Port(), "80")
}
