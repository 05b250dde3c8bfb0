package graphql

import "testing"

func TestClassify(t *testing.T) {
	const json, form = "application/json", "application/x-www-form-urlencoded"
	for _, c := range []struct {
		target, contentType, body string
		want                      Kind
	}{
		{"graphql", json, `{"query":"{ me { id } }"}`, Query},
		{"graphql", json, `{"query":"query A($s: S = \"mutation\") { subscription { plan } } # mutation"}`, Query},
		{"graphql", json, `[{"query":"{a}"}, {"query":"{b}","variables":{"query":"mutation"}}]`, Query},
		{"graphql", "application/graphql", `{ a(s: """ \""" } mutation { """) }`, Query},
		{"api/v1/query", form, `query=up%7Bjob%3D%22mutation%22%7D`, Query},
		{"graphql", form, `{"query":"{a}"}`, Query},
		{"graphql", json + "; charset=UTF-8", `{"query":"{a}"}`, Query},
		{"v1/embeddings", json, `{"input":["what is a mutation?"]}`, Other},
		{"_search", json, `{"query":{"match":{"kind":"subscription"}}}`, Other},

		{"api", json, `{"query":"mutation { a }"}`, Write},
		{"api", json, `{"query":"\u006dutation{a}"}`, Write},
		{"api", json, `{"query":"{a}#\rsubscription{b}"}`, Write},
		{"api", json, `{"query":"query A {a} mutation B {b}","operationName":"A"}`, Write},
		{"api", json, `{"query":"{a(s:\"} mutation {b}"}`, Write},
		{"api", json, `{"query":"{a}","Query":"mutation{a}"}`, Write},
		{"api", json, `{"query":"mutation{a}","query":"{a}"}`, Write},
		{"api", json, `[{"query":"{a}"},{"query":"mutation{a}"}]`, Write},
		{"api", json, "\ufeff" + `{"query":"mutation{a}"}`, Write},
		{"api", json, `{"query":"mutation{a}"} trailing`, Write},
		{"api", json, `{"extensions":{"persistedQuery":{"sha256Hash":"1"}}}`, Write},
		{"api", json, `{"query":"{a}","documentId":"1"}`, Write},
		{"api?query=mutation%7Ba%7D", json, `{"query":"{a}"}`, Write},
		{"api", form, `query=%6Dutation{a}`, Write},
		{"api", form, `query=mutation{a}#%zz&query={a}`, Write},
		{"api", form, `{"query":"{a}","b":"&query=mutation{a}&"}`, Write},
		{"api", json + "; charset=utf-7", `{"query":"+AG0-utation{a}"}`, Write},
		{"api", json + ", " + form, `{"query":"{a}"}`, Write},
		{"api", "application/graphql", `mutation{a}`, Write},
		{"api", "multipart/form-data; boundary=b", ``, Write},
		{"GraphQL", json, `{"id":"1"}`, Write},
		{"graphql", json, `{"query":" "}`, Write},
	} {
		if got := Classify(Request{Target: c.target, ContentType: c.contentType, Body: []byte(c.body)}); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
	if Classify(Request{Encoding: "gzip"}) != Write {
		t.Error("a body that can't be read passed for a read")
	}
}

func TestHasErrors(t *testing.T) {
	for reply, want := range map[string]bool{
		`{"data":{"errors":[1]},"a":"errors"}`: false, `{"errors":null}`: false, `{"errors":[ ]}`: false, `["errors",1]`: false, `a,b`: false,
		`{"data":null,"errors":[{}]}`: true, `[{"data":{}},{"\u0065rrors":[1]}]`: true,
	} {
		if HasErrors([]byte(reply)) != want {
			t.Errorf("%s: want %v", reply, want)
		}
	}
}

// A mutation stays a write whatever follows it in the document.
func FuzzMutationIsFound(f *testing.F) {
	for _, text := range []string{"", `a(s: "\"")`, "# }\n", `"""a"""`, `{{`, `"`} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		Classify(Request{Target: text, Body: []byte(text)})
		HasErrors([]byte(text))
		if !mayWrite("mutation { a }\n" + text) {
			t.Errorf("%q after a mutation hides it", text)
		}
	})
}
