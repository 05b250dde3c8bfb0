// Package stats gathers an instance's figures, and draws a diagnosis from them. One
// Snapshot feeds both /stats and /metrics, so the two can't disagree. Neither holds
// a key: only Prefixes and Keys do.
package stats

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/fleet"
	"github.com/nexcached/nexcached/internal/origin"
	"github.com/nexcached/nexcached/internal/persist"
	"github.com/nexcached/nexcached/internal/server"
	"github.com/nexcached/nexcached/internal/usage"
)

// Sources are the parts that keep figures of their own.
type Sources struct {
	Version   string
	MaxMemory int
	// Room returns the room for entries that the other settings would leave at a
	// MAX_MEMORY, or zero if the process would not start.
	Room    func(maxMemory int) int
	Cache   *cache.Cache
	Transit func() int // the bytes that bodies hold
	Server  *server.Server
	Dump    *persist.File // nil if there is none
	Fleet   *fleet.Store  // nil outside fleet mode
	Usage   *usage.Tracker
	Loaders []origin.Loader
}

// Error replies are counted for statuses in this range.
const firstErrorStatus, lastErrorStatus = 400, 599

// Meter counts what no single part sees. It is safe for concurrent use.
type Meter struct {
	// MemoryRefusals counts the requests that got 503 for want of memory.
	MemoryRefusals atomic.Uint64

	sources                 Sources
	started                 time.Time
	hits, staleHits, misses atomic.Uint64
	errorReplies            [lastErrorStatus - firstErrorStatus + 1]atomic.Uint64
	loaders                 []loaderMeter
	loadTime                atomic.Int64
	loadDurations           prometheus.Histogram
	window                  window
}

// New returns a Meter at zero.
func New(sources Sources) *Meter {
	now := time.Now()
	return &Meter{
		sources: sources,
		started: now,
		loaders: make([]loaderMeter, len(sources.Loaders)),
		window:  window{newerAt: now},
		loadDurations: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name:    "nexcached_load_duration_seconds",
			Help:    "Time that loads took, their wait for a slot included.",
			Buckets: append([]float64{.001, .0025}, prometheus.DefBuckets...),
		}),
	}
}

// Read counts one read of a key. It allocates nothing, and keeps no reference to key.
func (m *Meter) Read(key string, size int, hit, stale bool) {
	m.sources.Usage.Read(key, size, hit)
	if !hit {
		m.misses.Add(1)
		return
	}
	m.hits.Add(1)
	if stale {
		m.staleHits.Add(1)
	}
}

// Load counts one call to Sources.Loaders[loader]. Failure is nil unless the call
// counts as failed; its text is shown, so it must hold no key and no secret.
func (m *Meter) Load(loader int, outcome string, took time.Duration, failure error) {
	m.loadTime.Add(int64(took))
	m.loadDurations.Observe(took.Seconds())
	m.loaders[loader].count(outcome, failure, m.hits.Load()+m.misses.Load())
}

// Error counts a reply with the status, if that is a 4xx or 5xx.
func (m *Meter) Error(status int) {
	if firstErrorStatus <= status && status <= lastErrorStatus {
		m.errorReplies[status-firstErrorStatus].Add(1)
	}
}

// Prefixes is the body of /stats/prefixes.
type Prefixes struct {
	Prefixes []usage.Prefix `json:"prefixes"`
}

// Prefixes returns the figures by key prefix.
func (m *Meter) Prefixes() *Prefixes { return &Prefixes{m.sources.Usage.Prefixes()} }

// Keys is the body of /stats/keys.
type Keys struct {
	Keys []usage.Key `json:"keys"`
}

// Keys returns the keys that were read most of late.
func (m *Meter) Keys() *Keys { return &Keys{m.sources.Usage.Keys()} }
