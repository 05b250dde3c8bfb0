package browser

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/nexcached/nexcached/e2e/harness"
)

func openStatus(t *testing.T, url string) tab {
	t.Helper()
	b := newTab(t)
	b.open(url)
	b.await("#state", "Live")
	return b
}

func (b tab) lookUp(key string) {
	b.t.Helper()
	run(b, chromedp.Steps(chromedp.SetValue(chromedp.CSS("#key"), key), chromedp.Click(chromedp.CSS("button"))))
}

func TestEmptyPageIsCalm(t *testing.T) {
	in := harness.Start(t, nil)
	b := newTab(t)
	console := chromedp.Console(b.ctx)
	b.open(in.URL)

	b.await("#about", harness.Version)
	b.await("#ratio", "No reads yet")
	b.await("#latency", "No loads yet")
	b.await("#advice", "Too few reads")
	b.await("#totals", "Last dump None yet")
	b.await("#rate strong", "0")
	for _, selector := range []string{"#offline", "#dump-failing", "#fleet", "#fleet-down"} {
		b.wantHidden(selector)
	}
	if b.holds(`/NaN|undefined|Infinity/.test(document.querySelector("main").outerHTML + about.outerHTML)`) {
		t.Errorf("the page shows a figure that is none: %s", b.text("body"))
	}

	// An exception, a failed request, or anything that the page's policy blocks would come before this mark.
	run(b, chromedp.Evaluate[chromedp.Void](`console.log("mark")`))
	for message, err := range console {
		harness.Check(t, err)
		if message.Text == "mark" {
			break
		}
		t.Errorf("the console has: %v", message)
	}
}

func TestPlotsFollowTraffic(t *testing.T) {
	loader := harness.NewLoader(t, harness.Respond(http.StatusOK, "v"))
	in := harness.Start(t, harness.Env{"LOADER_URL": loader.URL})
	b := openStatus(t, in.URL)

	for i := range 40 {
		in.Get(fmt.Sprintf("/keys/%d", i%10)).WantValue("v")
	}
	b.await("#totals", "Entries 10 Hits 30 Misses 10")
	b.await("#ratio", "75% since the start")
	b.await("#latency", "s since the start")
	for _, plot := range []string{"ratio", "rate", "memory", "latency"} {
		// Zero is at y = 100.
		if !b.holds(fmt.Sprintf(`(line => line.getAttribute("d") && line.getBBox().y < 100)(document.querySelector("#%s .line"))`, plot)) {
			t.Errorf("the %s plot shows nothing above zero", plot)
		}
	}
}

func TestAdviceFitsTheTraffic(t *testing.T) {
	loader := harness.NewLoader(t, harness.Respond(http.StatusOK, "v"))
	b := newTab(t)
	// Reads that go round a set of keys all hit if the set fits, and all miss if it doesn't.
	for keys, advice := range map[int]string{
		35:  "Half the room for entries (50 entries) would do about as well",
		70:  "The size is about right",
		140: "Twice the room for entries (200 entries) would raise the hit ratio from 0% to",
	} {
		in := harness.Start(t, harness.Env{"LOADER_URL": loader.URL, "CAPACITY": "100"})
		for i := range 1500 {
			in.Get(fmt.Sprintf("/keys/%d", i%keys)).WantValue("v")
		}
		b.open(in.URL)
		b.await("#advice", advice)
		if !b.holds(`document.querySelectorAll("#sizing circle").length === 5`) {
			t.Error("want a point for each of the five factors")
		}
	}
}

