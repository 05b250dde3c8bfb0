package persist

import (
	"sync/atomic"

	"github.com/nexcached/nexcached/internal/compress"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/entryjson"
)

const (
	pipelineDepth = 3
	chunkRecords  = 320
	recordMemory  = 464 // at least the size of a record
)

// A chunk is a run of a dump's entries, with the buffer that their text lies in.
type chunk struct {
	buffer       []byte
	records      []record
	dictionaries *entryjson.Dictionaries
}

// A record is one of a dump's entries on its way through a pipeline.
type record struct {
	// From the scanner.
	fields     entryjson.Fields
	index      int
	end        int64 // in the stream
	passedOver bool  // its value was too long to hold

	// From decoding.
	entry entry.Entry
	form  compress.Form // has a Size if the value is compressed
	err   error         // errSkipped, or an *entryjson.InputError
}

// A pipeline lets scanning, decoding and storing run at the same time, each on a chunk
// of its own. Chunks keep their order.
type pipeline struct {
	empty, scanned chan *chunk
	failure        atomic.Pointer[error] // of store, which is then called no more
}

func startPipeline(decode func(*chunk), store func(*chunk) error) *pipeline {
	p := &pipeline{empty: make(chan *chunk, pipelineDepth), scanned: make(chan *chunk, pipelineDepth)}
	for range pipelineDepth {
		p.empty <- new(chunk)
	}
	decoded := make(chan *chunk, pipelineDepth)
	go func() {
		defer close(decoded)
		for c := range p.scanned {
			decode(c)
			decoded <- c
		}
	}()
	go func() {
		for c := range decoded {
			if p.err() == nil {
				p.fail(store(c))
			}
			p.empty <- c
		}
	}()
	return p
}

func (p *pipeline) fail(err error) {
	if err != nil {
		p.failure.Store(&err)
	}
}

func (p *pipeline) err() error {
	if failure := p.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// take returns an empty chunk, which must be given to send.
func (p *pipeline) take() *chunk {
	c := <-p.empty
	if c.buffer == nil {
		c.buffer, c.records = make([]byte, windowSize), make([]record, 0, chunkRecords)
	}
	c.records = c.records[:0]
	return c
}

func (p *pipeline) send(c *chunk) { p.scanned <- c }

// drain returns once every chunk has been sent and stored.
func (p *pipeline) drain() {
	var chunks [pipelineDepth]*chunk
	for i := range chunks {
		chunks[i] = <-p.empty
	}
	for _, c := range chunks {
		p.empty <- c
	}
}

// stop drains the pipeline, and returns the failure of store.
func (p *pipeline) stop() error {
	p.drain()
	close(p.scanned)
	return p.err()
}
