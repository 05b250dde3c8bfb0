package entry

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"strings"
)

// A variant is a key's entry for one set of request headers, or one request body. A
// store holds it under a name of its own: the key, a mark, and a digest of that request.
// No key has the mark, so no client can name a variant.
const variantMark = '\x00'

// MaxName bounds what a store holds an entry under: a key, or the name of a variant.
const MaxName = MaxKey + 1 + (8*sha256.Size+5)/6

// AppendVariant appends the name of key's variant.
func AppendVariant(dst []byte, key string, digest [sha256.Size]byte) []byte {
	dst = append(dst, key...)
	dst = append(dst, variantMark)
	return base64.RawURLEncoding.AppendEncode(dst, digest[:])
}

// IsVariant reports whether name is that of a variant.
func IsVariant(name string) bool { return strings.IndexByte(name, variantMark) >= 0 }

// CheckName is CheckKey for what may also be the name of a variant.
func CheckName(name string) error {
	key, digest, isVariant := strings.Cut(name, string(variantMark))
	if isVariant {
		decoded, err := base64.RawURLEncoding.DecodeString(digest)
		if err != nil || len(decoded) != sha256.Size || len(digest) != MaxName-MaxKey-1 {
			return errors.New("a key must have no control character, but before a variant's digest")
		}
	}
	return CheckKey(key)
}

// KeyOf returns the key that a variant belongs to. A key is its own.
func KeyOf(name string) string {
	key, _, _ := strings.Cut(name, string(variantMark))
	return key
}

// PathOf returns a name's key without its query.
func PathOf(name string) string {
	path, _, _ := strings.Cut(KeyOf(name), "?")
	return path
}
