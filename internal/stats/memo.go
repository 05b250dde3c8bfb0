package stats

import (
	"sync"
	"time"
)

// memoLife bounds how long a report outlives the ageing of the samples behind it.
const memoLife = 10 * time.Second

// A basis is all that a report depends on, but for time.
type basis struct {
	parent         string
	reads, changes uint64
	bytes          int // which compression changes
}

// A memo holds the last report of some kind, for as long as it is true. Reports are made
// one at a time, which bounds the memory that they take.
type memo[T any] struct {
	mu     sync.Mutex
	report *T
	basis  basis
	madeAt time.Time
}

// get returns the report, which the caller must not change.
func (m *memo[T]) get(now basis, build func() *T) *T {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.basis != now || time.Since(m.madeAt) >= memoLife {
		m.report, m.basis, m.madeAt = build(), now, time.Now()
	}
	return m.report
}
