package stats

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/nexcached/nexcached/internal/origin"
)

func TestHeadersThatKeepHitsFromHappening(t *testing.T) {
	type headers = map[string]string
	text := fmt.Sprint
	const ignore = " to NEXCACHED_LOADER_SHOP_IGNORE_HEADERS"
	for _, c := range []struct {
		name       string
		keys       int
		identity   func(i int) headers
		cause, say string
	}{
		{"a signature", 5, func(i int) headers { return headers{"x-signature": text(i), "Accept": "a/b"} }, "varying-header", "add X-Signature" + ignore},
		{"a signature and a time", 5, func(i int) headers { return headers{"X-Signature": text(i), "X-Time": text(i / 3)} }, "varying-header", "add X-Signature,X-Time" + ignore},
		{"a few users, with a nonce", 5, func(i int) headers { return headers{"Authorization": text(i % 7), "X-Nonce": text(i)} }, "varying-header", "add X-Nonce" + ignore},
		{"many users", 5, func(i int) headers { return headers{"authorization": text(i)} }, "new-callers", "a new Authorization"},
		{"many cookies", 5, func(i int) headers { return headers{"Cookie": text(i), "X-Plan": text(i)} }, "new-callers", "a new Cookie"},
		{"many API keys", 5, func(i int) headers { return headers{"X-Api-Key": text(i)} }, "new-callers", "a new X-Api-Key"},
		{"new keys, each signed", 1000, func(i int) headers { return headers{"X-Signature": text(i)} }, "", ""},
		{"two formats that expire", 5, func(i int) headers { return headers{"Accept": text(i % 2)} }, "", ""},
		{"a few users whose replies expire", 5, func(i int) headers { return headers{"Authorization": text(i % 7)} }, "", ""},
	} {
		shop := origin.Loader{Name: "shop", Named: true}
		m := New(Sources{Usage: NewUsage(), Loaders: []origin.Loader{shop}})
		for i := range 300 {
			m.Read(text(i%c.keys), miss)
			m.Variant(0, text(i%c.keys), maps.All(c.identity(i)))
		}
		s := &Snapshot{Loaders: []Loader{m.loaders[0].describe(&shop, m.reads())}}
		found := s.varyingHeaders()
		if c.cause == "" && len(found) == 0 {
			continue
		}
		if len(found) != 1 || found[0].Cause != c.cause || !strings.Contains(found[0].Text, c.say) {
			t.Errorf("%s: %+v, want %q with %q", c.name, found, c.cause, c.say)
		} else if c.cause == "new-callers" && strings.Contains(found[0].Text, "IGNORE") {
			t.Errorf("%s: the advice is %q", c.name, found[0].Text)
		}
	}
}

func TestRememberedHashesAreBounded(t *testing.T) {
	m := New(Sources{Loaders: make([]origin.Loader, 1)})
	for i := range 10 * rememberedHashes {
		m.Variant(0, "k", maps.All(map[string]string{"X-Nonce": fmt.Sprint(i)}))
	}
	if n := len(m.headers.newer) + len(m.headers.older); n > 2*rememberedHashes+10 {
		t.Errorf("%d hashes are remembered", n)
	}
}
