package browser

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/nexcached/nexcached/e2e/harness"
)

// press clicks the button with this text within an element, once there is one.
func (b tab) press(within, text string) {
	b.t.Helper()
	b.awaitTrue(fmt.Sprintf(`(button => button && (button.click(), true))([...document.querySelectorAll(%q + " button")]
		.find(e => e.checkVisibility() && !e.disabled && e.textContent === %q))`, within, text))
}

// listed returns the keys on the page of the listing that is on show.
func (b tab) listed() []string {
	b.t.Helper()
	return run(b, chromedp.Evaluate[[]string](`[...document.querySelectorAll("#keys td:first-child")].map(e => e.textContent)`))
}

func putNumbered(in *harness.Instance, format string, n int, value string, headers ...string) {
	for i := range n {
		in.Put("/keys/"+fmt.Sprintf(format, i), value, headers...).Want(http.StatusCreated)
	}
}

func TestWhatTakesTheMemoryIsAtTheTopAndCanBeOpened(t *testing.T) {
	in := harness.Start(t, nil)
	putNumbered(in, "thumb-%d", 30, strings.Repeat("t", 20_000))
	putNumbered(in, "%d", 30, strings.Repeat("n", 10_000))
	putNumbered(in, "search%%3Fq=a/%d", 3, strings.Repeat("s", 5000))
	putNumbered(in, "api/v1/users/%d", 3, strings.Repeat("u", 1000))
	putNumbered(in, "api/v1/orders/%d", 3, "o")
	b := openStatus(t, in.URL)
	for i, prefix := range []string{"thumb-", "(all others)", "search?", "api/"} {
		b.await(fmt.Sprintf("#prefixes tbody tr:nth-child(%d)", i+1), prefix)
	}

	b.press("#prefixes", "api/")
	b.press("#prefixes", "api/v1/")
	b.await("#prefixes tbody tr:first-child", "api/v1/users/")
	b.press("#prefixes", "api/v1/orders/")
	b.await("#keys tbody tr:first-child", "api/v1/orders/0 Written 1 B In ")
	b.press("#keys", "api/v1/orders/2")
	b.await("#verdict", "Cached: api/v1/orders/2")
	b.press("#trail", "all")
	b.await("#prefixes tbody tr:first-child", "thumb-")
}

func TestBrowsingShowsEveryKeyOnceAndIsNoRead(t *testing.T) {
	in := harness.Start(t, harness.Env{"CAPACITY": "120"})
	putNumbered(in, "k/%d", 120, "the value")
	b := openStatus(t, in.URL)
	b.press("#prefixes", "k/")
	var pages [][]string
	for _, size := range []int{50, 50, 20} {
		if len(pages) > 0 {
			b.press("#keys", "Next")
		}
		harness.Eventually(t, "another page", func() bool {
			return len(b.listed()) == size && (len(pages) == 0 || !slices.Equal(b.listed(), pages[len(pages)-1]))
		})
		pages = append(pages, b.listed())
	}
	if keys := slices.Compact(slices.Sorted(slices.Values(slices.Concat(pages...)))); len(keys) != 120 {
		t.Errorf("the pages hold %d different keys, want 120", len(keys))
	}
	b.awaitTrue(`document.querySelector("#next-keys").disabled`)
	b.press("#keys", "Previous")
	harness.Eventually(t, "the second page", func() bool { return slices.Equal(b.listed(), pages[1]) })

	b.lookUp("k/0")
	b.await("#value", "the value")
	if stats := in.Stats(); stats.Hits+stats.Misses != 0 {
		t.Errorf("browsing counted %d hits and %d misses", stats.Hits, stats.Misses)
	}
	in.Put("/keys/new", "").Want(http.StatusCreated)
	b.await("#verdict", "Not cached: k/0") // it was still the oldest
}

func TestRemovalSaysWhatWillGo(t *testing.T) {
	for name, env := range map[string]func(*testing.T) harness.Env{
		"alone": func(*testing.T) harness.Env { return nil },
		"fleet": func(t *testing.T) harness.Env {
			return harness.Fleet(harness.StartValkey(t, harness.ValkeyServer).URL())
		},
	} {
		t.Run(name, func(t *testing.T) {
			in := harness.Start(t, env(t))
			putNumbered(in, "a+b/%d", 7, "12345")
			putNumbered(in, "c/%d", 3, "12345", "Cache-Tag: red&blue")
			putNumbered(in, "d/%d", 2, "12345")
			b := openStatus(t, in.URL)

			b.lookUp("d/0")
			b.await("#value", "12345")
			if stats := in.Stats(); stats.Hits != 0 || stats.Fleet != nil && stats.Fleet.NearHits+stats.Fleet.SharedHits != 0 {
				t.Errorf("a look-up was counted: %+v", stats)
			}
			b.press("#look-up", "Remove this key…")
			b.await("dialog", "Remove the key d/0 1 entry will go")
			if strings.Contains(b.text("dialog"), "from the whole fleet") != (name == "fleet") {
				t.Errorf("the dialog says %q", b.text("dialog"))
			}
			b.press("dialog", "Cancel")
			in.Get("/keys/d/0").Want(http.StatusOK)
			b.press("#look-up", "Remove this key…")
			b.confirm("Removed.")
			b.await("#verdict", "Not cached: d/0")

			b.lookUp("c/1")
			b.press("#tags", "red&blue")
			b.press("#keys", "Remove this tag…")
			b.await("dialog", "Remove all keys with the tag red&blue 3 entries will go")
			b.confirm("Removed 3 entries.")
			b.await("#keys", "holds no such key")

			run(b, chromedp.Steps(chromedp.SetValue(chromedp.CSS("#keys select"), "prefix"), chromedp.SetValue(chromedp.CSS("#keys input"), "a+b/")))
			b.press("#keys", "List")
			b.press("#keys", "Remove this prefix…")
			b.await("dialog", "with 35 B of values. Written by clients, and not loaded: 7.")
			b.confirm("Removed 7 entries.")
			if left := in.Get("/keys").Body; strings.Count(left, `"key"`) != 1 || !strings.Contains(left, "d/1") {
				t.Errorf("%s is left, want d/1 alone", left)
			}
		})
	}
}

func (b tab) confirm(outcome string) {
	b.t.Helper()
	b.press("dialog", "Remove")
	b.await("dialog", outcome)
	b.press("dialog", "Close")
}
