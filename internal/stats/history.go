package stats

import "time"

const (
	// recentCalls is how many of a loader's calls the diagnosis looks at.
	recentCalls = 64
	// Calls of some kind are over once later calls have been of others for this long.
	quietTime = 10 * time.Second
)

type call struct {
	outcome string
	failed  bool
	blamed  []string // the request headers that made it necessary
	at      time.Time
	reads   uint64 // of any key, from the start until this call
}

// A ring holds the latest calls.
type ring struct {
	calls [recentCalls]call // call number n is at n%recentCalls
	added int
}

func (r *ring) add(c call) {
	r.calls[r.added%recentCalls] = c
	r.added++
}

// A history is a copy of a ring.
type history struct {
	calls []call // oldest first
	reads uint64 // of any key, since the first of them
}

// history takes the number of reads of any key so far.
func (r *ring) history(reads uint64) (h history) {
	for n := max(r.added-recentCalls, 0); n < r.added; n++ {
		h.calls = append(h.calls, r.calls[n%recentCalls])
	}
	if len(h.calls) > 0 {
		h.reads = reads - min(reads, h.calls[0].reads)
	}
	return h
}

// ongoing counts the calls that match, or returns zero if such calls are over.
func (h history) ongoing(matches func(call) bool) int {
	count, over := 0, true
	for i, c := range h.calls {
		if !matches(c) {
			continue
		}
		count++
		over = i < len(h.calls)-1 && time.Since(c.at) >= quietTime
	}
	if over {
		return 0
	}
	return count
}

// shareOfReads returns the share of the reads that led to a call that matches, or zero
// if fewer than enough did. Time alone doesn't lower it: only later reads do.
func (h history) shareOfReads(enough int, matches func(call) bool) float64 {
	calls := h.ongoing(matches)
	if calls < enough {
		return 0
	}
	return share(uint64(calls), max(h.reads, uint64(len(h.calls))))
}
