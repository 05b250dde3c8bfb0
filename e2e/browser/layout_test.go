package browser

import (
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/nexcached/nexcached/e2e/harness"
)

// openBusyPage opens a page on which every section has something to show.
func openBusyPage(t *testing.T) tab {
	t.Helper()
	loader := harness.NewLoader(t, harness.Respond(http.StatusOK, "v"))
	in := harness.Start(t, harness.Env{"LOADER_URL": loader.URL})
	readLoop(in, 10, 600)
	loader.Serve(harness.Respond(http.StatusInternalServerError, ""))
	in.Get("/keys/" + strings.Repeat("w", 200) + "/" + strings.Repeat("w", 3000)).Want(http.StatusBadGateway)
	b := openStatus(t, in.URL)
	b.await(lead, "failing")
	return b
}

// texts is JavaScript for the elements that show text of their own.
const texts = `[...document.querySelectorAll("body *")].filter(e => e.checkVisibility() &&
	[...e.childNodes].some(n => n.nodeType === Node.TEXT_NODE && n.data.trim()))`

func TestPageFitsANarrowScreen(t *testing.T) {
	b := openBusyPage(t)
	run(b, chromedp.EmulateViewport(320, 640))
	b.lookUp(strings.Repeat("w", 300))
	b.await("#verdict", "Not cached")
	b.press("#prefixes", "(all others)")
	b.await("#keys", "Loaded")
	if !b.holds(`document.documentElement.scrollWidth <= document.documentElement.clientWidth`) {
		t.Error("the page scrolls sideways")
	}
	small := run(b, chromedp.Evaluate[[]string](texts+`
		.filter(e => parseFloat(getComputedStyle(e).fontSize) * (e.getScreenCTM?.().a ?? 1) < 11).map(e => e.textContent)`))
	if len(small) > 0 {
		t.Errorf("under 11 px: %.40q", small)
	}
}

// The measure, and the least ratio of 4.5, are those of WCAG 2.2.
func TestTextStandsOutInLightAndDark(t *testing.T) {
	const helpers = `
		const luminance = color => color.match(/[\d.]+/g).slice(0, 3).map(c => c / 255)
			.map(c => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4)
			.reduce((sum, c, i) => sum + c * [0.2126, 0.7152, 0.0722][i], 0);
		const ground = e => (color => color === "rgba(0, 0, 0, 0)" ? ground(e.parentElement) : color)(getComputedStyle(e).backgroundColor);
		const ink = e => getComputedStyle(e)[e instanceof SVGElement ? "fill" : "color"];
		const contrast = e => (pair => Math.max(...pair) / Math.min(...pair))([ink(e), ground(e)].map(c => luminance(c) + 0.05));`
	b := openBusyPage(t)
	for _, scheme := range []string{"light", "dark"} {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
		})
		harness.Check(t, err)
		if dark := run(b, chromedp.Evaluate[bool]("{"+helpers+"luminance(ground(document.body)) < 0.5}")); dark != (scheme == "dark") {
			t.Errorf("the page ignores the %s scheme", scheme)
		}
		faint := run(b, chromedp.Evaluate[[]string]("{"+helpers+texts+".filter(e => contrast(e) < 4.5).map(e => e.textContent)}"))
		if len(faint) > 0 {
			t.Errorf("too faint in the %s scheme: %.40q", scheme, faint)
		}
	}
}

func TestPageIsUsableByKeyboard(t *testing.T) {
	b := openBusyPage(t)
	tabTo := func(selector string) {
		t.Helper()
		run(b, chromedp.KeyEvent(kb.Tab))
		if !b.holds(`document.activeElement.matches("` + selector + `") && getComputedStyle(document.activeElement).outlineStyle !== "none"`) {
			t.Fatalf("the focus is not shown on %s", selector)
		}
	}
	b.await("#prefixes", "(all others)")
	for _, selector := range []string{"nav a", "nav a", "nav a", "#prefixes .scroll", "#prefixes .link", "#prefixes .link", "#hot-keys .scroll", "#hot-keys .link"} {
		tabTo(selector)
	}
	run(b, chromedp.KeyEvent(kb.Enter))
	b.await("#verdict", "Cached: 0")
	about := b.text("#about")
	harness.Eventually(t, "a refresh", func() bool { return b.text("#about") != about })
	if !b.holds(`document.activeElement.matches("#hot-keys .link")`) {
		t.Error("a refresh took the focus away")
	}

	run(b, chromedp.Focus(chromedp.CSS("#key")))
	for _, selector := range []string{"#look-up form button", "#value", "#remove-key"} {
		tabTo(selector)
	}
	run(b, chromedp.KeyEvent(kb.Enter))
	b.await("dialog", "1 entry will go")
	if !b.holds(`document.activeElement.matches("#cancel")`) {
		t.Error("a second Enter would not cancel")
	}
	tabTo("#confirm")
	run(b, chromedp.KeyEvent(kb.Enter))
	b.await("#verdict", "Not cached: 0")
}
