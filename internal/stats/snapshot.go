package stats

import (
	"time"

	"github.com/nexcached/nexcached/internal/fleet"
	"github.com/nexcached/nexcached/internal/persist"
)

// Snapshot is the body of /stats.
type Snapshot struct {
	Version       string    `json:"version"`
	StartedAt     time.Time `json:"started_at"`
	UptimeSeconds float64   `json:"uptime_seconds"`
	Diagnosis     []Finding `json:"diagnosis"`

	Entries           int  `json:"entries"`
	Compression       bool `json:"compression"`
	CompressedEntries int  `json:"compressed_entries"`
	Capacity          int  `json:"capacity,omitzero"`
	Bytes             int  `json:"bytes"`
	ValueBytes        int  `json:"value_bytes"`
	MaxBytes          int  `json:"max_bytes"`
	MaxMemory         int  `json:"max_memory"`
	LentBytes         int  `json:"lent_bytes"`
	PinnedBytes       int  `json:"pinned_bytes"`
	TransitBytes      int  `json:"transit_bytes"`

	Hits        uint64  `json:"hits"`
	StaleHits   uint64  `json:"stale_hits"`
	Misses      uint64  `json:"misses"`
	HitRatio    float64 `json:"hit_ratio"`
	Evictions   uint64  `json:"evictions"`
	Expirations uint64  `json:"expirations"`
	Loads       uint64  `json:"loads"`
	LoadErrors  uint64  `json:"load_errors"`
	LoadSeconds float64 `json:"load_seconds"`
	Leases      int     `json:"leases"`
	Requests    uint64  `json:"requests"`
	Connections int     `json:"connections"`
	Refusals    uint64  `json:"refusals"`

	Sizing        []Size `json:"sizing"`
	SizingLimit   string `json:"sizing_limit"`
	SizingSamples int    `json:"sizing_samples"`
	SizingAdvice  string `json:"sizing_advice"`

	Loaders []Loader     `json:"loaders"`
	Dump    *Dump        `json:"dump,omitzero"`
	Fleet   *fleet.Stats `json:"fleet,omitzero"`

	memoryRefusals uint64
	errorReplies   map[int]uint64 // by status
	sizes          []Size         // Sizing, and the larger ones that are used only for advice
	latestHitRatio float64        // of this instance's own memory
	maxValue       int
	recent         counters
	recentSince    time.Time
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
	// Two snapshots at once could otherwise give the window their counters out of order.
	m.window.mu.Lock()
	defer m.window.mu.Unlock()

	store, conns := m.sources.Cache.Stats(), m.sources.Server.Stats()
	s := &Snapshot{
		Version:       m.sources.Version,
		StartedAt:     m.started.UTC().Truncate(time.Millisecond),
		UptimeSeconds: time.Since(m.started).Seconds(),

		Entries:           store.Entries,
		Compression:       m.sources.Cache.Compresses(),
		CompressedEntries: store.Compressed,
		Capacity:          store.Capacity,
		Bytes:             store.Bytes,
		ValueBytes:        store.ValueBytes,
		MaxBytes:          store.MaxBytes,
		MaxMemory:         m.sources.MaxMemory,
		LentBytes:         store.LentBytes,
		PinnedBytes:       store.PinnedBytes,
		TransitBytes:      m.sources.Transit(),

		Hits:        m.noLoader.hits.Load(),
		StaleHits:   m.noLoader.staleHits.Load(),
		Misses:      m.noLoader.misses.Load(),
		Evictions:   store.Evictions,
		Expirations: store.Expirations,
		Leases:      store.Leases,
		Requests:    conns.Requests,
		Connections: conns.Connections,

		memoryRefusals: m.MemoryRefusals.Load(),
		maxValue:       m.sources.MaxValue,
		errorReplies:   m.countErrorReplies(),
	}
	s.Refusals = s.memoryRefusals + conns.Refusals
	reads := m.reads()
	for i := range m.loaders {
		s.addLoader(m.loaders[i].describe(&m.sources.Loaders[i], reads))
	}
	s.HitRatio = share(s.Hits, s.Hits+s.Misses)
	if m.sources.Dump != nil {
		s.Dump = describeDump(m.sources.Dump.Status())
	}
	if m.sources.Fleet != nil {
		s.Fleet = new(m.sources.Fleet.Stats())
	}
	s.recent = m.window.growth(counters{
		hits:               s.Hits,
		misses:             s.Misses,
		expiredReads:       store.Sizing.ExpiredReads,
		evictions:          s.Evictions,
		memoryRefusals:     s.memoryRefusals,
		connectionRefusals: conns.Refusals,
		oversized:          m.Oversized.Load(),
	})
	s.recentSince = m.window.olderAt
	longestValue := min(store.LongestValue, m.sources.MaxValue) // a dump may have brought a longer one
	s.setSizing(store.Sizing, store.MaxEntries, func(maxMemory int) int { return m.sources.Room(maxMemory, longestValue) })
	s.diagnose()
	return s
}

func (s *Snapshot) addLoader(l Loader) {
	s.Loaders = append(s.Loaders, l)
	s.Hits += l.Hits
	s.StaleHits += l.staleHits
	s.Misses += l.Misses
	s.Loads += l.Loads
	s.LoadErrors += l.Failures
	s.LoadSeconds += l.LoadSeconds
}

func (m *Meter) countErrorReplies() map[int]uint64 {
	// These are there from the start, so that rate() sees their first occurrence.
	counts := map[int]uint64{500: 0, 502: 0, 503: 0, 504: 0}
	for i := range m.errorReplies {
		if n := m.errorReplies[i].Load(); n > 0 {
			counts[firstErrorStatus+i] = n
		}
	}
	return counts
}

func describeDump(status persist.Status) *Dump {
	dump := &Dump{Entries: status.Entries, DurationSeconds: status.Took.Seconds(), Failures: status.Failures}
	if !status.At.IsZero() {
		dump.AgeSeconds = time.Since(status.At).Seconds()
	}
	if status.Err != nil {
		dump.Error = status.Err.Error()
	}
	return dump
}

// share returns part/whole, or zero if whole is. An estimated part may exceed the whole.
func share[T int | int64 | uint64](part, whole T) float64 {
	if whole == 0 {
		return 0
	}
	return min(float64(part)/float64(whole), 1)
}
