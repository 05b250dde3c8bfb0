package access

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/secret"
)

func parse(single, list string) (Tokens, error) {
	return Parse(&secret.Setting{Name: "TOKEN", Text: single}, &secret.Setting{Name: "TOKENS", Text: list, File: "a-file"})
}

func basic(credentials string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(credentials))
}

func TestBadListsNameTheirFaultAndNoSecret(t *testing.T) {
	const good = `{"name":"a","token":"hush","access":"read"}`
	for list, cause := range map[string]string{
		"":                                    "JSON array",
		"null":                                "JSON array",
		"hush":                                "JSON array",
		good:                                  "JSON array",
		"[\n" + good + ",\n]":                 "line 2 is not valid JSON",
		"[\n\n" + good:                        "line 3 is not valid JSON",
		"[" + good + "]\n[]":                  "line 2 is not valid JSON",
		`["hush"]`:                            "wrong type",
		`[{"hush":"read"}]`:                   "a field other than",
		`[null]`:                              `"name"`,
		"[" + good + "," + good + "]":         `token 2: "a" has the same secret`,
		`[{"token":"hush"}]`:                  `"name"`,
		`[{"name":"a","token":"hush"}]`:       `"access"`,
		`[{"name":"a","token":" "}]`:          `"token"`,
		`[{"name":"a","token":"hush\nmore"}]`: `"token"`,

		`[{"name":"a","token":"hush","access":"no"}]`:                            `"access"`,
		`[{"name":"a","token":"hush","access":"admin","prefix":"a/"}]`:           `leave "prefix" out`,
		`[{"name":"a","token":"hush","access":"read","Prefix":"a/"}]`:            "a field other than",
		`[{"name":"a","token":"hush","access":"read","prefix":["a/"]}]`:          "wrong type",
		`[{"name":"a","token":"hush","access":"read","prefix":"a","prefix":""}]`: "repeats a field",
		`[{"name":"a","token":"hush-all","access":"read"}]`:                      `"TOKEN" has the same secret`,
	} {
		_, err := parse("hush-all", list)
		if err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: got %v, want %s", list, err, cause)
		}
	}
}

func FuzzList(f *testing.F) {
	f.Add(`[{"name":"a","token":"b","prefix":"c","access":"read"}]`)
	f.Add("[\n{")
	f.Fuzz(func(t *testing.T, list string) {
		if tokens, err := parse("", list); err == nil && (tokens == nil || tokens.Find("") != Nothing) {
			t.Fatalf("%q opens the cache", list)
		}
	})
}

func TestAuthorization(t *testing.T) {
	long := strings.Repeat("x", 300)
	tokens, err := parse("a, b", `[{"name":"shop","token":"s3:cret","access":"read"},{"name":"long","token":"`+long+`","access":"read"}]`)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		header, admits string
		holdsToken     bool
	}{
		{"Bearer s3:cret", "shop", true},
		{"bearer  s3:cret", "shop", true},
		{"Bearer a, b", "TOKEN", true},
		{basic("ada:s3:cret"), "shop", true},
		{basic(":" + long), "long", true},
		{basic(long + ":"), "", true},
		{"s3:cret", "", true},
		{"token s3:cret", "", true},
		{"Bearer other, Bearer s3:cret", "", true},
		{basic("ada:s3:cret") + ", Bearer other", "", true},
		{"Bearer s3:cre", "", false},
		{"Bearer s3:crets", "", false},
		{basic("s3:cret"), "", false},
		{"Bearer", "", false},
		{"", "", false},
	} {
		if got := tokens.FindAuthorization(c.header).Name; got != c.admits || tokens.AppearIn(c.header) != c.holdsToken {
			t.Errorf("%.40q admits %q and holds a token: %v", c.header, got, tokens.AppearIn(c.header))
		}
	}
	for _, header := range []string{"Bearer s3:cret", basic("ada:s3:cret"), "Bearer an-api's-own"} {
		if n := testing.AllocsPerRun(10, func() { tokens.FindAuthorization(header); tokens.AppearIn(header) }); n > 0 {
			t.Errorf("%s takes %v allocations", header, n)
		}
	}
}

func TestNarrow(t *testing.T) {
	shop := &Token{Name: "shop", Prefix: "shop/", Right: Read}
	for prefix, want := range map[string]string{"": "shop/", "sh": "shop/", "shop/": "shop/", "shop/a": "shop/a", "shops": "refused", "blog/": "refused"} {
		got, err := shop.Narrow(entry.Selector{Prefix: prefix, Tags: "t"})
		if err != nil {
			got.Prefix = "refused"
		}
		if got.Prefix != want || got.Tags != "t" {
			t.Errorf("%q becomes %+v, want %q", prefix, got, want)
		}
	}
	if _, err := shop.Narrow(entry.Selector{Prefix: "sh", Exact: true}); err == nil {
		t.Error("a foreign key passes for a prefix")
	}
	if _, err := Nothing.Narrow(entry.Selector{}); err == nil {
		t.Error("a wrong token covers every key")
	}
}