func TestLookUp(t *testing.T) {
	loader := harness.NewLoader(t, harness.Respond(http.StatusOK, "loaded"))
	in := harness.Start(t, harness.Env{"LOADER_URL": loader.URL})
	b := openStatus(t, in.URL)

	for _, c := range []struct{ key, value, shown string }{
		{"a//b?c=d#e%2F+ü", "grüß", "grüß"},
		{"binary", "\xff\x00\x10", "ff 00 10"},
		{"long", "x" + strings.Repeat("é", 500_000), "éé …"}, // cut inside a character
		{"empty", "", ""},
	} {
		in.Put("/keys/"+url.PathEscape(c.key)+"?ttl=150m", c.value, "Content-Type: text/x-test", "Cache-Tag: one").Want(http.StatusCreated)
		b.lookUp(c.key)
		b.await("#verdict", "Cached: "+c.key)
		b.await("#facts", "text/x-test Expires In 2 h Tags one")
		if got := b.text("#value"); !strings.HasSuffix(got, c.shown) || len(got) > min(20_000, 3*len(c.value)) {
			t.Errorf("%s shows %d bytes, %.40q, want a short text that ends in %q", c.key, len(got), got, c.shown)
		}
	}

	for key, verdict := range map[string]string{"absent": "Not cached: absent", "..": "A key can't be ..", "a/../b": "segment"} {
		b.lookUp(key)
		b.await("#verdict", verdict)
		b.wantHidden("#facts")
	}
	loader.WantCalls(0)
}

func TestMarkupStaysText(t *testing.T) {
	const markup = `</pre><img src=x onerror="window.ran=1"><script>window.ran=1</script>&amp;`
	const tag, contentType = `<img/src=tag>`, `text/html; note="<img src=type>"`
	in := harness.Start(t, nil)
	in.Put("/keys/"+url.PathEscape(markup), markup, "Content-Type: "+contentType, "Cache-Tag: "+tag).Want(http.StatusCreated)
	b := openStatus(t, in.URL)

	b.lookUp(markup)
	b.await("#verdict", "Cached: "+markup)
	b.await("#value", markup)
	b.await("#facts", tag)
	b.await("#facts", contentType)
	if b.holds(`window.ran || document.images.length || document.scripts.length !== 1`) {
		t.Error("stored markup became part of the page")
	}
}

func TestPageWorksWithAToken(t *testing.T) {
	const token = "a-token-for-tests"
	in := harness.Start(t, harness.Env{"TOKEN": token})
	in.Put("/keys/k", "guarded").Want(http.StatusCreated)
	b := openStatus(t, "http://anyone:"+token+"@"+in.Started.Addrs[0]+"/")
	b.lookUp("k")
	b.await("#value", "guarded")

	// As after the password prompt: the browser holds the credentials, and the address doesn't.
	b.open(in.URL)
	b.await("#totals", "Entries 1 Hits 1")
}

func TestFailingDumpIsShownUntilOneSucceeds(t *testing.T) {
	folder := t.TempDir() + "/dumps"
	harness.Check(t, os.Mkdir(folder, 0o700))
	in := harness.Start(t, harness.Env{"DUMP_PATH": folder + "/dump.json"})
	b := openStatus(t, in.URL)

	harness.Check(t, os.Rename(folder, folder+".away"))
	in.Post("/dump", "").Want(http.StatusInternalServerError)
	b.await("#dump-failing", "no such file or directory")

	harness.Check(t, os.Rename(folder+".away", folder))
	in.Post("/dump", "").Want(http.StatusOK)
	b.await("#totals", "s ago")
	b.wantHidden("#dump-failing")
}

func TestFleetIsShown(t *testing.T) {
	valkey := harness.StartValkey(t, harness.ValkeyServer)
	in := harness.Start(t, harness.Fleet(valkey.URL()))
	b := openStatus(t, in.URL)
	b.await("#fleet", "In reach")
	b.wantHidden("#fleet-down")

	in.Post("/incr/n", "").Want(http.StatusOK) // which leaves no near copy
	for range 4 {
		in.Get("/keys/n").WantValue("1")
	}
	hits := in.Stats().Fleet
	b.await("#fleet", fmt.Sprintf("Near hits %d Shared hits %d", hits.NearHits, hits.SharedHits))

	valkey.Kill()
	b.await("#fleet", "Out of reach")
	b.await("#fleet-down", "Writes are refused")
}

func TestPageOutlivesARestart(t *testing.T) {
	in := harness.Start(t, nil)
	in.Get("/keys/k").Want(http.StatusNotFound)
	b := openStatus(t, in.URL)

	in.Stop()
	b.await("#state", "Offline")
	b.await("#offline", "No fresh figures")

	in.Env["ADDR"] = in.Started.Addrs[0]
	in.Start()
	b.await("#state", "Live")
	b.await("#ratio", "– No reads yet")
	b.wantHidden("#offline")
}
