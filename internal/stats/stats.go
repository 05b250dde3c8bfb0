// Package stats gathers an instance's figures, and draws a diagnosis from them. One
// Snapshot feeds both /stats and /metrics, so the two can't disagree. Neither holds
// a key: only Prefixes and Keys do.
package stats

import (
	"hash/maphash"
	"iter"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/fleet"
	"github.com/nexcached/nexcached/internal/origin"
	"github.com/nexcached/nexcached/internal/persist"
	"github.com/nexcached/nexcached/internal/readthrough"
	"github.com/nexcached/nexcached/internal/server"
)

// Sources are the parts that keep figures of their own.
type Sources struct {
	Version             string
	MaxMemory, MaxValue int
	// Room returns the room for entries that the other settings would leave at a
	// MAX_MEMORY, or zero if the process would not start or would refuse the longest value.
	Room    func(maxMemory, longestValue int) int
	Cache   *cache.Cache
	Transit func() int // the bytes that bodies hold
	Server  *server.Server
	Dump    *persist.File // nil if there is none
	Fleet   *fleet.Store  // nil outside fleet mode
	Usage   *Usage
	Loaders []origin.Loader // the longest prefix first
}

// Error replies are counted for statuses in this range.
const firstErrorStatus, lastErrorStatus = 400, 599

// Meter counts what no single part sees. It is safe for concurrent use.
type Meter struct {
	// MemoryRefusals counts the requests that got 503 for want of memory.
	MemoryRefusals atomic.Uint64
	// Oversized counts those that got 413.
	Oversized atomic.Uint64

	sources      Sources
	started      time.Time
	loaders      []loaderMeter
	noLoader     readCounts // of the keys that have none
	errorReplies [lastErrorStatus - firstErrorStatus + 1]atomic.Uint64
	headers      headerMeter
	window       window
	prefixes     memo[Prefixes]
	keys         memo[Keys]
}

// New returns a Meter at zero.
func New(sources Sources) *Meter {
	now := time.Now()
	return &Meter{
		sources: sources,
		started: now,
		loaders: make([]loaderMeter, len(sources.Loaders)),
		headers: headerMeter{seed: maphash.MakeSeed()},
		window:  window{olderAt: now, newerAt: now},
	}
}

// Read counts one read of a key or a variant. It keeps no reference to its arguments,
// and allocates nothing once the key's prefix has been seen.
func (m *Meter) Read(name string, res *readthrough.Result) {
	e := event{hit: res.Cached}
	if res.Item != nil && res.Item.IsValue() {
		e.found, e.size = true, int32(res.Item.Size)
	}
	m.sources.Usage.read(name, e)
	m.countsOf(name).count(res)
}

func (m *Meter) countsOf(name string) *readCounts {
	for i := range m.loaders {
		if strings.HasPrefix(name, m.sources.Loaders[i].Prefix) {
			return &m.loaders[i].readCounts
		}
	}
	return &m.noLoader
}

// reads returns the number of reads of any key so far.
func (m *Meter) reads() uint64 {
	reads := m.noLoader.reads()
	for i := range m.loaders {
		reads += m.loaders[i].reads()
	}
	return reads
}

// Load counts one call to Sources.Loaders[loader]. Failure is nil unless the call
// counts as failed; its text is shown, so it must hold no key and no secret.
func (m *Meter) Load(loader int, outcome string, took time.Duration, failure error) {
	m.loaders[loader].count(outcome, took, failure, m.reads())
}

// Variant notes that Sources.Loaders[loader] is called for a variant of key, with these
// headers in its identity. Of the key and their values it keeps only seeded hashes. It
// ranges over identity more than once.
func (m *Meter) Variant(loader int, key string, identity iter.Seq2[string, string]) {
	m.loaders[loader].countVariant(m.headers.blame(key, identity), m.reads())
}

// Error counts a reply with the status, if that is a 4xx or 5xx.
func (m *Meter) Error(status int) {
	if firstErrorStatus <= status && status <= lastErrorStatus {
		m.errorReplies[status-firstErrorStatus].Add(1)
	}
}
