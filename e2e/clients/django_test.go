package clients

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"strconv"
	"syscall"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

// startSite runs client/python/tests/shop.py under gunicorn, whose workers are forked after it has used the cache.
func startSite(t *testing.T, cacheURL string) (url string) {
	address := "127.0.0.1:" + harness.FreePort(t)
	cmd := Python(t, "-m", "gunicorn", "--preload", "--workers=3", "--timeout=120", "--no-control-socket",
		"--bind", address, "--pythonpath", Path("python/tests"), "shop:application")
	cmd.Env = append(cmd.Environ(), "NEXCACHED_TEST_URL="+cacheURL)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // so that it ends its workers
	cmd.WaitDelay = harness.Patience
	startServer(t, cmd, address)
	return "http://" + address
}

// A user is a browser, which keeps its cookies.
type user struct {
	t *testing.T
	http.Client
}

func newUser(t *testing.T) *user {
	jar, err := cookiejar.New(nil)
	harness.Check(t, err)
	return &user{t, http.Client{Jar: jar, Timeout: harness.Patience}}
}

func (u *user) visit(url string) string {
	u.t.Helper()
	res, err := u.Get(url)
	harness.Check(u.t, err)
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	harness.Check(u.t, err)
	return string(body)
}

func TestNoDjangoUserWhoWasIdleDuringARestartIsLoggedOut(t *testing.T) {
	t.Parallel()
	in := startOnAFixedPort(t, nil)
	site := startSite(t, in.URL)
	users := make([]*user, 61)
	for i := range users {
		users[i] = newUser(t)
		users[i].visit(site + "/log-in/user-" + strconv.Itoa(i))
	}

	in.Stop()
	for range 20 { // enough for the workers to meet the outage
		users[0].visit(site + "/who")
		newUser(t).visit(site + "/add-to-cart")
	}
	in.Start()
	for i := 1; i < len(users); i++ {
		if got := users[i].visit(site + "/who"); got != "user-"+strconv.Itoa(i) {
			t.Errorf("user %d is %.200q", i, got)
		}
	}
}

func TestADjangoCartLosesNothingBetweenTwoSidecars(t *testing.T) {
	t.Parallel()
	_, urls := startFleet(t)
	sites := []string{startSite(t, urls[0]), startSite(t, urls[1])}
	shopper := newUser(t) // a cookie goes to every port of its host
	for items := 1; items <= 40; items++ {
		if got := shopper.visit(sites[items%2] + "/add-to-cart"); got != strconv.Itoa(items) {
			t.Fatalf("the cart has %.200q items, want %d", got, items)
		}
	}
}
