package entry

import "strings"

// An API sends nearly the same headers with every reply. So a store can hold them as a
// template, which many entries share, and each entry's own values for the template's blanks.
//
// How headers are split depends on nothing but them. So a cache that was full holds the same
// entries again after a restart, in whichever order they come back.

// blank stands for a value in a template. No header has it.
const blank = '\x00'

// Split appends h's template to one slice, and the values of its blanks to another.
func (h Headers) Split(template, values []byte) (_, _ []byte) {
	for name, value := range h.All {
		template = append(append(template, name...), ':')
		if mayVary(name, value) {
			template = append(template, blank)
			values = append(append(values, value...), '\n')
		} else {
			template = append(template, value...)
		}
		template = append(template, '\n')
	}
	return template, values
}

// mayVary is a guess: ids, dates, counts and times all have a digit. A wrong guess costs only room.
func mayVary(name, value string) bool {
	switch {
	case name == "Link" || name == "Content-Disposition" || strings.HasSuffix(name, "Location"):
		return true
	case name == "Surrogate-Key" || name == "Cache-Groups":
		return true
	case name == "Server" || strings.Contains(name, "-Policy"):
		return strings.Contains(value, "'nonce-")
	}
	return strings.ContainsFunc(value, func(r rune) bool { return '0' <= r && r <= '9' })
}

// AppendJoined undoes Split. It appends no more than the two have together.
func AppendJoined(dst []byte, template, values string) []byte {
	for values != "" {
		var fixed, value string
		fixed, template = cut(template, blank)
		value, values = cut(values, '\n')
		dst = append(append(dst, fixed...), value...)
	}
	return append(dst, template...)
}
