package browser

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/nexcached/nexcached/e2e/harness"
)

// serve returns the URL of a server on loopback that has one document.
func serve(t *testing.T, contentType, document string) string {
	t.Helper()
	server := httptest.NewServer(harness.Respond(http.StatusOK, document, "Content-Type: "+contentType))
	t.Cleanup(server.Close)
	return server.URL
}

func asOtherSite(url string) string { return strings.Replace(url, "127.0.0.1", otherSite, 1) }

func TestForeignNameForLoopbackIsRefused(t *testing.T) {
	b := newTab(t)
	for allowed, want := range map[string]int{"": http.StatusForbidden, otherSite: http.StatusOK} {
		in := harness.Start(t, harness.Env{"ALLOWED_HOSTS": allowed})
		in.Put("/keys/k", "v", "Content-Type: text/plain").Want(http.StatusCreated)
		if got := b.open(asOtherSite(in.URL) + "/keys/k"); got != want {
			t.Errorf("status %d with ALLOWED_HOSTS=%s, want %d", got, allowed, want)
		}
	}
}

func TestAnotherOriginCannotWrite(t *testing.T) {
	for name, token := range map[string]string{"no token": "", "a token that the browser holds": "a-token-for-tests"} {
		t.Run(name, func(t *testing.T) {
			in := harness.Start(t, harness.Env{"TOKEN": token})
			b := openStatus(t, "http://anyone:"+token+"@"+in.Started.Addrs[0]+"/")
			write := fmt.Sprintf(`fetch("%s/incr/n", {method: "POST", mode: "no-cors", credentials: "include"}).then(() => true, () => true)`, in.URL)
			run(b, chromedp.Evaluate[bool](write, chromedp.EvalAwaitPromise))
			in.Get("/keys/n").WantValue("1") // from its own origin, the same write lands

			page := serve(t, "text/html", `<form method="post" action="`+in.URL+`/incr/n"><button>Go</button></form>`)
			for _, origin := range []string{page, asOtherSite(page)} {
				b.open(origin)
				run(b, chromedp.Evaluate[bool](write, chromedp.EvalAwaitPromise))
				reply, err := chromedp.RunResponse(b.ctx, chromedp.Click(chromedp.CSS("button")))
				harness.Check(t, err)
				if reply.Status != http.StatusForbidden {
					t.Errorf("a form on %s got %d, want 403", origin, reply.Status)
				}
			}
			in.Get("/keys/n").WantValue("1")
		})
	}
}

func TestStoredPageRunsNoScript(t *testing.T) {
	const script = `<script>document.documentElement.setAttribute("ran", "")</script>`
	const ran = `document.documentElement.hasAttribute("ran")`
	in, b := harness.Start(t, nil), newTab(t)
	for contentType, document := range map[string]string{
		"text/html":                   "<html>" + script,
		"application/json, text/html": "<html>" + script, // a browser takes the last
		"image/svg+xml":               `<svg xmlns="http://www.w3.org/2000/svg">` + script + `</svg>`,
		"application/xhtml+xml":       `<html xmlns="http://www.w3.org/1999/xhtml">` + script + `</html>`,
	} {
		b.open(serve(t, contentType, document))
		if !b.holds(ran) {
			t.Fatalf("%s runs no script from a plain server either", contentType)
		}
		in.Put("/keys/page", document, "Content-Type: "+contentType)
		if status := b.open(in.URL + "/keys/page"); status != http.StatusOK || b.holds(ran) {
			t.Errorf("stored as %s: status %d, script ran: %t", contentType, status, b.holds(ran))
		}
		in.Delete("/keys/page")
	}
}

func TestStoredValueIsNoOtherOriginsScript(t *testing.T) {
	const script = "window.ran = true"
	in, b := harness.Start(t, nil), newTab(t)
	runs := func(src string) bool {
		b.open(serve(t, "text/html", `<script src="`+src+`"></script>`))
		return b.holds("window.ran")
	}
	for i, contentType := range []string{"text/javascript", "text/plain", "application/json", "application/octet-stream"} {
		if !runs(serve(t, contentType, script)) {
			t.Fatalf("%s doesn't run from a plain server either", contentType)
		}
		path := fmt.Sprintf("/keys/%d", i)
		in.Put(path, script, "Content-Type: "+contentType).Want(http.StatusCreated)
		if runs(in.URL + path) {
			t.Errorf("a value stored as %s ran as a script", contentType)
		}
		if hits := in.Stats().Hits; hits != i+1 {
			t.Errorf("%d hits, want %d: the browser didn't ask for the value", hits, i+1)
		}
	}
}
