package browser

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/nexcached/nexcached/e2e/harness"
)

func (b tab) lookUp(key string) {
	b.t.Helper()
	run(b, chromedp.Steps(chromedp.SetValue(chromedp.CSS("#key"), key), chromedp.Click(chromedp.CSS("#look-up form button"))))
}

func TestLookUp(t *testing.T) {
	loader := harness.NewLoader(t, harness.Respond(http.StatusOK, "loaded"))
	in := harness.Start(t, harness.Env{"LOADER_URL": loader.URL})
	b := openStatus(t, in.URL)

	for _, c := range []struct {
		key, value, shown string
		hex               bool
	}{
		{"a//b?c=d#e%2F+ü", "grüß\tdich\r\n", "grüß dich", false},
		{"binary", "\xff\x00\x10", "ff 00 10", true},
		{"number", "\x00\x00\x00\x2a", "00 00 00 2a", true},         // which is valid UTF-8
		{"long", "x" + strings.Repeat("é", 500_000), "éé …", false}, // cut inside a character
		{"empty", "", "", false},
	} {
		in.Put("/keys/"+url.PathEscape(c.key)+"?ttl=150m", c.value, "Content-Type: text/x-test", "Cache-Tag: one").Want(http.StatusCreated)
		b.lookUp(c.key)
		b.await("#verdict", "Cached: "+c.key)
		b.await("#facts", "text/x-test Source Written by a client Expiry In 2 h 29 min")
		b.await("#tags", "one")
		if got := b.text("#value"); !strings.HasSuffix(got, c.shown) || len(got) > min(20_000, 3*len(c.value)) {
			t.Errorf("%s shows %d bytes, %.40q, want a short text that ends in %q", c.key, len(got), got, c.shown)
		}
		if label := b.text("#value-form"); strings.Contains(label, "hex") != c.hex {
			t.Errorf("%s is labelled %q", c.key, label)
		}
	}

	for key, verdict := range map[string]string{"absent": "Not cached: absent", "a/../b": "segment"} {
		b.lookUp(key)
		b.await("#verdict", verdict)
		b.wantHidden("#facts")
	}
	loader.WantCalls(0)
}

func TestLookUpFollowsTheEntry(t *testing.T) {
	in := harness.Start(t, nil)
	b := openStatus(t, in.URL)
	in.Put("/keys/k?ttl=3d", "v").Want(http.StatusCreated)
	b.lookUp("k")
	b.await("#facts", "In 2 d 23 h 59 min")
	first := b.text("#facts")
	harness.Eventually(t, "the time left to change", func() bool { return b.text("#facts") != first })

	in.Put("/keys/k?ttl=never", "w").Want(http.StatusNoContent)
	b.await("#facts", "Expiry Never")
	b.await("#value", "w")

	in.Delete("/keys/k")
	b.await("#verdict", "Not cached: k")
	b.wantHidden("#value")
}

func TestLookUpOfWhatIsHeldButNotServed(t *testing.T) {
	loader := harness.NewLoader(t, harness.Respond(http.StatusOK, "v", "Cache-Control: max-age=0, stale-if-error=600"))
	in := harness.Start(t, harness.Env{"LOADER_URL": loader.URL, "NEGATIVE_TTL": "1h"})
	b := openStatus(t, in.URL)

	in.Get("/keys/old").WantValue("v")
	b.lookUp("old")
	b.await("#verdict", "Stale, and still held: old")
	b.await("#facts", "Stale for ")
	b.await("#value", "v")

	loader.Serve(harness.Respond(http.StatusNotFound, ""))
	in.Get("/keys/none").Want(http.StatusNotFound)
	b.lookUp("none")
	b.await("#verdict", "Cached as the origin's 404: none")
	b.await("#facts", "In 59 min")
}
