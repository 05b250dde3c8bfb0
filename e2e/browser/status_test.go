package browser

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"syscall"
	"testing"

	"github.com/chromedp/cdproto/fetch"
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

func TestEmptyPageIsCalmAndGivesAFirstStep(t *testing.T) {
	in := harness.Start(t, nil)
	b := newTab(t)
	console := chromedp.Console(b.ctx)
	b.open(in.URL + "/?x=1")

	b.await("#first-step", "curl -X PUT -d hello "+in.URL+"/keys/greeting")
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

func TestTablesShowPrefixesKeysAndLoaders(t *testing.T) {
	good := harness.NewLoader(t, harness.Respond(http.StatusOK, "value"))
	bad := harness.NewLoader(t, harness.Respond(http.StatusInternalServerError, ""))
	in := harness.Start(t, harness.Env{"LOADERS": "shop,search", "LOADER_SHOP_URL": good.URL, "LOADER_SEARCH_URL": bad.URL})
	b := openStatus(t, in.URL)
	b.await("#prefixes", "No keys yet")

	for range 4 {
		in.Get("/keys/shop/1").WantValue("value")
	}
	in.Get("/keys/search/boots").Want(http.StatusBadGateway)
	in.Put("/keys/plain", "").Want(http.StatusCreated)

	b.await("#prefixes", "B 75% 4 1 0")
	b.await("#prefixes", "B – 0 1 0 search/ 0 B 0% 1 0 0")
	b.await("#hot-keys", "shop/1 3 1 5 B search/boots 0 1 –")
	b.await("#loaders", "shop shop/ Hits 3 Misses 1 Hit ratio 75% Calls 1")
	b.await("#loaders", "Calls spared 0 Wait spared – failed 1 Last error")
	b.await("#loaders", "the loader answered 500")
}

func TestHotKeyWhoseLastReadMissedHasNoSize(t *testing.T) {
	in := harness.Start(t, nil)
	in.Put("/keys/k", "12345").Want(http.StatusCreated)
	in.Get("/keys/k").Want(http.StatusOK)
	in.Delete("/keys/k")
	in.Get("/keys/k").Want(http.StatusNotFound)
	openStatus(t, in.URL).await("#hot-keys", "k 1 1 –")
}

func TestWhyNothingIsCompressed(t *testing.T) {
	b := newTab(t)
	for setting, reasons := range map[string][2]string{
		"true":  {"starts when the memory is nearly full", "its values don't compress"},
		"false": {"Compression is off", "Compression is off"},
	} {
		in := harness.Start(t, harness.Env{"MAX_MEMORY": "32MiB", "COMPRESSION": setting, "DUMP_PATH": "off"}, harness.Plain)
		in.Put("/keys/k", "v").Want(http.StatusCreated)
		b.open(in.URL)
		b.await("#compression", reasons[0])
		putNumbered(in, "%d", 200, string(noise(100<<10)))
		b.await("#compression", reasons[1])
	}
}

func TestFullnessIsByTheLimitThatBinds(t *testing.T) {
	in := harness.Start(t, harness.Env{"CAPACITY": "4"})
	for i := range 5 {
		in.Put(fmt.Sprintf("/keys/%d", i), "v").Want(http.StatusCreated)
	}
	openStatus(t, in.URL).await("#memory", "100% of CAPACITY, 4 entries")
}

func TestMarkupStaysText(t *testing.T) {
	const markup = `</pre><img src=x onerror="window.ran=1"><script>window.ran=1</script>&amp;`
	const tag, contentType = `<img/src=tag>`, `text/html; note="<img src=type>"`
	in := harness.Start(t, nil)
	in.Put("/keys/"+url.PathEscape(markup), markup, "Content-Type: "+contentType, "Cache-Tag: "+tag).Want(http.StatusCreated)
	in.Get("/keys/" + url.PathEscape(markup)).Want(http.StatusOK)
	b := openStatus(t, in.URL)

	b.lookUp(markup)
	b.await("#verdict", "Cached: "+markup)
	b.await("#value", markup)
	b.await("#tags", tag)
	b.await("#facts", contentType)
	b.await("#hot-keys", markup)
	b.press("#tags", tag)
	b.await("#keys", markup)
	b.press("#keys", "Remove this tag…")
	b.await("dialog", tag)
	b.await("dialog", markup)
	in.Put("/keys/"+url.PathEscape("<img src=prefix>/k"), "").Want(http.StatusCreated)
	b.await("#prefixes", "<img src=prefix>/")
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
	b.await("#totals", "Entries 1")
}

func TestPageNeedsAnAdminToken(t *testing.T) {
	in := harness.New(t, harness.Env{"TOKEN": "a-token-for-tests"})
	in.Env["TOKENS_FILE"] = in.WriteFile("tokens.json", `[
		{"name":"ops","token":"the-token-of-operators","access":"admin"}, {"name":"shop","token":"the-token-of-the-shop","access":"write"}]`)
	in.Start()
	b := newTab(t)
	if status := b.open("http://anyone:the-token-of-the-shop@" + in.Started.Addrs[0] + "/"); status != http.StatusForbidden {
		t.Errorf("a token that may only write got %d", status)
	}
	openStatus(t, "http://anyone:the-token-of-operators@"+in.Started.Addrs[0]+"/").useEveryRoute(in)
}

func TestChangedTokenIsAskedForOnce(t *testing.T) {
	harness.Slow(t)
	t.Parallel() // it mostly waits
	in := harness.Start(t, harness.Env{"TOKEN": "the-first-token"})
	b := openStatus(t, "http://anyone:the-first-token@"+in.Started.Addrs[0]+"/")
	b.open(in.URL) // as after a prompt: the browser holds the token, and the address doesn't
	b.await("#state", "Live")
	in.Env["ADDR"] = in.Started.Addrs[0]
	in.Env["TOKEN"] = "the-second-token"
	in.Restart()
	b.await("#state", "Signed out")
	b.await("#offline", "no longer accepts the token")
	b.await("#sign-in", "Sign in again")

	// Each request would be a prompt. The page polls every second, if it polls.
	asked := run(b, chromedp.Evaluate[bool](`new Promise(resolve => {
		const original = fetch;
		fetch = (...request) => { resolve(true); return original(...request); };
		setTimeout(resolve, 2500, false);
	})`, chromedp.EvalAwaitPromise))
	if asked {
		t.Error("the page goes on asking")
	}

	b.answerPromptsWith("the-second-token")
	run(b, chromedp.Evaluate[int](`setTimeout(() => document.querySelector("#sign-in").click())`))
	harness.Eventually(t, "the page to come back", func() bool {
		state, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string](`state.textContent`)) // it fails while the page loads
		return state == "Live"
	})
}

