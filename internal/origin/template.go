package origin

import (
	"bytes"
	"cmp"
	"errors"
	"net/url"
	"strings"
)

// ErrKeyEscapes says that a key would lead outside its place in the loader's URL.
var ErrKeyEscapes = errors.New(`without its prefix the key makes a "." or ".." segment in the loader's path, however it is spelt`)

// Template is a loader's URL, with a place for the key.
type Template struct {
	origin        url.URL // scheme and host
	authorization string  // from its credentials

	before, after string // the path, or the path and query, around the key
	query         string // the URL's own query, if the key is in the path
	keyInQuery    bool
	reserved      bool // the placeholder is {+key}: reserved expansion, in RFC 6570
}

// Decode reads a URL. Its errors do not quote the text, which may hold a password.
func (t *Template) Decode(text string) error {
	const mark = "nexcached-key-goes-here"
	marked := strings.NewReplacer("{key}", mark, "{+key}", mark).Replace(text)
	u, err := url.Parse(marked)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.Fragment != "" || strings.Contains(text, " ") {
		return errors.New("use an http or https URL, such as http://127.0.0.1:8080/load/{key}")
	}
	if !strings.Contains(marked, mark) {
		u.RawPath = strings.TrimSuffix(u.EscapedPath(), "/") + "/" + mark
		u.Path, _ = url.PathUnescape(u.RawPath) // it was escaped just above
	}
	before, after, found := strings.Cut(u.RequestURI(), mark)
	if !found || strings.Count(marked, mark) > 1 || strings.ContainsAny(marked, "{}") {
		return errors.New("a URL may hold one {key} or {+key}, in its path or query, and no other braces")
	}
	*t = Template{
		origin: url.URL{Scheme: u.Scheme, Host: u.Host}, authorization: basicAuthorization(u.User),
		before: before, after: after,
		keyInQuery: strings.Contains(before, "?"), reserved: strings.Contains(text, "{+key}"),
	}
	if !t.keyInQuery {
		t.after, t.query, _ = strings.Cut(after, "?")
	}
	return nil
}

// IsSet reports whether t holds a URL.
func (t *Template) IsSet() bool { return t.origin.Host != "" }

// SameOrigin reports whether both lead to the same scheme, host and port.
func (t *Template) SameOrigin(other *Template) bool { return sameOrigin(&t.origin, &other.origin) }

// expand appends the path and query that load key, whose prefix has been removed.
func (t *Template) expand(dst []byte, key string) ([]byte, error) {
	start := len(dst)
	dst = append(dst, t.before...)
	var query string
	var hasQuery bool
	switch {
	case t.reserved && t.keyInQuery:
		return append(reservedExpansion.append(dst, key), t.after...), nil
	case t.keyInQuery:
		return append(queryValue.append(dst, key), t.after...), nil
	case t.reserved:
		key, query, hasQuery = strings.Cut(key, "?")
		dst = reservedExpansion.append(dst, key)
	default:
		dst = pathSegments.append(dst, key)
	}
	dst = append(dst, t.after...)
	if t.hasDotSegment(dst[start:]) {
		return dst, ErrKeyEscapes
	}
	separator := byte('?')
	if hasQuery {
		dst = reservedExpansion.append(append(dst, '?'), query)
		separator = '&'
	}
	if t.query != "" {
		dst = append(append(dst, separator), t.query...)
	}
	return dst, nil
}

// hasDotSegment reports whether a server may find "." or ".." in path.
//
// {key} escapes all that could be syntax, so its path is read as it stands. {+key}
// passes a caller's own escapes, so its path is read as the most lenient server
// would: decoded first, with a backslash as a slash, and with a segment's name
// ending where a parameter, a query, a fragment or a C string would begin or end.
func (t *Template) hasDotSegment(escaped []byte) bool {
	if !bytes.ContainsAny(escaped, ".%") {
		return false
	}
	path := string(escaped)
	if t.reserved {
		path, _ = url.PathUnescape(path) // expand has left only valid escapes
		path = strings.ReplaceAll(path, `\`, "/")
	}
	for segment := range strings.SplitSeq(path, "/") {
		if end := strings.IndexAny(segment, ";?#\x00"); end >= 0 {
			segment = segment[:end]
		}
		if name := strings.TrimSpace(segment); name == "." || name == ".." {
			return true
		}
	}
	return false
}

// resolve returns the URL that a reference names, in the reply for a target.
func (t *Template) resolve(target, reference string) (*url.URL, error) {
	base, err := url.Parse(t.origin.Scheme + "://" + t.origin.Host + target)
	if err != nil {
		return nil, err
	}
	return base.Parse(reference)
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
