// Package access knows the cache's tokens: which one a request presents, and what each may
// do. Package api asks it before every route.
package access

import (
	"fmt"
	"strings"

	"github.com/nexcached/nexcached/internal/entry"
)

// Right is a kind of access. Each includes those before it.
type Right uint8

// The rights. None is that of a request with no valid token.
const (
	None Right = iota
	Read
	Write
	Admin
)

var rightNames = []string{"no", "read", "write", "admin"}

func (r Right) String() string { return rightNames[r] }

// Token is what one secret grants: a right, for the keys that begin with Prefix.
type Token struct {
	Name, Prefix string
	Right        Right

	secret string
}

var (
	// Everything is the token of every request to a cache that has no tokens.
	Everything = &Token{Right: Admin}
	// Nothing stands for a token that is missing or wrong.
	Nothing = &Token{}
)

// Error says why a token may not do something. It names the token, and never its secret.
type Error struct{ token, cause string }

func (e *Error) Error() string { return fmt.Sprintf("the token %q %s", e.token, e.cause) }

// Allow returns an Error unless t has the right that an action needs.
func (t *Token) Allow(right Right, action string) error {
	if t.Right >= right {
		return nil
	}
	return &Error{t.Name, fmt.Sprintf("has %s access, and %s needs %s access", t.Right, action, right)}
}

// Cover returns an Error unless t is for this key.
func (t *Token) Cover(key string) error {
	if t.Right != None && strings.HasPrefix(key, t.Prefix) {
		return nil
	}
	return &Error{t.Name, fmt.Sprintf("is only for keys that begin with %q, and %.100q does not", t.Prefix, key)}
}

// Narrow returns the part of sel that t is for, or an Error if there is no such part.
func (t *Token) Narrow(sel entry.Selector) (entry.Selector, error) {
	if !sel.Exact && strings.HasPrefix(t.Prefix, sel.Prefix) {
		sel.Prefix = t.Prefix
	}
	return sel, t.Cover(sel.Prefix)
}
