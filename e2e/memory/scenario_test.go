package memory

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
)

func TestIdle(t *testing.T) {
	needProc(t)
	in := harness.Start(t, harness.Env{"MAX_MEMORY": "256MiB"}, harness.Plain)
	in.Get("/healthz").Want(http.StatusOK)
	wantPeakWithin(t, in, 20*mib)
}

// Each scenario starts on a full cache, so that what it takes comes on top.
var scenarios = []scenario{
	{"hits", setup{evicts: nothing}, hits},
	{"hits over TLS", setup{evicts: nothing, tls: true}, hits},
	{"slow misses", setup{loader: true}, slowMisses},
	{"slow misses over TLS", setup{loader: true, tls: true}, slowMisses},
	{"batches", setup{}, batches},
	{"batches in a fleet", setup{fleet: true}, batches},
	{"long reads", setup{}, longReads},
	{"long writes", setup{}, longWrites},
	{"long writes over TLS", setup{tls: true}, longWrites},
	{"long writes in a fleet", setup{fleet: true}, longWrites},
	{"reads of every kind", setup{loader: true}, readsOfEveryKind},
	{"uploads with no body", setup{evicts: nothing}, uploadsWithNoBody},
	{"refused uploads", setup{evicts: nothing}, refusedUploads},
	{"idle after an upload over TLS", setup{tls: true}, idleAfterAnUpload},
	{"half-sent heads", setup{}, halfSentHeads},

	{"a flood of writes", setup{evicts: everyEntry}, func(r *rig) { r.wantAll(r.write("flood/", 3*r.limit, 32*kib)) }},
	{"a million empty values", setup{evicts: everyEntry}, millionEmptyValues},
	{"shifting sizes", setup{evicts: everyEntry}, shiftingSizes},
	{"declared uploads", setup{evicts: everyEntry}, serving(101, (*rig).declaredUploads)},
	{"declared uploads over TLS", setup{evicts: everyEntry, tls: true, small: true}, serving(16, (*rig).declaredUploads)},
	{"chunked uploads", setup{evicts: everyEntry}, serving(101, (*rig).chunkedUploads)},
	{"slow readers", setup{evicts: everyEntry}, serving(25, (*rig).slowReaders)},
	{"2000 connections", setup{}, serving(128, (*rig).manyConnections)},
	{"large loads", setup{evicts: everyEntry, loader: true}, serving(1, (*rig).largeLoads)},
	{"largest batches", setup{evicts: everyEntry}, serving(4, (*rig).largestBatches)},
	{"headers", setup{}, serving(16, (*rig).longHeaders, (*rig).manyHeaders, (*rig).lateHeaders, (*rig).pipelinedHeaders, (*rig).rotatingHeaders)},
	{"many trailers", setup{}, manyTrailers},
	{"slow readers of tags", setup{}, serving(32, (*rig).slowReadersOfTags)},
	{"slow readers of compressed values", setup{evicts: everyEntry}, serving(32, (*rig).slowReadersOfCompressed)},
	{"a sick origin", setup{loader: true, small: true}, serving(0, (*rig).sickOrigin)},
	{"a sick origin on many cores", setup{loader: true, cores: 192}, serving(0, (*rig).sickOrigin)},
	{"a sick origin in a fleet", setup{loader: true, fleet: true}, serving(0, (*rig).sickOrigin)},
	{"a flood of leases", setup{}, serving(0, (*rig).leases)},
	{"walks", setup{}, serving(32, (*rig).walks)},
	{"long values in a fleet", setup{evicts: everyEntry, loader: true, fleet: true}, serving(1, (*rig).sharedHits, (*rig).largestBatches, (*rig).largeLoads)},
	{"everything", setup{evicts: everyEntry, loader: true, swamps: true}, everything},
	{"everything over TLS", setup{evicts: everyEntry, loader: true, tls: true, swamps: true}, everything},
	{"everything in a fleet", setup{evicts: everyEntry, loader: true, fleet: true, swamps: true}, everything},
}

type scenario struct {
	name string
	with setup
	run  func(*rig)
}

