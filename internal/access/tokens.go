package access

import (
	"encoding/base64"
	"hash/maphash"
	"strings"

	"github.com/nexcached/nexcached/internal/view"
)

// Header is the request header that holds a token alone, and leaves Authorization to an API.
const Header = "Nexcached-Token"

// Tokens is the set of tokens that are in force. A nil set has never been given any, and
// lets everyone in. An empty one lets no one in.
//
// A token is found by a hash of its secret, under a seed that no client knows. Secrets are
// compared only when that hash is equal, so the time taken tells nothing of a near guess.
type Tokens map[uint64]*Token

var seed = maphash.MakeSeed()

// add reports false if another token has the same secret.
func (ts Tokens) add(t *Token) bool {
	hash := maphash.String(seed, t.secret)
	if ts[hash] != nil {
		return false
	}
	ts[hash] = t
	return true
}

// Find returns the token with this secret, or Nothing.
func (ts Tokens) Find(secret string) *Token {
	if t := ts[maphash.String(seed, secret)]; t != nil && t.secret == secret {
		return t
	}
	return Nothing
}

// FindAuthorization returns the token that an Authorization header gives as Bearer, or as
// the Basic password; or else Nothing.
func (ts Tokens) FindAuthorization(header string) *Token {
	scheme, credentials, _ := strings.Cut(header, " ")
	credentials = strings.TrimLeft(credentials, " ")
	switch {
	case strings.EqualFold(scheme, "Bearer"):
		return ts.Find(credentials)
	case strings.EqualFold(scheme, "Basic"):
		_, password := ts.findBasic(credentials)
		return password
	}
	return Nothing
}

// AppearIn reports whether an Authorization header holds a token in any form, also in one
// that would not let it in: under an API's own scheme, as a user's name, or on a second line.
func (ts Tokens) AppearIn(header string) bool {
	if len(ts) == 0 {
		return false
	}
	for word := range strings.FieldsFuncSeq(header, func(r rune) bool { return r == ' ' || r == ',' }) {
		user, password := ts.findBasic(word)
		if ts.Find(word) != Nothing || user != Nothing || password != Nothing {
			return true
		}
	}
	return ts.FindAuthorization(header) != Nothing // a secret may have a space or a comma
}

// findBasic looks up both halves of Basic credentials. Request.BasicAuth would allocate.
func (ts Tokens) findBasic(credentials string) (user, password *Token) {
	var buf [256]byte
	decoded, err := base64.StdEncoding.AppendDecode(buf[:0], view.Bytes(credentials))
	if err != nil {
		return Nothing, Nothing
	}
	name, secret, _ := strings.Cut(view.String(decoded), ":")
	return ts.Find(name), ts.Find(secret)
}
