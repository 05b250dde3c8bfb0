package e2e

import (
	"path/filepath"
	"sync"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

// putFlags writes entries under flags/ that take about a MiB, and returns their keys.
func putFlags(in *harness.Instance) []string {
	keys := numbered("flags/%d", 100)
	for _, key := range keys {
		in.Put("/keys/"+key+"?ttl=1h", incompressible(10_000)).Want(201)
	}
	return keys
}

func TestReservedEntriesOutlastOthersWritesAndTraffic(t *testing.T) {
	t.Parallel()
	in := harness.Start(t, env{"MAX_MEMORY": "32MiB", "RESERVE": "flags/=2MiB idle/=1MiB"})
	flags := putFlags(in)
	putAll(in, "unreserved")
	value := incompressible(2 << 20)
	var uploads sync.WaitGroup
	for _, key := range numbered("big/%d", 8) {
		uploads.Go(func() {
			for range 3 {
				if reply := in.Put("/keys/"+key, value); reply.Status != 503 {
					want(t, "status class of an upload", reply.Status/100, 2)
				}
			}
		})
	}
	uploads.Wait()
	for _, key := range numbered("big/%d", 8) {
		want(t, "status class of the largest value", in.Put("/keys/"+key, value).Status/100, 2)
	}
	in.Get("/keys/unreserved").Want(404)
	wantKeys(t, in, "prefix=flags/", flags...)
}

func TestReservedEntriesOutlastCapacity(t *testing.T) {
	t.Parallel()
	in := harness.Start(t, env{"CAPACITY": "102", "RESERVE": "flags/=2MiB"})
	flags := putFlags(in)
	putAll(in, numbered("%d", 200)...)
	wantKeys(t, in, "", append(flags, "198", "199")...)
}

func TestReservedEntriesAreRestoredIntoASmallerCache(t *testing.T) {
	t.Parallel()
	dump := filepath.Join(t.TempDir(), "dump.json")
	for _, smaller := range []env{{"MAX_MEMORY": "32MiB"}, {"CAPACITY": "110"}} {
		in := harness.Start(t, env{"MAX_MEMORY": "96MiB", "DUMP_PATH": dump})
		in.Delete("/keys?all=true").Want(200)
		flags, others := putFlags(in), numbered("other/%d", 80)
		for _, key := range others {
			in.Put("/keys/"+key, incompressible(256<<10)).Want(201)
		}
		in.Stop()

		smaller["DUMP_PATH"], smaller["RESERVE"] = dump, "flags/=2MiB"
		in = harness.Start(t, smaller)
		wantKeys(t, in, "prefix=flags/", flags...)
		kept := in.Stats().Entries - len(flags)
		if kept <= 0 || kept == len(others) {
			t.Fatalf("with %v, %d others came back", smaller, kept)
		}
		wantKeys(t, in, "prefix=other/", others[len(others)-kept:]...)
		in.Stop()
	}
}

func TestANearCopyKeepsReservedEntries(t *testing.T) {
	t.Parallel()
	settings := harness.Fleet(harness.StartValkey(t, harness.ValkeyServer).URL())
	settings["CAPACITY"], settings["RESERVE"] = "10", "flags/=1MiB"
	in := harness.Start(t, settings)
	for _, key := range append([]string{"flags/1", "unreserved"}, numbered("%d", 30)...) {
		putAll(in, key)
		in.Get("/keys/" + key).Want(200)
	}
	evictions := in.Stats().Evictions
	in.Get("/keys/flags/1").Want(200)
	want(t, "evictions for a copy that was still there", in.Stats().Evictions, evictions)
	in.Get("/keys/unreserved").Want(200)
	want(t, "evictions for a copy that had to be fetched", in.Stats().Evictions, evictions+1)
}
