package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
)

func TestListingDescribesAndFilters(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in := b.Start(t, nil)
		in.Put("/keys/user/1?ttl=1h", "12345", "Cache-Tag: red,blue").Want(201)
		in.Put("/keys/user/2?ttl=never", "").Want(201)
		in.Put("/keys/users", "v", "Cache-Tag: red").Want(201)

		wantKeys(t, in, "prefix=user/", "user/1", "user/2")
		wantKeys(t, in, "tag=red", "user/1", "users")
		wantKeys(t, in, "prefix=user%2F&tag=red", "user/1")
		wantKeys(t, in, "prefix=user*")
		wantKeys(t, in, "tag=re")

		tagged := harness.Decode[listing](in.Get("/keys?tag=blue")).Keys[0]
		want(t, "size", tagged.Size, 5)
		want(t, "tags", tagged.Tags, []string{"red", "blue"})
		want(t, "time left", time.Until(*tagged.ExpiresAt).Round(5*time.Minute), time.Hour)
		want(t, "expiry of an entry that has none", harness.Decode[listing](in.Get("/keys?prefix=user/2")).Keys[0].ExpiresAt, nil)

		for _, query := range []string{"limit=0", "limit=-1", "limit=many", "cursor=%21%21", "stale=1", "variants=", "key=", "key=a%00", "key=a&prefix=a"} {
			name, _, _ := strings.Cut(query, "=")
			in.Get("/keys?"+query).WantProblem(400, name)
		}
	})
}

func TestWalkFindsEveryKeyThatStays(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in := b.Start(t, nil)
		for _, prefix := range []string{"stays/", "goes/"} {
			in.Post("/batch/put", entriesBody(numbered(`{"key":"`+prefix+`%d","value":"v"}`, 600)...)).Want(200)
		}
		if first := harness.Decode[listing](in.Get("/keys")); len(first.Keys) > 1000 || first.Cursor == "" {
			t.Errorf("the default page has %d keys and the cursor %q, want at most 1000 and more to come", len(first.Keys), first.Cursor)
		}

		// Between pages the keys are promoted, rewritten in another size, removed and outnumbered by new ones.
		stays := numbered("stays/%d", 600)
		changes := []func(){
			func() { in.Post("/batch/get", keysBody(stays...)).Want(200) },
			func() { in.Delete("/keys?prefix=goes/").Want(200) },
			func() {
				in.Post("/batch/put", entriesBody(numbered(`{"key":"stays/%d","value":"`+strings.Repeat("v", 300)+`"}`, 600)...)).Want(200)
			},
			func() {
				in.Post("/batch/put", entriesBody(numbered(`{"key":"new/%d","value":"v"}`, 1000)...)).Want(200)
			},
			func() {
				in.Post("/batch/put", entriesBody(numbered(`{"key":"newer/%d","value":"v"}`, 1000)...)).Want(200)
			},
		}
		seen := map[string]bool{}
		for target := "/keys?limit=100"; ; {
			page := harness.Decode[listing](in.Get(target).Want(200))
			if len(page.Keys) > 100 {
				t.Fatalf("a page has %d keys, over its limit of 100", len(page.Keys))
			}
			for _, listed := range page.Keys {
				seen[listed.Key] = true
			}
			if page.Cursor == "" {
				break
			}
			target = "/keys?limit=100&cursor=" + page.Cursor
			if len(changes) > 0 {
				changes[0]()
				changes = changes[1:]
			}
		}
		want(t, "keys that the walk missed", slices.DeleteFunc(stays, func(key string) bool { return seen[key] }), []string{})
	})
}

func TestPurge(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in := b.Start(t, nil)
		for key, tags := range map[string]string{"a/1": "x", "a/2": "", "ab": "x,y", "b": "y", "c": "xy", "d": "z"} {
			in.Put("/keys/"+key, "v", "Cache-Tag: "+tags).Want(201)
		}
		for _, query := range []string{
			"", "prefix=", "tag=", "tag=,", "all=", "all=false", "prefix=&tag=x", "prefix=a&tag=", "tag=x&all=true", "prefix=a&all=true", "prefix=&all=true",
		} {
			in.Delete("/keys?" + query).WantProblem(400)
		}
		for _, c := range []struct {
			query   string
			deleted int
			left    []string
		}{
			{"prefix=*", 0, []string{"a/1", "a/2", "ab", "b", "c", "d"}},
			{"prefix=a/", 2, []string{"ab", "b", "c", "d"}},
			{"tag=x,y", 2, []string{"c", "d"}},
			{"all=true", 2, nil},
		} {
			wantCounts(t, in.Delete("/keys?"+c.query), counts{"deleted": c.deleted})
			wantKeys(t, in, "", c.left...)
		}
		in.Get("/keys/d").Want(404)
	})
}
