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

// anchorLinks keeps the meaning of a reply's relative links, when it is not given for the
// target that it came from. That is so after a redirect.
func (t *Template) anchorLinks(h header, target string) {
	anchor := func(reference string) string {
		parsed, err := url.Parse(reference)
		// Those that name the target itself would show its query, which may be a credential.
		if err != nil || parsed.IsAbs() || strings.HasPrefix(reference, "/") || parsed.Path == "" && parsed.RawQuery == "" {
			return reference
		}
		resolved, err := t.resolve(target, reference)
		if err != nil {
			return reference
		}
		resolved.Scheme, resolved.Host = "", ""
		return resolved.String()
	}
	for _, name := range [...]string{"Location", "Content-Location", "Link"} {
		for i, value := range h[name] {
			h[name][i] = RewriteURLs(name, value, anchor)
		}
	}
}

// RewriteURLs rewrites the references in a Location, Content-Location or Link header.
func RewriteURLs(name, value string, rewrite func(reference string) string) string {
	if name == "Link" {
		return rewriteLinks(value, rewrite)
	}
	return rewrite(value)
}

// rewriteLinks rewrites the targets in a Link header (RFC 8288), and leaves their quoted parameters.
func rewriteLinks(links string, rewrite func(reference string) string) string {
	var out strings.Builder
	quoted, copied := false, 0
	for i := 0; i < len(links); i++ {
		switch c := links[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\' && quoted:
			i++
		case c == '<' && !quoted:
			target, _, closed := strings.Cut(links[i+1:], ">")
			if !closed {
				return links
			}
			if rewritten := rewrite(target); rewritten != target {
				out.WriteString(links[copied : i+1])
				out.WriteString(rewritten)
				copied = i + 1 + len(target)
			}
			i += len(target)
		}
	}
	return out.String() + links[copied:]
}
