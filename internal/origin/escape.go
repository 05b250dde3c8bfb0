package origin

import (
	"net/url"
	"slices"
	"strings"

	"github.com/nexcached/nexcached/internal/entry"
)

// An escaper percent-encodes all bytes but letters, digits and its punctuation.
type escaper struct {
	punctuation  string
	keepsEscapes bool // a valid %XX passes as it is
	lowerCase    bool
}

var (
	queryValue        = escaper{punctuation: "-._~"}
	pathSegments      = escaper{punctuation: "-._~/"}
	reservedExpansion = escaper{punctuation: "-._~/:?[]@!$&'()*+,;=", keepsEscapes: true}
)

func (e escaper) append(dst []byte, text string) []byte {
	hex := "0123456789ABCDEF"
	if e.lowerCase {
		hex = "0123456789abcdef"
	}
	for i := range len(text) {
		c := text[i]
		if !e.escapes(rune(c)) || e.keepsEscapes && beginsEscape(text[i:]) {
			dst = append(dst, c)
		} else {
			dst = append(dst, '%', hex[c>>4], hex[c&15])
		}
	}
	return dst
}

func (e escaper) escapes(c rune) bool {
	alphanumeric := 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || 'A' <= c && c <= 'Z'
	return !alphanumeric && !strings.ContainsRune(e.punctuation, c)
}

func beginsEscape(text string) bool {
	return len(text) >= 3 && text[0] == '%' && strings.Trim(text[1:3], "0123456789abcdefABCDEF") == ""
}

// segmentEscapers spell a path's segment as clients do.
var segmentEscapers = []escaper{
	{punctuation: "-._~"},                  // Python's quote, and URI templates
	{punctuation: "-._~", lowerCase: true}, // curl
	{punctuation: "-._~!'()*"},             // encodeURIComponent
	{punctuation: "-._~$&+:=@"},            // Go's PathEscape
	{punctuation: "-._~$&+:=@,;"},          // Go's URL
	{punctuation: "-._~$&+:=@,;!'()*"},     // the least that RFC 3986 allows
}

// Spellings returns a path as it is, decoded as /keys/ has it, and as other clients would escape it.
func Spellings(path string) []string {
	spellings := []string{path}
	if !strings.ContainsFunc(path, pathSegments.escapes) {
		return spellings
	}
	if decoded, err := url.PathUnescape(path); err == nil && !strings.Contains(decoded, "?") && entry.CheckKey(decoded) == nil {
		spellings = append(spellings, decoded)
	}
	for _, e := range segmentEscapers {
		segments := strings.Split(path, "/")
		for i, segment := range segments {
			if decoded, err := url.PathUnescape(segment); err == nil {
				segment = decoded
			}
			segments[i] = string(e.append(nil, segment))
		}
		spellings = append(spellings, strings.Join(segments, "/"))
	}
	slices.Sort(spellings)
	return slices.Compact(spellings)
}
