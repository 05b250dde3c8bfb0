package soak

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
)

type vitals struct{ goroutines, files, pinned, transit float64 }

func (s *soak) scrape() (v vitals) {
	metrics := s.in.Get("/metrics").Want(http.StatusOK).Body
	for name, value := range map[string]*float64{
		"go_goroutines": &v.goroutines, "process_open_fds": &v.files,
		"nexcached_pinned_bytes": &v.pinned, "nexcached_transit_bytes": &v.transit,
	} {
		_, rest, _ := strings.Cut(metrics, "\n"+name+" ")
		if _, err := fmt.Sscan(rest, value); err != nil {
			s.t.Fatalf("%s in /metrics: %v", name, err)
		}
	}
	return v
}

// awaitRest waits until the instance holds hardly more than when it was fresh.
func (s *soak) awaitRest(fresh vitals) {
	const slack = 5 // the marks file, the server's spare workers, and the goroutines of the scrape itself
	var v vitals
	defer func() {
		if s.t.Failed() {
			s.t.Logf("fresh: %+v; now: %+v", fresh, v)
		}
	}()
	harness.Eventually(s.t, "goroutines, files and borrowed memory to be given back", func() bool {
		v = s.scrape()
		return v.pinned == 0 && v.transit == 0 && v.goroutines <= fresh.goroutines+slack && v.files <= fresh.files+float64(loads*len(teams)+slack)
	})
}

// wantHealthy checks the figures that a restart resets.
func (s *soak) wantHealthy() {
	stats, peak := s.in.Stats(), peakMemory(s.t, s.in.PID())
	s.t.Logf("round %d: %d requests (%d refused), %d loads (%d failed), %d evictions; %d entries, with %d bytes of values in %d; a peak of %.1f MiB",
		s.round.Load(), stats.Requests, stats.Refusals, stats.Loads, stats.LoadErrors, stats.Evictions, stats.Entries, stats.ValueBytes, stats.Bytes, float64(peak)/(1<<20))
	if stats.Dump.Failures > 0 || strings.Contains(s.in.Log(), "panic") {
		s.t.Errorf("%d dumps failed, or a handler panicked", stats.Dump.Failures)
	}
	if peak > maxMemory {
		s.t.Errorf("the peak of %d bytes is over the bound", peak)
	}
}

func peakMemory(t *testing.T, pid int) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	harness.Check(t, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib int
	_, err = fmt.Sscan(rest, &kib)
	harness.Check(t, err)
	return kib << 10
}

// restart stops the instance cleanly, and expects back every entry that has not expired meanwhile, and no other.
func (s *soak) restart() {
	before, evictedBefore := s.list()
	s.in.Restart()
	after, evictedAfter := s.list()

	var lost []row
	for listed, expires := range before {
		_, kept := after[listed]
		if !kept && (expires == nil || time.Until(*expires) > time.Second) {
			lost = append(lost, listed)
		}
		delete(after, listed)
	}
	evicted := evictedBefore + evictedAfter
	s.t.Logf("a clean stop: %d entries listed, %d lost, %d evicted by the listings", len(before), len(lost), evicted)
	if len(lost) > evicted || len(after) > 0 {
		s.t.Errorf("a clean stop lost %d entries, such as %v, and added %d", len(lost), lost[:min(len(lost), 5)], len(after))
	}
	s.checkAll(false)
}

// list returns each entry's expiry, and how many entries gave way to the listing itself.
func (s *soak) list() (rows map[row]*time.Time, evicted int) {
	rows, evictions := map[row]*time.Time{}, s.in.Stats().Evictions
	for cursor := ""; ; {
		page := harness.Decode[listing](s.in.Get("/keys?variants=true" + cursor).Want(http.StatusOK))
		for _, listed := range page.Keys {
			rows[listed.row] = listed.ExpiresAt
		}
		if page.Cursor == "" {
			return rows, s.in.Stats().Evictions - evictions
		}
		cursor = "&cursor=" + page.Cursor
	}
}

func (s *soak) crash() {
	s.in.Kill()
	s.in.Start()
	s.checkAll(true)
}

// checkAll checks every value that came back from a restart. The next round's reads check the variants.
func (s *soak) checkAll(killed bool) {
	for _, c := range s.clients {
		c.http, c.began = harness.NewClient(s.t, s.in.Started.Addrs[0], nil), now()
		for key := range c.own {
			c.checkOwnKey(key, killed)
		}
	}
	s.clients[0].checkEntries(s.in.Get("/dump").Want(http.StatusOK))
}
