package through

import (
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

// wantLeadsTo expects a link in the reply to one URL to lead to another.
func wantLeadsTo(t *testing.T, from, link, want string) {
	t.Helper()
	base, err := url.Parse(from)
	harness.Check(t, err)
	if got, err := base.Parse(link); err != nil || got.String() != want {
		t.Errorf("%q leads to %v, want %s", link, got, want)
	}
}

func TestLinksLeadThroughTheCache(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in, origin := start(t, b, nil, nil)
		for i, c := range []struct{ link, through string }{
			{origin.URL + "/base/p?page=2&q=a%26b,c", "p?page=2&q=a%26b,c"},
			{origin.URL + "/base/p#top", "p#top"},
			{"/base/p?page=2", "p?page=2"},
			{"sibling", "dir/sibling"},
			{origin.URL + "/basement/p", ""},
			{origin.URL + "/other", ""},
			{origin.URL + "0/base/p", ""},
			{"http://elsewhere.test/base/p", ""},
		} {
			origin.Serve(harness.Respond(201, c.link, anHour, "Location: "+c.link, "Content-Location: "+c.link,
				`Link: <http://elsewhere.test/>; title="a, b", <`+c.link+`>; rel="next"`))
			target := "/through/api/dir/" + strconv.Itoa(i)
			// A link names the host that each caller used, and not that of the caller who caused the load.
			for _, host := range []string{"localhost:1", "127.0.0.1:2"} {
				reply := wantReply(t, in.Get(target, "Host: "+host), 201, c.link, "")
				next := strings.TrimPrefix(reply.Header.Get("Link"), `<http://elsewhere.test/>; title="a, b", <`)
				want := c.link
				if c.through != "" {
					want = "http://" + host + "/through/api/" + c.through
				}
				for _, link := range []string{reply.Header.Get("Location"), reply.Header.Get("Content-Location"), strings.TrimSuffix(next, `>; rel="next"`)} {
					wantLeadsTo(t, "http://"+host+target, link, want)
				}
			}
		}
	})
}

func TestWhichRedirectsAreFollowed(t *testing.T) {
	t.Parallel()
	elsewhere := harness.NewLoader(t, mine)
	in, _ := start(t, local, nil, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/base/moved":
			harness.Respond(301, "", "Location: /base/me")(w, r)
		case "/base/login":
			harness.Respond(302, "", "Location: /base/me", "Set-Cookie: session=1")(w, r)
		case "/base/away":
			harness.Respond(302, "", "Location: "+elsewhere.URL+"/file")(w, r)
		default:
			mine(w, r)
		}
	})
	for _, cacheStatus := range []string{loaded, hit} {
		wantReply(t, in.Get("/through/api/moved", alice), 200, "alice", cacheStatus)
		in.Get("/through/api/away", alice).Want(302).WantHeader("Location", elsewhere.URL+"/file")
		login := in.Get("/through/api/login").Want(302).WantHeader("Set-Cookie", "session=1")
		wantLeadsTo(t, in.URL+"/through/api/login", login.Header.Get("Location"), in.URL+"/through/api/me")
	}
	elsewhere.WantCalls(0)
}

func TestLinksAfterARedirectAreRelativeToItsTarget(t *testing.T) {
	t.Parallel()
	in, _ := start(t, local, nil, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/base/old/list" {
			harness.Respond(301, "", "Location: /base/users/ada/repos")(w, r)
			return
		}
		harness.Respond(200, "v", anHour, "Link: <?page=2>", "Content-Location: repos.json#all")(w, r)
	})
	for _, cacheStatus := range []string{loaded, hit} {
		wantReply(t, in.Get("/through/api/old/list"), 200, "v", cacheStatus).
			WantHeader("Link", "<"+in.URL+"/through/api/users/ada/repos?page=2>").
			WantHeader("Content-Location", in.URL+"/through/api/users/ada/repos.json#all")
	}
}
