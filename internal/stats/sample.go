package stats

import (
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// halfLife is the time after which an event counts half.
	halfLife = time.Minute
	// meanKey is the room that a sample has for each event's key. With longer keys it holds fewer.
	meanKey = 32
)

// An event is a read of a key, or its eviction.
type event struct {
	keyLength uint16
	hit       bool  // the cache answered the read by itself
	found     bool  // the read got a value, if only from a loader
	size      int32 // of that value
}

// A sample holds one in 1<<shift of the recent events, in fixed memory. It starts with
// all of them. When it is full it drops half, and takes half as many from then on, so
// under heavy traffic few events get as far as its lock.
type sample struct {
	shift atomic.Uint32

	mu     sync.Mutex
	events []event // oldest first
	keys   []byte  // theirs, one after another
	aging  bool    // a call of age is due
}

func newSample(events int) *sample {
	return &sample{events: make([]event, 0, events), keys: make([]byte, 0, events*meanKey)}
}

// offer keeps no reference to key.
func (s *sample) offer(key string, e event) {
	if rand.Uint64()&(1<<s.shift.Load()-1) != 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.aging {
		s.aging = true
		time.AfterFunc(halfLife, s.age)
	}
	e.keyLength = uint16(len(key))
	for len(s.events) == cap(s.events) || len(s.keys)+len(key) > cap(s.keys) {
		s.dropHalf()
		s.shift.Add(1)
	}
	s.events = append(s.events, e)
	s.keys = append(s.keys, key...)
}

// age halves what the events count for, and comes again until there are none.
func (s *sample) age() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if shift := s.shift.Load(); shift > 0 {
		s.shift.Store(shift - 1)
	} else {
		s.dropHalf()
	}
	s.aging = len(s.events) > 0
	if s.aging {
		time.AfterFunc(halfLife, s.age)
	}
}

// dropHalf chooses at random: every other event would be all of some key's, if traffic has a rhythm.
func (s *sample) dropHalf() {
	events, keys := s.events, s.keys
	s.events, s.keys = events[:0], keys[:0]
	for _, e := range events {
		if rand.N(2) == 0 {
			s.events = append(s.events, e)
			s.keys = append(s.keys, keys[:e.keyLength]...)
		}
		keys = keys[e.keyLength:]
	}
}

// visit calls f for each event, the oldest first, with the number of events that it
// stands for. F may keep the key, which is part of a copy.
func (s *sample) visit(f func(key string, e event, weight int64)) {
	s.mu.Lock()
	events, keys, weight := slices.Clone(s.events), string(s.keys), int64(1)<<s.shift.Load()
	s.mu.Unlock()
	for _, e := range events {
		f(keys[:e.keyLength], e, weight)
		keys = keys[e.keyLength:]
	}
}
