package nexcached

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The server's limits, in bytes, and how much of a hashed key stays readable.
const maxKey, maxTag, maxReadable = 4096, 256, 512

// hashMark comes before a hash. A name that holds it is hashed too, so that it can't pass for another name.
const hashMark = "#sha256:"

var dotSegment = regexp.MustCompile(`(?:^|/)(\.\.?)(?:/|$)`)

// StoredKey returns the key as the server knows it. That is the key itself, unless the server would refuse it:
// then it is the key's readable prefix, "#sha256:" and its hash. Every nexcached client gives the same result.
func StoredKey(key string) string {
	if isCommon(key) || isPlain(key, maxKey) && findDotSegment(pathOf(key)) == nil {
		return key
	}
	return readablePrefix(key) + hash(key)
}

func storedTag(tag string) string {
	if isPlain(tag, maxTag) && !strings.Contains(tag, ",") && strings.TrimSpace(tag) == tag {
		return tag
	}
	return hash(tag)
}

// keyTarget returns the path and the query of a request for one key. Each of the params starts with "&".
// A proxy may merge slashes and resolve dots in a path, even escaped ones, so a key that has such goes in the query.
func keyTarget(route, key, params string) string {
	key = StoredKey(key)
	switch {
	case key[0] == '/' || strings.Contains(key, "//") || findDotSegment(key) != nil:
		return route + "?key=" + queryEscape(key) + params
	case params == "":
		return route + url.PathEscape(key)
	default:
		return route + url.PathEscape(key) + "?" + params[1:]
	}
}

func queryEscape(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") }

func hash(name string) string { return fmt.Sprintf("%s%x", hashMark, sha256.Sum256([]byte(name))) }

// isCommon passes most keys in one quick look: printable ASCII that needs no escape in JSON, with no "#" or ".".
func isCommon(key string) bool {
	for i := range len(key) {
		if c := key[i]; c < '$' || c > '~' || c == '.' || c == '\\' {
			return false
		}
	}
	return key != "" && len(key) <= maxKey
}

func isPlain(name string, limit int) bool {
	return name != "" && len(name) <= limit && textPrefix(name, limit) == name && !strings.Contains(name, hashMark)
}

// readablePrefix is what a hashed key keeps: its text, as far as the dots of its first "." or ".." segment.
func readablePrefix(key string) string {
	prefix := textPrefix(key, maxReadable)
	if match := findDotSegment(pathOf(prefix)); match != nil {
		return prefix[:match[3]]
	}
	return prefix
}

// pathOf returns a key up to and with its first "?". What follows has no segments.
func pathOf(key string) string {
	if query := strings.IndexByte(key, '?'); query >= 0 {
		return key[:query+1]
	}
	return key
}

func findDotSegment(key string) []int {
	if !strings.HasPrefix(key, ".") && !strings.Contains(key, "/.") { // spares most keys the regexp
		return nil
	}
	return dotSegment.FindStringSubmatchIndex(key)
}

// textPrefix returns up to limit bytes of whole characters, stopping at a control character or invalid UTF-8.
func textPrefix(s string, limit int) string {
	end := 0
	for end < len(s) {
		r, size := utf8.DecodeRuneInString(s[end:])
		invalid := r == utf8.RuneError && size == 1
		if invalid || unicode.IsControl(r) || end+size > limit {
			break
		}
		end += size
	}
	return s[:end]
}
