// Package cachecontrol reads Cache-Control by RFC 9111.
package cachecontrol

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/nexcached/nexcached/internal/duration"
)

// Directives is the field's value; several lines are joined by commas.
type Directives string

// Has reports whether a directive is there, with an argument or without. It finds the word however
// it is set apart, so that no slip in punctuation hides a "private". Only quotes that close hide it.
func (d Directives) Has(name string) bool {
	for rest := string(d); rest != ""; {
		end := strings.IndexAny(rest, separators)
		if end < 0 {
			return strings.EqualFold(rest, name)
		}
		if strings.EqualFold(rest[:end], name) {
			return true
		}
		if strings.HasPrefix(rest[end:], `="`) {
			end += 1 + quotedLength(rest[end+1:])
		}
		rest = rest[end+1:]
	}
	return false
}

const separators = ",;:= \t\"'"

// quotedLength returns the place of the quote that closes the one at the start, or 0 if none does.
func quotedLength(s string) int {
	for i := 1; i < len(s); i++ {
		switch s[i] {
		case '"':
			return i
		case '\\':
			i++
		}
	}
	return 0
}

// Argument returns a directive's argument, without the quotes around it.
func (d Directives) Argument(name string) (_ string, found bool) {
	argument, found := d.find(name)
	return strings.Trim(argument, `"`), found
}

// Seconds returns a directive's argument as a duration.
func (d Directives) Seconds(name string) (_ time.Duration, found bool) {
	argument, found := d.Argument(name)
	return Seconds(argument), found
}

// Seconds reads delta-seconds. An invalid number is zero, which makes a reply
// stale (section 4.2.1), and one too large is the longest lifetime (1.2.2).
func Seconds(s string) time.Duration {
	if s == "" { // the usual case, for which ParseUint would allocate an error
		return 0
	}
	n, err := strconv.ParseUint(s, 10, 64)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return 0
	}
	return time.Duration(min(n, uint64(duration.Max/time.Second))) * time.Second
}

// find returns the argument of a directive's first occurrence. A semicolon separates
// as a comma does, and neither does inside a quoted argument.
func (d Directives) find(name string) (argument string, found bool) {
	start, quoted := 0, false
	for i := 0; start < len(d); i++ {
		switch {
		case i >= len(d) || (d[i] == ',' || d[i] == ';') && !quoted:
			directive, argument, _ := strings.Cut(string(d[start:min(i, len(d))]), "=")
			if strings.EqualFold(strings.TrimSpace(directive), name) {
				return strings.TrimSpace(argument), true
			}
			start = i + 1
		case d[i] == '"':
			quoted = !quoted
		case d[i] == '\\' && quoted:
			i++
		}
	}
	return "", false
}
