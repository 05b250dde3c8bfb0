package stats

import (
	"sync"
	"time"
)

// windowStep is the least time between a window's checkpoints.
const windowStep = 20 * time.Second

// counters are those whose recent growth the diagnosis rests on.
type counters struct {
	hits, misses, expiredReads, evictions uint64
	memoryRefusals, connectionRefusals    uint64
	oversized                             uint64
}

func (c counters) reads() uint64 { return c.hits + c.misses }

// A window turns counters that run from the start into recent ones. It has no timer:
// while snapshots are taken often, "recent" is the last one to two windowSteps. After
// a pause, it reaches back to the snapshot before the pause.
type window struct {
	mu               sync.Mutex // held by the caller of growth
	older, newer     counters
	olderAt, newerAt time.Time
}

// growth returns what the counters have grown by since the older checkpoint.
func (w *window) growth(now counters) counters {
	if time.Since(w.newerAt) >= windowStep {
		w.older, w.olderAt = w.newer, w.newerAt
		w.newer, w.newerAt = now, time.Now()
	}
	return counters{
		hits:               now.hits - w.older.hits,
		misses:             now.misses - w.older.misses,
		expiredReads:       now.expiredReads - w.older.expiredReads,
		evictions:          now.evictions - w.older.evictions,
		memoryRefusals:     now.memoryRefusals - w.older.memoryRefusals,
		connectionRefusals: now.connectionRefusals - w.older.connectionRefusals,
		oversized:          now.oversized - w.older.oversized,
	}
}
