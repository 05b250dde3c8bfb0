package entry

import (
	"fmt"
	"iter"
	"slices"
	"strings"
)

// Limits on an entry's tags.
const (
	MaxTags     = 256
	MaxTag      = 256      // bytes
	MaxTagBytes = 16 << 10 // of all tags together
)

// Tags is a set of tags, joined by commas.
type Tags string

// NewTags checks and joins tags. Blank and repeated ones are left out.
func NewTags(tags iter.Seq[string]) (Tags, error) {
	set := make([]string, 0, 16)
	for tag := range tags {
		tag = strings.TrimSpace(tag)
		switch {
		case tag == "" || slices.Contains(set, tag):
		case len(tag) > MaxTag || !isText(tag) || strings.Contains(tag, ","):
			return "", fmt.Errorf("a tag must be at most %d bytes of UTF-8 with no comma or control character", MaxTag)
		case len(set) == MaxTags:
			return "", fmt.Errorf("at most %d tags are allowed", MaxTags)
		default:
			set = append(set, tag)
		}
	}
	joined := strings.Join(set, ",")
	if len(joined) > MaxTagBytes {
		return "", fmt.Errorf("the tags may have at most %d bytes together", MaxTagBytes)
	}
	return Tags(joined), nil
}

// ParseTags reads the two headers that carry tags: Cache-Tag, apart by commas, and
// Surrogate-Key, apart by spaces.
func ParseTags(cacheTag, surrogateKey string) (Tags, error) {
	if cacheTag == "" && surrogateKey == "" {
		return "", nil
	}
	return NewTags(strings.SplitSeq(cacheTag+","+strings.Join(strings.Fields(surrogateKey), ","), ","))
}

// All yields each tag.
func (t Tags) All(yield func(string) bool) {
	for rest := string(t); rest != ""; {
		var tag string
		tag, rest, _ = strings.Cut(rest, ",")
		if !yield(tag) {
			return
		}
	}
}

// Overlap reports whether the two sets share a tag.
func (t Tags) Overlap(other Tags) bool {
	for a := range t.All {
		for b := range other.All {
			if a == b {
				return true
			}
		}
	}
	return false
}