func TestTraffic(t *testing.T) {
	needProc(t)
	for _, s := range scenarios {
		for _, limit := range []int{32 * mib, 64 * mib, sidecar} {
			if *large || *all && limit == sidecar || s.with.small && limit == 32*mib {
				t.Run(fmt.Sprintf("%s/%dMiB", s.name, limit/mib), func(t *testing.T) { s.check(t, limit) })
			}
			if *large && !slices.ContainsFunc(scenarios, func(other scenario) bool { return other.with.tls && strings.HasPrefix(other.name, s.name) }) {
				secure := s
				secure.with.tls = true
				t.Run(fmt.Sprintf("%s over TLS/%dMiB", s.name, limit/mib), func(t *testing.T) { secure.check(t, limit) })
			}
		}
	}
}

// check runs a scenario beside a bystander, and checks the peak, the loan and the share evicted.
func (s scenario) check(t *testing.T, limit int) {
	r := newRig(t, limit, s.with)
	r.fill()
	r.standBy()
	r.before = r.Stats()
	done := make(chan bool)
	go func() {
		defer close(done)
		s.run(r)
	}()
	defer func() { <-done }()
	rounds, lent := 0, 0
	for running := true; running; rounds++ {
		select {
		case <-done:
			running = false
		case <-time.After(50 * time.Millisecond):
		}
		if s.with.swamps && running {
			r.Admin().Get("/readyz", "Connection: close").Want(http.StatusOK)
		} else {
			r.standBy()
		}
		lent = max(lent, r.lent())
	}
	r.HTTP.CloseIdleConnections()
	wantPeakWithin(t, r.Instance, limit)

	after := r.Stats()
	borrowed, evicted := float64(lent)/float64(after.MaxBytes), float64(after.Evictions-r.before.Evictions)/float64(r.before.Entries)
	t.Logf("%.1f%% of the room was lent, and %.1f%% of the entries were evicted; a bystander made %d rounds", 100*borrowed, 100*min(evicted, 1), rounds)
	most := 0.5
	if limit >= 96*mib {
		most = 0.25
	}
	if s.with.evicts == nothing && limit == sidecar {
		most = 0
	}
	// The entries that the traffic stores, and the allocator's partly filled pages, evict a little more.
	stored := 0.001 + most/25 + float64(r.stored.Load())/float64(after.MaxBytes)
	if borrowed > most || s.with.evicts != everyEntry && evicted > most+stored {
		t.Errorf("at most %.0f%% may be lent, and %.1f%% evicted", 100*most, 100*(most+stored))
	}
}

// standBy makes one request of each kind, each on a new connection. None may be refused.
func (r *rig) standBy() {
	const once = "Connection: close"
	value := r.largest[:20*kib]
	r.standByBriefly()
	if put := r.Put("/keys/bystander", value, once); put.Status != http.StatusCreated {
		put.Want(http.StatusNoContent)
	}
	if got := r.Get("/keys/bystander", once); got.Status != http.StatusNotFound || r.evicts != everyEntry {
		got.WantValue(value)
	}
	r.Post("/batch/get", `{"keys":["bystander"]}`, once).Want(http.StatusOK)
	r.Get("/keys?limit=10", once).Want(http.StatusOK)
	r.Get("/metrics", once).Want(http.StatusOK)
	if r.loader {
		r.Get("/keys/healthy/k?load=always", once).WantValue(value)
	}
}

func (r *rig) standByBriefly() {
	r.Post("/incr/bystanders", "", "Connection: close").Want(http.StatusOK)
	r.Get("/readyz", "Connection: close").Want(http.StatusOK)
}

func (r *rig) lent() int {
	_, rest, _ := strings.Cut(r.Admin().Get("/metrics", "Connection: close").Want(http.StatusOK).Body, "\nnexcached_lent_bytes ")
	var lent float64
	_, err := fmt.Sscan(rest, &lent)
	harness.Check(r.t, err)
	return int(lent)
}

// serving runs each kind of traffic in turn. A limit that is held by refusing everything is no use.
func serving(least int, traffic ...func(*rig) tally) func(*rig) {
	return func(r *rig) {
		for _, run := range traffic {
			counts := run(r)
			r.t.Logf("replies by status: %v", counts)
			if counts.served() < least {
				r.t.Errorf("%d requests were served, want at least %d", counts.served(), least)
			}
		}
	}
}

