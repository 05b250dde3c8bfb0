package persist

import (
	"fmt"
	"sync"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/transit"
)

const (
	lots    = 4
	lotSize = 96

	// ReaderMemory is what reading a dump holds on the heap.
	ReaderMemory = lots * lotSize * 512
)

// A relay lets a second core store entries while the first parses the next. They
// are handed over in lots, and still point into the parser's window, so the relay
// must be drained before that moves.
type relay struct {
	Codec
	visit func(e *cache.Entry, invalid error) error

	filling     *lot
	full, spare chan *lot
	passed      sync.WaitGroup
	err         error // of the first visit that failed, which is the last
}

type lot struct {
	entries []parsed
	decoded bool
}

// parsed is an entry on its way from the parser.
type parsed struct {
	fields
	index   int
	end     int64 // in the stream
	tooLong bool  // its value was passed over

	entry   cache.Entry
	invalid error
}

func (r *relay) start() (stop func()) {
	r.full, r.spare = make(chan *lot, lots), make(chan *lot, lots)
	for range lots {
		r.spare <- &lot{entries: make([]parsed, 0, lotSize)}
	}
	r.filling = <-r.spare
	go func() {
		for l := range r.full {
			r.decode(l)
			for i := 0; i < len(l.entries) && r.err == nil; i++ {
				r.err = r.visit(&l.entries[i].entry, l.entries[i].invalid)
			}
			l.entries, l.decoded = l.entries[:0], false
			r.spare <- l
			r.passed.Done()
		}
	}()
	return func() { close(r.full) }
}

func (r *relay) add(p *parsed) {
	if r.filling.entries = append(r.filling.entries, *p); len(r.filling.entries) == lotSize {
		r.pass()
	}
}

func (r *relay) pass() {
	if len(r.spare) == 0 { // the other core is behind, so do some of its work
		r.decode(r.filling)
	}
	r.passed.Add(1)
	r.full <- r.filling
	r.filling = <-r.spare
}

// drain returns once every entry that was added has been visited.
func (r *relay) drain() error {
	r.pass()
	r.passed.Wait()
	return r.err
}

func (r *relay) decode(l *lot) {
	if l.decoded {
		return
	}
	l.decoded = true
	calendar := cache.NewCalendar()
	for i := range l.entries {
		p := &l.entries[i]
		p.compact()
		if err := p.decode(&p.entry, calendar, r.TTL); err != nil {
			p.invalid = fmt.Errorf("entries[%d]: %w", p.index, faultAt(p.end, err))
		} else if p.tooLong || len(p.entry.Value) > r.MaxValue {
			p.invalid = transit.ErrTooLarge
		}
	}
}
