package origin

import (
	"net/url"
	"slices"
	"strings"
)

// KeyOf is the reverse of a load: it returns the key whose URL a reference names, and the
// reference's fragment, with its "#". The reference is from the reply for another key, from.
// It reports false unless the reference lies under the loader's URL.
func (l *Loader) KeyOf(from, reference string) (key, fragment string, under bool) {
	t := &l.URL
	if t.keyInQuery || l.namesOtherHost(reference) {
		return "", "", false
	}
	resolved, err := url.Parse(reference)
	if err == nil && resolved.IsAbs() {
		resolved = t.origin.ResolveReference(resolved) // which removes dot segments
	} else if err == nil {
		target, _ := t.expand(nil, from[len(l.Prefix):]) // as it was for the reply
		resolved, err = t.resolve(string(target), reference)
	}
	if err != nil || !l.isOrigin(resolved) {
		return "", "", false
	}
	path, hasBefore := strings.CutPrefix(resolved.EscapedPath(), t.before)
	path, hasAfter := strings.CutSuffix(path, t.after)
	if !hasBefore || !hasAfter {
		return "", "", false
	}
	key = l.Prefix + path
	if query := t.withoutOwnQuery(resolved.RawQuery); query != "" {
		key += "?" + query
	}
	if resolved.Fragment != "" {
		fragment = "#" + resolved.EscapedFragment()
	}
	return key, fragment, true
}

// namesOtherHost spares a hit the parsing of most links that lead elsewhere.
func (l *Loader) namesOtherHost(reference string) bool {
	scheme, rest, _ := strings.Cut(reference, "://")
	if scheme != "http" && scheme != "https" || l.own().Has("Host") {
		return false
	}
	host := l.URL.origin.Hostname()
	rest = strings.TrimPrefix(rest, "[")
	return !strings.EqualFold(rest[:min(len(host), len(rest))], host)
}

// isOrigin also knows the origin by the Host that the loader gives it, from which it may build its URLs.
func (l *Loader) isOrigin(u *url.URL) bool {
	host, renamed := l.ownValue("Host")
	return sameOrigin(u, &l.URL.origin) || renamed && strings.EqualFold(u.Host, host)
}

// withoutOwnQuery removes the parameters that a load adds anyway. They may be a credential.
func (t *Template) withoutOwnQuery(query string) string {
	if t.query == "" {
		return query
	}
	own := strings.Split(t.query, "&")
	pairs := slices.DeleteFunc(strings.Split(query, "&"), func(pair string) bool { return slices.Contains(own, pair) })
	return strings.Join(pairs, "&")
}
