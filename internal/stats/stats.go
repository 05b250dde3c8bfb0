// Package stats gathers an instance's figures. One Snapshot feeds both /stats
// and /metrics, so the two can't disagree.
package stats

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/fleet"
	"github.com/nexcached/nexcached/internal/persist"
	"github.com/nexcached/nexcached/internal/server"
	"github.com/nexcached/nexcached/internal/sizing"
	"github.com/nexcached/nexcached/internal/transit"
)

// Sources are the parts that keep figures of their own.
type Sources struct {
	Version   string
	MaxMemory int
	Cache     *cache.Cache
	Budget    *transit.Budget
	Server    *server.Server
	Dump      *persist.File // nil if there is none
	Fleet     *fleet.Store  // nil outside fleet mode
}

// Meter counts what no single part sees.
type Meter struct {
	Hits, StaleHits, Misses atomic.Uint64
	MemoryRefusals          atomic.Uint64

	sources           Sources
	started           time.Time
	loads, loadErrors atomic.Uint64
	loadTime          atomic.Int64
	loadDurations     prometheus.Histogram
}

// New returns a Meter at zero.
func New(sources Sources) *Meter {
	return &Meter{sources: sources, started: time.Now(), loadDurations: prometheus.NewHistogram(prometheus.HistogramOpts{
		Name:    "nexcached_load_duration_seconds",
		Help:    "Time that loads took, their wait for a slot included.",
		Buckets: append([]float64{.001, .0025}, prometheus.DefBuckets...),
	})}
}

// ObserveLoad counts one call to the loader.
func (m *Meter) ObserveLoad(took time.Duration, failed bool) {
	m.loads.Add(1)
	m.loadTime.Add(int64(took))
	m.loadDurations.Observe(took.Seconds())
	if failed {
		m.loadErrors.Add(1)
	}
}

// Snapshot is the body of /stats.
type Snapshot struct {
	Version       string  `json:"version"`
	UptimeSeconds float64 `json:"uptime_seconds"`

	Entries      int `json:"entries"`
	Capacity     int `json:"capacity,omitzero"`
	Bytes        int `json:"bytes"`
	MaxBytes     int `json:"max_bytes"`
	MaxMemory    int `json:"max_memory"`
	PinnedBytes  int `json:"pinned_bytes"`
	TransitBytes int `json:"transit_bytes"`

	Hits        uint64  `json:"hits"`
	StaleHits   uint64  `json:"stale_hits"`
	Misses      uint64  `json:"misses"`
	HitRatio    float64 `json:"hit_ratio"`
	Evictions   uint64  `json:"evictions"`
	Expirations uint64  `json:"expirations"`
	Loads       uint64  `json:"loads"`
	LoadErrors  uint64  `json:"load_errors"`
	LoadSeconds float64 `json:"load_seconds"`
	Requests    uint64  `json:"requests"`
	Connections int     `json:"connections"`
	Refusals    uint64  `json:"refusals"`

	Sizing        []Sizing `json:"sizing"`
	SizingLimit   string   `json:"sizing_limit"`
	SizingSamples int      `json:"sizing_samples"`

	Dump  *Dump        `json:"dump,omitzero"`
	Fleet *fleet.Stats `json:"fleet,omitzero"`

	memoryRefusals uint64
}

// Sizing is the hit ratio that recent traffic would have had with Factor times the room.
type Sizing struct {
	Factor   float64 `json:"factor"`
	HitRatio float64 `json:"hit_ratio"`
}

// Dump describes the dumps of this run.
type Dump struct {
	Entries         int     `json:"entries"`
	AgeSeconds      float64 `json:"age_seconds,omitzero"`
	DurationSeconds float64 `json:"duration_seconds"`
	Failures        int     `json:"failures"`
	Error           string  `json:"error,omitzero"`
}

// Snapshot returns the current figures.
func (m *Meter) Snapshot() *Snapshot {
	store, conns := m.sources.Cache.Stats(), m.sources.Server.Stats()
	s := &Snapshot{
		Version: m.sources.Version, UptimeSeconds: time.Since(m.started).Seconds(),
		Entries: store.Entries, Capacity: store.Capacity, Bytes: store.Bytes, MaxBytes: store.MaxBytes,
		MaxMemory: m.sources.MaxMemory, PinnedBytes: store.PinnedBytes, TransitBytes: m.sources.Budget.Lent(),
		Hits: m.Hits.Load(), StaleHits: m.StaleHits.Load(), Misses: m.Misses.Load(),
		Evictions: store.Evictions, Expirations: store.Expirations,
		Loads: m.loads.Load(), LoadErrors: m.loadErrors.Load(), LoadSeconds: time.Duration(m.loadTime.Load()).Seconds(),
		Requests: conns.Requests, Connections: conns.Connections,
		SizingLimit: "memory", SizingSamples: store.Sizing.Samples,
		memoryRefusals: m.MemoryRefusals.Load(),
	}
	s.Refusals = s.memoryRefusals + conns.Refusals
	s.HitRatio = float64(s.Hits) / float64(max(s.Hits+s.Misses, 1))
	for i, factor := range sizing.Factors {
		s.Sizing = append(s.Sizing, Sizing{factor, store.Sizing.HitRatios[i]})
	}
	if s.Capacity == store.MaxEntries() && float64(s.Entries)/float64(s.Capacity) >= float64(s.Bytes)/float64(s.MaxBytes) {
		s.SizingLimit = "capacity"
	}
	if m.sources.Dump != nil {
		s.Dump = describe(m.sources.Dump.Status())
	}
	if m.sources.Fleet != nil {
		s.Fleet = new(m.sources.Fleet.Stats())
	}
	return s
}

func describe(status persist.Status) *Dump {
	dump := &Dump{Entries: status.Entries, DurationSeconds: status.Took.Seconds(), Failures: status.Failures}
	if !status.At.IsZero() {
		dump.AgeSeconds = time.Since(status.At).Seconds()
	}
	if status.Err != nil {
		dump.Error = status.Err.Error()
	}
	return dump
}
