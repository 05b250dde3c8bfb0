// Package compressor makes room in a full cache by compressing its values, on one
// goroutine. It decides which values are worth it, learns dictionaries from them, and
// expands for a while the long ones that are read often.
//
// It promises that a compressed value is at least an eighth shorter than the plain one.
package compressor

import (
	"errors"
	"sync"

	"github.com/nexcached/nexcached/internal/compress"
	"github.com/nexcached/nexcached/internal/memory"
)

const (
	// After so many values in a row that did not shrink, only one short value in tryEvery is tried.
	failuresBeforeSkipping = 64
	tryEvery               = 16
	// overhead is what a compressed entry takes more beside its value: a header, and rounding.
	overhead = 16
)

// Store is the cache as the compressor sees it. Its backlog is the plain entries that
// the compressor has yet to see, and an entry's cost is the room that it takes.
type Store interface {
	// NeedsRoom reports whether the store is nearly full and has a backlog.
	NeedsRoom() bool
	// VisitBacklog takes a few entries off the backlog, and visits those that pick chooses.
	VisitBacklog(pick func(cost int) bool, visit func(Value))
	// Visit visits the entry whose key has this hash, unless there is none or it is in the backlog.
	Visit(hash uint64, visit func(Value))
	// Sample copies up to size bytes from the short values that are next in the backlog.
	Sample(size int) *compress.Samples

	// Dictionaries are those that the store holds. Each goes with its last entry.
	Dictionaries() []*compress.Dictionary
	AddDictionary(d *compress.Dictionary) bool

	// Memory is where a training reserves what it holds.
	Memory() *memory.Class
	// Yield lets requests run, in the middle of a long computation.
	Yield()
}

// A Value is an entry's value during a visit, and a new form of it that is built meanwhile.
// A new form that the visit does not commit is dropped, as is one whose entry has been replaced.
type Value interface {
	Size() int // when plain
	IsCompressed() bool
	// Parts yields the plain bytes.
	Parts(yield func([]byte) bool)
	// Append adds to the new form. It fails if there is no room.
	Append(part []byte) error
	CommitCompressed(d *compress.Dictionary)
	CommitPlain()
}

// Compressor is the goroutine, and what it remembers. Its methods may be called under the store's lock.
type Compressor struct {
	store   Store
	trainer trainer
	hot     hotValues

	failures int // values in a row that did not shrink
	skipped  int
	block    [compress.BlockSize]byte
	output   []byte

	wake, stop chan struct{}
	done       sync.WaitGroup
}

// Start starts compressing for a store that has room bytes for entries.
func Start(store Store, room int) *Compressor {
	c := &Compressor{
		store:   store,
		trainer: trainer{store: store, room: room},
		hot:     hotValues{mostGrowth: room / 8, reads: map[uint64]int{}},
		wake:    make(chan struct{}, 1), stop: make(chan struct{}),
	}
	c.done.Go(c.run)
	return c
}

// Wake tells the compressor that the store needs room.
func (c *Compressor) Wake() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// Stop returns once the goroutine has ended. The store must need no room any more, and
// its lock must not be held.
func (c *Compressor) Stop() {
	close(c.stop)
	c.done.Wait()
}

func (c *Compressor) run() {
	for {
		for c.store.NeedsRoom() {
			c.trainer.trainIfDue()
			c.store.VisitBacklog(c.pick, c.compress)
		}
		if c.visitHot() {
			continue
		}
		select {
		case <-c.wake:
		case <-c.hot.nextCooling():
		case <-c.stop:
			return
		}
	}
}

// pick passes over most short values while none shrink.
func (c *Compressor) pick(cost int) bool {
	c.trainer.seen += cost
	if c.failures < failuresBeforeSkipping || cost >= compress.BlockSize {
		return true
	}
	c.skipped++
	return c.skipped%tryEvery == 0
}

// compress compresses a plain value, unless that gains too little. No value is compressed
// twice, since another dictionary could make it longer.
func (c *Compressor) compress(v Value) {
	if v.IsCompressed() {
		return
	}
	var dictionary *compress.Dictionary
	if v.Size() <= compress.BlockSize { // a longer value gains little by one, and the codec is faster with none
		dictionary = c.trainer.dictionary
	}
	size, err := c.encode(v, dictionary)
	if err != nil {
		c.failures++
		c.trainer.observe(v.Size(), v.Size())
		return
	}
	c.failures = 0
	c.trainer.observe(v.Size(), size)
	v.CommitCompressed(dictionary)
}

var errNoGain = errors.New("the value does not shrink by an eighth")

// encode builds a value's compressed form, and gives up at the first block after which it has gained too little.
func (c *Compressor) encode(v Value, d *compress.Dictionary) (size int, err error) {
	plain := 0
	compress.Split(v.Parts, v.Size(), &c.block, func(block []byte) bool {
		c.output = compress.AppendBlock(c.output[:0], block, d)
		plain += len(block)
		size += len(c.output)
		if size+overhead > plain-plain/8 {
			err = errNoGain
		} else {
			err = v.Append(c.output)
		}
		return err == nil
	})
	return size, err
}
