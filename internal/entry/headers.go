package entry

import (
	"errors"
	"fmt"
	"iter"
	"strings"
)

// MaxHeaders bounds the origin's headers that an entry keeps, in bytes.
const MaxHeaders = 16 << 10

// Headers are an origin's reply headers, in order, each as "Name:value\n". A value
// may hold bytes that are not UTF-8.
type Headers string

// NewHeaders checks and joins headers.
func NewHeaders(headers iter.Seq2[string, string]) (Headers, error) {
	var joined strings.Builder
	for name, value := range headers {
		if name == "" || strings.ContainsFunc(name, notInName) || strings.ContainsFunc(value, notInValue) {
			return "", errors.New("a header's name must be a token, and its value must have no control character")
		}
		if joined.Len()+len(name)+len(value)+len(":\n") > MaxHeaders {
			return "", fmt.Errorf("the headers may have at most %d bytes together", MaxHeaders)
		}
		for _, part := range [...]string{name, ":", value, "\n"} {
			joined.WriteString(part)
		}
	}
	return Headers(joined.String()), nil
}

func notInName(r rune) bool {
	return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r)
}
func notInValue(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }

// All yields each header.
func (h Headers) All(yield func(name, value string) bool) {
	for rest := string(h); rest != ""; {
		var line string
		line, rest = cut(rest, '\n')
		name, value := cut(line, ':')
		if !yield(name, value) {
			return
		}
	}
}

// cut is strings.Cut for one byte, in half the time. A hit calls it twice for each header.
func cut(s string, separator byte) (before, after string) {
	if i := strings.IndexByte(s, separator); i >= 0 {
		return s[:i], s[i+1:]
	}
	return s, ""
}

// KeepsHeader reports whether an entry keeps this header of the origin. Its name is in canonical form.
func KeepsHeader(name, value string) bool {
	switch name {
	case "Content-Type":
		return value == "" // which says that the origin sent none, and so tells the default type from a real one
	case "Age", "Cache-Tag", "Content-Encoding", "Content-Length", "Date", "X-Content-Type-Options":
		return false // the cache sends its own
	case "Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authentication-Info", "Proxy-Authorization", "Proxy-Connection", "Te",
		"Trailer", "Transfer-Encoding", "Upgrade":
		return false // for one connection
	case "Set-Cookie", "Set-Cookie2":
		return false // for one caller
	case "Alt-Svc", "Clear-Site-Data", "Expect-Ct", "Nel", "Public-Key-Pins", "Report-To", "Reporting-Endpoints",
		"Service-Worker-Allowed", "Strict-Transport-Security":
		return false // about the origin's host, and a browser would apply them to the cache's
	}
	// The origin's parser takes a name with a space in it, which is no header at all.
	return !strings.HasPrefix(name, "Access-Control-") && !strings.Contains(name, " ")
}
