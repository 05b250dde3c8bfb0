package origin

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/nexcached/nexcached/internal/cachecontrol"
	"github.com/nexcached/nexcached/internal/entry"
)

// A header is a reply's lines, by their names in canonical form.
type header map[string][]string

func (h header) has(name string) bool { return len(h[name]) > 0 }

// first returns the value of the first line with this name.
func (h header) first(name string) string {
	if values := h[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// list joins the values of all lines with this name.
func (h header) list(name string) string { return strings.Join(h[name], ", ") }

func (h header) directives(name string) cachecontrol.Directives {
	return cachecontrol.Directives(h.list(name))
}

func (h header) hasTags() bool {
	return h.has("Cache-Tag") || h.has("Surrogate-Key") || h.has("Cache-Groups")
}

func (h header) tags() (entry.Tags, error) {
	cacheTag := h.list("Cache-Tag")
	if h.has("Cache-Groups") {
		cacheTag += "," + h.groups("Cache-Groups")
	}
	return entry.ParseTags(cacheTag, h.list("Surrogate-Key"))
}

// groups returns a list of cache groups (RFC 9875) as a list of tags: without their
// quotes and parameters. A group with a comma in it counts as its parts.
func (h header) groups(name string) string {
	var tags []string
	for group := range strings.SplitSeq(h.list(name), ",") {
		group, _, _ = strings.Cut(group, `";`)
		tags = append(tags, strings.Trim(group, "\" \t"))
	}
	return strings.Join(tags, ",")
}

// invalidated returns the groups that a write has changed, less those that no entry can have as a tag.
func (h header) invalidated() entry.Tags {
	if !h.has("Cache-Group-Invalidation") {
		return ""
	}
	groups := slices.DeleteFunc(strings.Split(h.groups("Cache-Group-Invalidation"), ","), func(group string) bool {
		tag, _ := entry.ParseTags(group, "")
		return tag == ""
	})
	return entry.Tags(strings.Join(groups, ","))
}

// dateLayouts are the forms of an HTTP date (RFC 9110, 5.6.7).
var dateLayouts = [...]string{http.TimeFormat, "Monday, 02-Jan-06 15:04:05 GMT", time.ANSIC, "Mon Jan 02 15:04:05 2006"}

// date reads a date in either case, as a cache should (RFC 9111, 4.2).
func (h header) date(name string) (_ time.Time, valid bool) {
	if !h.has(name) {
		return time.Time{}, false
	}
	text := strings.ToUpper(h.first(name))
	for _, layout := range dateLayouts {
		// Parse also takes an hour of one digit, a fraction of a second, and runs of spaces.
		t, err := time.Parse(layout, text)
		if err == nil && strings.EqualFold(afterWeekday(t.Format(layout)), afterWeekday(text)) {
			return t, true
		}
	}
	return time.Time{}, false
}

func afterWeekday(date string) string {
	_, rest, _ := strings.Cut(date, " ")
	return rest
}

// until returns the time from the reply's Date to another date of it. An invalid date is no time away.
func (h header) until(name string) time.Duration {
	then, valid := h.date(name)
	if !valid {
		return 0
	}
	made, valid := h.date("Date")
	if !valid {
		made = time.Now()
	}
	return then.Sub(made)
}

// retryAfter reads Retry-After, in seconds or as a date.
func (h header) retryAfter() time.Duration {
	return max(cachecontrol.Seconds(h.first("Retry-After")), h.until("Retry-After"))
}

// kept returns the lines that an entry keeps, for /through/ to send. It leaves out an
// ETag that the entry has as its validator. The parser has checked their bytes, which
// entry.NewHeaders would do again on every miss.
func (h header) kept(validator string) (entry.Headers, error) {
	hopByHop, fields, size := h.directives("Connection"), make(Fields, 0, 32), 0
	for name, values := range h {
		if !entry.KeepsHeader(name, values[0]) || hopByHop.Has(name) || name == "Etag" && validator != "" {
			continue
		}
		for _, value := range values {
			fields = append(fields, Field{name, value})
			size += len(name) + len(value) + len(":\n")
		}
	}
	if size > entry.MaxHeaders {
		return "", fmt.Errorf("the headers may have at most %d bytes together", entry.MaxHeaders)
	}
	fields.sort()
	var kept strings.Builder
	kept.Grow(size)
	for _, field := range fields {
		kept.WriteString(field.Name)
		kept.WriteByte(':')
		kept.WriteString(field.Value)
		kept.WriteByte('\n')
	}
	return entry.Headers(kept.String()), nil
}