// answerPromptsWith types a password into each sign-in prompt that loading a page brings up.
func (b tab) answerPromptsWith(password string) {
	b.t.Helper()
	paused, prompts := chromedp.Events(b.ctx, fetch.RequestPaused), chromedp.Events(b.ctx, fetch.AuthRequired)
	// The calls fail only once the browser has closed.
	go func() {
		for request, err := range paused {
			if err == nil {
				_, _ = chromedp.Call(b.ctx, fetch.ContinueRequest, fetch.ContinueRequestParams{RequestID: request.RequestID})
			}
		}
	}()
	go func() {
		answer := &fetch.AuthChallengeResponse{Response: "ProvideCredentials", Username: "anyone", Password: password}
		for prompt, err := range prompts {
			if err == nil {
				_, _ = chromedp.Call(b.ctx, fetch.ContinueWithAuth, fetch.ContinueWithAuthParams{RequestID: prompt.RequestID, AuthChallengeResponse: answer})
			}
		}
	}()
	_, err := chromedp.Call(b.ctx, fetch.Enable, fetch.EnableParams{HandleAuthRequests: new(true)})
	harness.Check(b.t, err)
}

func TestFailingDumpIsShownUntilOneSucceeds(t *testing.T) {
	harness.Slow(t)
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

func TestServerThatStopsAnsweringIsOffline(t *testing.T) {
	harness.Slow(t)
	t.Parallel() // it mostly waits
	in := harness.Start(t, nil)
	b := openStatus(t, in.URL)
	in.Signal(syscall.SIGSTOP)
	b.await("#offline", "did not answer in time")
	in.Signal(syscall.SIGCONT)
	b.await("#state", "Live")
}

func TestRestartBetweenTwoPollsIsNoticed(t *testing.T) {
	in := harness.Start(t, nil)
	b := openStatus(t, in.URL)
	b.wantHidden("#restarted")
	in.Env["ADDR"] = in.Started.Addrs[0]
	in.Restart()
	b.await("#restarted", "The server has restarted")
}

func TestPageOutlivesARestart(t *testing.T) {
	harness.Slow(t)
	in := harness.Start(t, nil)
	in.Get("/keys/k").Want(http.StatusNotFound)
	b := openStatus(t, in.URL)

	in.Stop()
	b.await("#state", "Offline")
	b.await("#offline", "No fresh figures")
	b.await("#offline", "The figures below are from")
	b.wantHidden("#diagnosis")
	if !b.holds(`getComputedStyle(document.querySelector("main")).opacity < 1`) {
		t.Error("old figures look like current ones")
	}

	in.Env["ADDR"] = in.Started.Addrs[0]
	in.Start()
	b.await("#state", "Live")
	b.await("#ratio", "– No reads yet")
	b.wantHidden("#offline")
}
