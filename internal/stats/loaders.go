package stats

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nexcached/nexcached/internal/origin"
	"github.com/nexcached/nexcached/internal/readthrough"
)

// latencyBounds are the upper ends of the histogram's buckets, in seconds. A last bucket has none.
var latencyBounds = [...]float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10}

// Loader holds one loader's figures.
type Loader struct {
	Name   string `json:"name"`
	Prefix string `json:"prefix"`

	// Hits and Misses are the reads of its keys.
	Hits   uint64 `json:"hits"`
	Misses uint64 `json:"misses"`
	// SparedCalls are the reads that caused no call: fresh hits, and misses that shared another's.
	SparedCalls uint64 `json:"spared_calls"`
	// SparedSeconds is what the hits would have waited, by the mean time of the calls that were stored.
	SparedSeconds float64 `json:"spared_seconds"`

	Loads       uint64            `json:"loads"`
	LoadSeconds float64           `json:"load_seconds"`
	Latency     []Bucket          `json:"latency"`
	Failures    uint64            `json:"failures"`
	Outcomes    map[string]uint64 `json:"outcomes"`
	LastError   string            `json:"last_error,omitzero"`
	LastErrorAt time.Time         `json:"last_error_at,omitzero"`

	settings        *origin.Loader
	staleHits       uint64
	calls, variants history
}

// Bucket counts the calls that took up to so long, and longer than those of the bucket before.
type Bucket struct {
	UpToSeconds float64 `json:"up_to_seconds,omitzero"`
	Calls       uint64  `json:"calls"`
}

// readCounts count the reads of one loader's keys, or of those that have none.
type readCounts struct{ hits, staleHits, misses, collapsed atomic.Uint64 }

func (c *readCounts) count(res *readthrough.Result) {
	if res.Cached {
		c.hits.Add(1)
	} else {
		c.misses.Add(1)
	}
	switch {
	case res.Cached && res.Stale:
		c.staleHits.Add(1)
	case !res.Cached && res.Collapsed:
		c.collapsed.Add(1)
	}
}

func (c *readCounts) reads() uint64 { return c.hits.Load() + c.misses.Load() }

// A loaderMeter counts one loader's reads and calls.
type loaderMeter struct {
	readCounts

	mu              sync.Mutex
	figures         Loader // those that come from its calls
	latency         [len(latencyBounds) + 1]uint64
	storedCalls     uint64
	storedSeconds   float64
	creditedHits    uint64 // those that figures.SparedSeconds covers
	calls, variants ring
}

// count counts a call. Reads is the number of reads of any key so far.
func (m *loaderMeter) count(outcome string, took time.Duration, failure error, reads uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	l, now := &m.figures, time.Now()
	m.calls.add(call{outcome: outcome, failed: failure != nil, at: now, reads: reads})
	l.Loads++
	l.LoadSeconds += took.Seconds()
	bucket, _ := slices.BinarySearch(latencyBounds[:], took.Seconds())
	m.latency[bucket]++
	if l.Outcomes == nil {
		l.Outcomes = map[string]uint64{}
	}
	l.Outcomes[outcome]++
	if outcome == "stored" || outcome == "revalidated" {
		m.storedCalls++
		m.storedSeconds += took.Seconds()
	}
	if failure != nil {
		l.Failures++
		l.LastError = strings.ToValidUTF8(failure.Error(), "\uFFFD")
		l.LastErrorAt = now.UTC().Truncate(time.Millisecond)
	}
}

// countVariant notes the load of a variant, and the headers that it is blamed on.
func (m *loaderMeter) countVariant(blamed []string, reads uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.variants.add(call{blamed: blamed, at: time.Now(), reads: reads})
}

// describe returns the figures. Reads is the number of reads of any key so far.
func (m *loaderMeter) describe(settings *origin.Loader, reads uint64) Loader {
	m.mu.Lock()
	defer m.mu.Unlock()
	staleHits := m.staleHits.Load() // before the hits, which include them
	hits := m.hits.Load()
	m.creditWaiting(hits)

	l := m.figures
	l.Name, l.Prefix, l.settings = settings.Name, settings.Prefix, settings
	l.Hits, l.Misses, l.SparedCalls = hits, m.misses.Load(), hits-staleHits+m.collapsed.Load()
	l.staleHits = staleHits
	l.Outcomes = maps.Clone(l.Outcomes)
	l.calls, l.variants = m.calls.history(reads), m.variants.history(reads)
	l.Latency = make([]Bucket, len(m.latency))
	for i, calls := range m.latency {
		l.Latency[i].Calls = calls
	}
	for i, bound := range latencyBounds {
		l.Latency[i].UpToSeconds = bound
	}
	return l
}

// creditWaiting adds what the latest hits were spared. All hits times the mean would
// fall when the mean does, and a counter must not.
func (m *loaderMeter) creditWaiting(hits uint64) {
	if m.storedCalls > 0 {
		m.figures.SparedSeconds += float64(hits-m.creditedHits) * m.storedSeconds / float64(m.storedCalls)
		m.creditedHits = hits
	}
}

// setting returns the name of one of the loader's settings, such as FORCE_TTL.
func (l *Loader) setting(suffix string) string {
	if suffix == "MAX_VALUE" || suffix == "NEGATIVE_TTL" && !l.settings.Named {
		return "NEXCACHED_" + suffix
	}
	return l.settings.SettingPrefix() + suffix
}
