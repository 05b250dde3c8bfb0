package cache

import (
	"slices"

	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/view"
)

// templateBytes bounds the templates. Headers whose template finds no room are held whole.
const templateBytes = 64 << 10

// A templateID names a template in a record. Zero is none.
type templateID uint8

// templates are those of the origins' headers in the entries. Each goes with its last user.
type templates struct {
	byID   [256]string
	users  [256]int
	byText map[string]templateID
	bytes  int

	text, values []byte // scratch space
}

// split returns the template of some headers, which must be released, and what an entry must hold
// beside it. That is valid until the next split.
func (ts *templates) split(headers entry.Headers) (templateID, entry.Headers) {
	if headers == "" {
		return 0, ""
	}
	ts.text, ts.values = headers.Split(ts.text[:0], ts.values[:0])
	id, known := ts.byText[string(ts.text)]
	if !known {
		id = ts.add(ts.text)
	}
	if id == 0 {
		return 0, headers
	}
	ts.users[id]++
	return id, entry.Headers(view.String(ts.values))
}

func (ts *templates) add(text []byte) templateID {
	if len(ts.byText) == len(ts.byID)-1 || ts.bytes+len(text) > templateBytes {
		return 0
	}
	if ts.byText == nil {
		ts.byText = map[string]templateID{}
	}
	id := templateID(slices.Index(ts.byID[1:], "") + 1)
	ts.byID[id] = string(text)
	ts.byText[ts.byID[id]] = id
	ts.bytes += len(text)
	return id
}

func (ts *templates) retain(id templateID) { ts.users[id]++ }

func (ts *templates) release(id templateID) {
	if id == 0 {
		return
	}
	ts.users[id]--
	if ts.users[id] == 0 {
		ts.bytes -= len(ts.byID[id])
		delete(ts.byText, ts.byID[id])
		ts.byID[id] = ""
	}
}
