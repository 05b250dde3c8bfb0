package graphql

import (
	"regexp"
	"strings"
)

// tokens matches what decides a document's outline: block strings, strings, comments,
// brackets and names (GraphQL, October 2021, section 2.1). A lone quote is a string that does not end.
var tokens = regexp.MustCompile(`"""(?:\\"""|[\s\S])*?"""|"(?:\\.|[^"\\\r\n])*"|#[^\r\n]*|[{}()"]|[_A-Za-z][_0-9A-Za-z]*`)

func namesWrite(text string) bool {
	return strings.Contains(text, "mutation") || strings.Contains(text, "subscription")
}

// mayWrite reports whether a document has a mutation or a subscription. A field or a string
// of that name does not count, unless the document is not well formed.
func mayWrite(document string) bool {
	if !namesWrite(document) {
		return false
	}
	depth := 0
	for at := tokens.FindStringIndex(document); at != nil; at = tokens.FindStringIndex(document) {
		switch document[at[0]:at[1]] {
		case "{", "(":
			depth++
		case "}", ")":
			depth--
		case `"`:
			return true
		case "mutation", "subscription":
			if depth <= 0 {
				return true
			}
		}
		document = document[at[1]:]
	}
	return depth != 0
}
