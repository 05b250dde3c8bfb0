package memory

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

func TestIdle(t *testing.T) {
	needProc(t)
	in := harness.Start(t, harness.Env{"MAX_MEMORY": "256MiB"}, harness.Plain)
	in.Get("/healthz").Want(http.StatusOK)
	wantPeakWithin(t, in, 20*mib)
}

// Each scenario starts on a full cache, so that what it takes comes on top.
func TestPeak(t *testing.T) {
	needProc(t)
	for _, scenario := range []struct {
		name string
		with setup
		run  func(*rig)
	}{
		{"ten times the limit", setup{}, func(r *rig) { r.wantAll(r.write("ten/", 10*r.limit, 32*kib)) }},
		{"a million empty values", setup{}, millionEmptyValues},
		{"shifting sizes", setup{}, shiftingSizes},
		{"declared uploads", setup{}, serving(101, (*rig).declaredUploads)},
		{"chunked uploads", setup{}, serving(101, (*rig).chunkedUploads)},
		{"slow readers", setup{}, serving(25, (*rig).slowReaders)},
		{"2000 connections", setup{}, serving(128, (*rig).manyConnections)},
		{"large loads", setup{loader: true}, serving(1, (*rig).largeLoads)},
		{"largest batches", setup{}, serving(4, (*rig).largestBatches)},
		{"long headers", setup{}, serving(16, (*rig).longHeaders)},
		{"many headers", setup{}, serving(16, (*rig).manyHeaders)},
		{"late headers", setup{}, serving(16, (*rig).lateHeaders)},
		{"pipelined headers", setup{}, serving(16, (*rig).pipelinedHeaders)},
		{"many trailers", setup{}, serving(0, (*rig).manyTrailers)},
		{"walks", setup{}, serving(32, (*rig).walks)},
		{"dump and restore", setup{}, dumpAndRestore},
		{"TLS", setup{tls: true}, serving(16, (*rig).declaredUploads, (*rig).slowReaders, (*rig).longHeaders)},
		{"everything", setup{loader: true}, everything},
		{"everything over TLS", setup{loader: true, tls: true}, everything},
		{"fleet", setup{loader: true, fleet: true}, serving(1, (*rig).walks, (*rig).sharedHits, (*rig).largestBatches, (*rig).largeLoads)},
		{"everything in a fleet", setup{loader: true, fleet: true}, everything},
	} {
		for _, limit := range limits() {
			t.Run(fmt.Sprintf("%s/%dMiB", scenario.name, limit/mib), func(t *testing.T) {
				r := newRig(t, limit, scenario.with)
				r.fill()
				scenario.run(r)
				r.HTTP.CloseIdleConnections()
				wantPeakWithin(t, r.Instance, limit)
			})
		}
	}
}

// serving runs each kind of traffic in turn. A limit that is held by refusing everything is no use.
func serving(least int, traffic ...func(*rig) tally) func(*rig) {
	return func(r *rig) {
		for _, run := range traffic {
			counts := run(r)
			if r.t.Logf("replies by status: %v", counts); counts.served() < least {
				r.t.Errorf("%d requests were served, want at least %d", counts.served(), least)
			}
		}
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
		for first := r.filled - stats.Entries; first < r.filled; first += step * batchLength {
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

func dumpAndRestore(r *rig) {
	r.Put("/keys/largest", r.largest).Want(http.StatusCreated)
	r.Post("/dump", "").Want(http.StatusOK)
	before := r.Stats().Entries
	wantPeakWithin(r.t, r.Instance, r.limit)
	r.Kill() // a restore after a crash reads the marks too
	r.Start()
	r.Get("/keys/largest").WantValue(r.largest)
	if after := r.Stats().Entries; after < before*95/100 {
		r.t.Errorf("%d of %d entries came back", after, before)
	}
	r.Post("/dump", "").Want(http.StatusOK)
}

func everything(r *rig) {
	traffic := []func(*rig) tally{
		(*rig).walks, (*rig).imports, (*rig).declaredUploads, (*rig).chunkedUploads, (*rig).slowReaders,
		(*rig).largeLoads, (*rig).largestBatches, (*rig).longHeaders, (*rig).manyHeaders, (*rig).manyConnections,
	}
	var all sync.WaitGroup
	for _, run := range traffic {
		all.Go(func() { serving(0, run)(r) })
	}
	all.Wait()
	r.HTTP.CloseIdleConnections()
	harness.Eventually(r.t, "all borrowed memory to come back", func() bool {
		stats := r.Stats()
		return stats.TransitBytes == 0 && stats.PinnedBytes == 0
	})
	r.Put("/keys/after", r.largest).Want(http.StatusCreated)
}
