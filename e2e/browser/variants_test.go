package browser

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

// startShop starts an instance whose origin answers with the caller's credentials.
func startShop(t *testing.T) *harness.Instance {
	t.Helper()
	origin := harness.NewLoader(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "max-age=600")
		_, _ = io.WriteString(w, "for "+r.Header.Get("Authorization")) // the caller may have left
	})
	return harness.Start(t, harness.Env{"LOADERS": "shop", "LOADER_SHOP_URL": origin.URL + "/{+key}", "DUMP_PATH": "off"})
}

func TestVariantsAreCountedButNotShown(t *testing.T) {
	in := startShop(t)
	for _, user := range []string{"secret-a", "secret-b", "secret-a"} {
		in.Get("/through/shop/me", "Authorization: "+user).WantValue("for " + user)
	}
	b := openStatus(t, in.URL)
	b.await("#hot-keys", "shop/me 1 2")
	b.press("#prefixes", "shop/")
	b.await("#keys", "shop/me Variant 12 B")
	b.press("#hot-keys", "shop/me")
	b.await("#verdict", "Cached only as variants: shop/me")
	b.await("#facts", "Source Loaded by shop")
	b.await("#facts", "Variants 2, of 24 B")
	b.press("#look-up", "Remove this key…")
	b.await("dialog", "2 entries will go, with 24 B of values. Variants among them: 2.")

	shown := b.text("body") + in.Get("/stats").Body + in.Get("/stats/keys").Body + in.Get("/stats/prefixes?prefix=shop/").Body
	if leak := regexp.MustCompile(`secret-|\\u0000|[\w-]{43}`).FindString(shown); leak != "" {
		t.Errorf("a variant's value or digest is shown: %q", leak)
	}
	in.Get("/stats/value?key=shop/me").Want(http.StatusNotFound)
	b.confirm("Removed.")
	b.await("#verdict", "Not cached: shop/me")
}

func TestSignatureIsNamedUntilItIsIgnored(t *testing.T) {
	in := startShop(t)
	signedReads := func() {
		for i := range 60 {
			in.Get(fmt.Sprintf("/through/shop/%d", i%3), fmt.Sprintf("X-Signature: secret-%d", i), "Accept: text/plain").Want(http.StatusOK)
		}
	}
	signedReads()
	b := openStatus(t, in.URL)
	b.await(lead, "add X-Signature to NEXCACHED_LOADER_SHOP_IGNORE_HEADERS")
	if strings.Contains(in.Get("/stats").Body+in.Log(), "secret-") {
		t.Error("a header's value is shown")
	}

	in.Env["ADDR"], in.Env["LOADER_SHOP_IGNORE_HEADERS"] = in.Started.Addrs[0], "X-Signature"
	in.Restart()
	signedReads()
	b.await(lead, "All is well: 95% of recent reads hit")
}

func TestManyUsersAreNoReasonToIgnoreAHeader(t *testing.T) {
	in := startShop(t)
	for i := range 60 {
		in.Get("/through/shop/me", fmt.Sprintf("Authorization: user-%d", i), fmt.Sprintf("Cookie: id=%d", i)).Want(http.StatusOK)
	}
	b := openStatus(t, in.URL)
	b.await(lead, "they bring a new Authorization and Cookie")
	if findings := b.text("#findings"); strings.Contains(findings, "IGNORE_HEADERS") {
		t.Errorf("the advice is %q", findings)
	}
}