func manyTrailers(r *rig) {
	r.expected = []int{http.StatusBadRequest}
	counts := r.holdAll("\r\n", uploadHead+"Transfer-Encoding: chunked\r\n\r\n", "1\r\nv\r\n0\r\n"+headerLines("v"))
	if counts[http.StatusBadRequest] < r.crowd()/4 || counts.served() > 0 {
		r.t.Errorf("replies by status: %v, want 400", counts)
	}
}

func (r *rig) wantAll(counts tally) {
	r.t.Helper()
	if len(counts) != 1 || counts.served() == 0 {
		r.t.Errorf("replies by status: %v, want all served", counts)
	}
}

func millionEmptyValues(r *rig) {
	for first := 0; first < 1_000_000; first += batchLength {
		r.Post("/batch/put", entries("", first, batchLength, "")).Want(http.StatusOK)
	}
	r.Get("/keys/999999").WantValue("")
}

// shiftingSizes keeps every twentieth small entry hot, so that the larger values must fit between them.
func shiftingSizes(r *rig) {
	const step = 20
	stats := r.Stats()
	readHot := func() {
		for first := r.filled - stats.Entries + batchLength; first < r.filled; first += step * batchLength {
			var reply strings.Builder
			hot := keys("small/", first, step, min(batchLength, (r.filled-first+step-1)/step))
			r.call(http.MethodPost, "/batch/get", strings.NewReader(hot), &reply)
			if _, rest, _ := strings.Cut(reply.String(), `"missing":`); !strings.HasPrefix(rest, `[],"failed":[]`) {
				r.t.Fatalf("hot entries are missing: %.200s", rest)
			}
		}
	}
	for _, size := range []int{100, 16 * kib, mib} {
		for round := range 6 {
			readHot()
			r.wantAll(r.write(fmt.Sprintf("%d/%d/", size, round), stats.MaxBytes/3, size))
		}
	}
	readHot()
}

func TestDumpAndRestore(t *testing.T) {
	needProc(t)
	for _, limit := range []int{32 * mib, 64 * mib, sidecar} {
		if *large || *all && limit != 64*mib {
			r := newRig(t, limit, setup{})
			r.fill()
			dumpAndRestore(r)
			wantPeakWithin(t, r.Instance, limit)
		}
	}
}

func dumpAndRestore(r *rig) {
	r.Put("/keys/largest", r.largest).Want(http.StatusCreated)
	// It comes to be among the oldest, so that the restore reads it when it has no room to spare.
	stats := r.Stats()
	r.wantAll(r.write("random/", stats.MaxBytes-5*len(r.largest)/2, 4*kib))
	r.Post("/dump", "").Want(http.StatusOK)
	before := r.Stats().Entries
	wantPeakWithin(r.t, r.Instance, r.limit)
	r.Kill() // a restore after a crash reads the marks too
	r.Start()
	if after := r.Stats().Entries; after != before {
		r.t.Errorf("%d of %d entries came back", after, before)
	}
	r.Get("/keys/largest").WantValue(r.largest)
	r.Post("/dump", "").Want(http.StatusOK)
}

func everything(r *rig) {
	traffic := []func(*rig) tally{
		(*rig).walks, (*rig).imports, (*rig).declaredUploads, (*rig).chunkedUploads, (*rig).slowReaders,
		(*rig).largeLoads, (*rig).largestBatches, (*rig).longHeaders, (*rig).manyHeaders, (*rig).manyConnections,
	}
	var served atomic.Int64
	atOnce(len(traffic), func(i int) int {
		counts := traffic[i](r)
		r.t.Logf("replies by status: %v", counts)
		served.Add(int64(counts.served()))
		return noReply
	})
	if served.Load() < int64(r.connections) {
		r.t.Errorf("only %d requests were served", served.Load())
	}
	r.HTTP.CloseIdleConnections()
	r.awaitRest()
	r.Put("/keys/after", r.largest).Want(http.StatusCreated)
}

func (r *rig) awaitRest() {
	harness.Eventually(r.t, "all borrowed memory to come back", func() bool {
		stats := r.Stats()
		return stats.TransitBytes == 0 && stats.PinnedBytes == 0 && stats.LentBytes == 0
	})
}
