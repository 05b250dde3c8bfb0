package access

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

func TestListingCoversOnlyThePrefix(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b harness.Backend) {
		in, _ := startShared(t, b, nil)
		var own []string
		for i := range 7 {
			own = append(own, fmt.Sprint("shop/", i))
			put(in, own[i], fmt.Sprint("blog/", i), fmt.Sprint("shops/", i))
		}
		for _, query := range []string{"", "prefix=", "prefix=sh", "prefix=shop/", "tag=t"} {
			wantKeys(t, in.Get("/keys?"+query, as("reader")), own...)
		}
		wantKeys(t, in.Get("/keys?prefix=shop/3", as("reader")), "shop/3")
		wantKeys(t, in.Get("/keys?key=shop/3", as("reader")), "shop/3")
		in.Get("/keys?key=blog/3", as("reader")).WantProblem(403)

		// pages follows a token's cursors, from any.
		pages := func(name, cursor string) (keys, cursors []string) {
			for {
				page, next := list(in.Get("/keys?limit=2&cursor="+url.QueryEscape(cursor), as(name)))
				if keys, cursor = append(keys, page...), next; cursor == "" {
					return keys, cursors
				}
				cursors = append(cursors, cursor)
			}
		}
		keys, cursors := pages("reader", "")
		if slices.Sort(keys); !slices.Equal(keys, own) {
			t.Errorf("the pages hold %q", keys)
		}
		for _, cursor := range cursors { // a fleet's cursor holds a key
			if raw, _ := base64.RawURLEncoding.DecodeString(cursor); foreignKey.Match(raw) {
				t.Errorf("a cursor names a foreign key: %q", raw)
			}
		}
		_, others := pages("ops", "")
		for _, cursor := range others {
			if keys, _ := pages("reader", cursor); slices.ContainsFunc(keys, foreignKey.MatchString) {
				t.Errorf("another token's cursor lists %q", keys)
			}
		}
	})
}

var foreignKey = regexp.MustCompile(`blog/|shops/`)

func TestPurgeCoversOnlyThePrefix(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b harness.Backend) {
		in, _ := startShared(t, b, nil)
		for _, query := range []string{"all=true", "tag=t", "prefix=sh", "prefix=shop/", "tag=t&prefix=s"} {
			put(in, "shop/a", "shop/b", "shops/a", "blog/a")
			harness.WantText(t, in.Delete("/keys?"+query, as("shop")).Want(200).Body, `"deleted":2`)
			wantKeys(t, in.Get("/keys", as("ops")), "blog/a", "shops/a")
			in.Get("/keys/shop/a?load=never", as("ops")).Want(404)
			in.Get("/keys/blog/a?load=never", as("ops")).WantValue("blog/a")
		}
		for _, query := range []string{"", "prefix=", "all=false"} { // a token's prefix makes no purge of these
			in.Delete("/keys?"+query, as("shop")).WantProblem(400)
		}
	})
}

func TestAnotherTeamEndsNoLease(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b harness.Backend) {
		in, _ := startShared(t, b, nil)
		lease := "Lease: " + in.Get("/keys/blog/page?lease=1m", as("blog")).Want(404).Header.Get("Lease")

		in.Delete("/keys/blog/page", as("shop"), lease).WantProblem(403)
		in.Put("/keys/shop/page", "v", as("shop"), lease).Want(412)
		in.Delete("/keys/shop/page", as("shop"), lease).Want(204)
		in.Delete("/keys?tag=t", as("shop")).Want(200)
		in.Delete("/keys?all=true", as("shop")).Want(200)

		in.Put("/keys/blog/page", "v", as("blog"), lease, "Cache-Tag: t").Want(201)
	})
}

func TestReaderCausesAnOrdinaryLoad(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b harness.Backend) {
		in, loader := startShared(t, b, nil)
		basic := "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte("ada:reader-secret"))
		in.Get("/keys/shop/a", basic).WantValue("loaded")
		in.Get("/through/shop/b?touch=1ms&load=always", basic).WantValue("loaded") // the origin's parameters
		for _, target := range []string{"/keys/shop/a", "/through/shop/a"} {
			in.Get(target, basic, "Cache-Control: no-cache", "Pragma: no-cache").WantValue("loaded")
		}
		loader.WantCalls(2)
	})
}

func TestPurgeByTagSparesAnotherTeamAcrossAFleet(t *testing.T) {
	t.Parallel()
	settings := harness.Fleet(harness.StartValkey(t, harness.ValkeyServer).URL())
	settings["TOKENS_FILE"] = writeFile(t, teams)
	a, b := harness.Start(t, settings), harness.Start(t, settings)
	put(a, "shop/a", "blog/a")
	b.Get("/keys/shop/a", as("shop")).WantValue("shop/a")
	b.Get("/keys/blog/a", as("blog")).WantValue("blog/a")

	a.Delete("/keys?tag=t", as("shop")).Want(200)
	harness.Eventually(t, "the purge to reach b", func() bool { return b.Get("/keys/shop/a", as("shop")).Status == 404 })
	b.Get("/keys/blog/a", as("shop")).WantProblem(403)
	b.Get("/keys/blog/a", as("blog")).WantValue("blog/a")
}
