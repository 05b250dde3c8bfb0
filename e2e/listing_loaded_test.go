package e2e

import (
	"testing"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
)

type listedEntry struct {
	Key            string
	Stale, Variant bool
	Status         int
	OriginDate     time.Time `json:"origin_date"`
}

func listEntries(in *harness.Instance, query string) []listedEntry {
	return harness.Decode[struct{ Keys []listedEntry }](in.Get("/keys?" + query).Want(200)).Keys
}

func TestAStaleEntryIsListedOnRequestAndCountedByAPurge(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in, _ := startStale(t, b, env{"STALE_IF_ERROR": "1h"}, "", "a/1", "b/1")
		in.Put("/keys/a/2?ttl=1h", "v").Want(201)
		wantKeys(t, in, "prefix=a/", "a/2")
		wantKeys(t, in, "prefix=a/&stale=false", "a/2")
		wantKeys(t, in, "prefix=a/&stale=true", "a/1", "a/2")
		wantKeys(t, in, "key=a/1")
		wantKeys(t, in, "key=a/&stale=true")
		want(t, "a written entry", listEntries(in, "key=a/2&stale=true"), []listedEntry{{Key: "a/2"}})
		loaded := listEntries(in, "key=a/1&stale=true")
		if len(loaded) != 1 || !loaded[0].Stale || time.Since(loaded[0].OriginDate).Abs() > time.Minute {
			t.Errorf("a loaded entry that is stale is listed as %+v", loaded)
		}
		want(t, "hits", in.Stats().Hits+in.Stats().StaleHits, 0)

		wantCounts(t, in.Delete("/keys?prefix=a/1"), counts{"deleted": 1})
		wantKeys(t, in, "stale=true", "a/2", "b/1")
	})
}

func TestARememberedStatusIsListedByItsKeyAlone(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in, _ := startLoading(t, b, env{"NEGATIVE_TTL": "1h"}, harness.Respond(404, ""))
		in.Get("/keys/k").Want(404)
		wantKeys(t, in, "stale=true&variants=true")
		if listed := listEntries(in, "key=k"); len(listed) != 1 || listed[0].Status != 404 {
			t.Errorf("listed as %+v", listed)
		}
	})
}

func TestAPurgeByTagAndPrefixLeavesOtherPrefixesAlone(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in := b.Start(t, nil)
		leases := map[string]string{}
		for _, prefix := range []string{"a/", "b/"} {
			in.Put("/keys/"+prefix+"tagged", "v", "Cache-Tag: x").Want(201)
			in.Put("/keys/"+prefix+"plain", "v").Want(201)
			leases[prefix] = "Lease: " + in.Get("/keys/"+prefix+"leased?lease=1m").Want(404).Header.Get("Lease")
		}
		wantCounts(t, in.Delete("/keys?prefix=a/&tag=x,y"), counts{"deleted": 1})
		in.Put("/keys/a/leased", "v", "Cache-Tag: x", leases["a/"]).Want(412)
		in.Put("/keys/b/leased", "v", "Cache-Tag: x", leases["b/"]).Want(201)
		wantKeys(t, in, "", "a/plain", "b/plain", "b/tagged", "b/leased")
	})
}
