package server

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nexcached/nexcached/internal/memory"
)

const (
	// trimInterval is how long a worker may go unused.
	trimInterval = time.Second
	// spareWorkers are kept all the same, so a quiet server allocates nothing.
	spareWorkers = 2

	// stuckAfter is how long busy workers may all stay busy before they count as slow.
	stuckAfter = 250 * time.Millisecond
	// A connection that finds no memory for a worker takes another's if no wait has ended by
	// itself for waitGrace, or once it has queued for longestQueue.
	longestQueue = 5 * time.Second
)

// mostQuick bounds the workers that are not slow. More would only queue for the
// processors or for the cache's lock, with memory that entries were evicted for.
var mostQuick = max(48, 2*runtime.GOMAXPROCS(0))

// A workerPool lends workers. It is no sync.Pool, because a worker that is dropped
// must stop its coroutine and release its memory.
type workerPool struct {
	server      *Server
	slow        atomic.Int32 // workers that have had to wait since they were lent
	queued      atomic.Int32 // connections in await
	changed     chan struct{}
	waitEndedAt atomic.Int64 // the clock, when a slow worker last came back without being displaced

	// The first connection in the queue holds the token of turn, which guards the rest.
	turn     chan struct{}
	movedAt  time.Duration // when one in the queue last got a worker
	reusedAt time.Duration // the same, for one that had been given back

	mu     sync.Mutex
	all    map[*worker]struct{}
	free   []*worker // the most recently used is last
	unused int       // how many have stayed in free since the last trim
	closed bool
}

// get returns a free worker, or nil if there is none or other connections wait for one.
func (p *workerPool) get() *worker {
	if p.queued.Load() > 0 {
		return nil
	}
	return p.takeFree()
}

func (p *workerPool) takeFree() *worker {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.free) - 1
	if last < 0 {
		return nil
	}
	w := p.free[last]
	p.free[last] = nil
	p.free = p.free[:last]
	p.unused = min(p.unused, last)
	return w
}

// await waits its turn for a free worker or a new one. It returns nil if the queue
// has not moved for patience.
func (p *workerPool) await() *worker {
	arrived := clock()
	p.queued.Add(1)
	defer p.queued.Add(-1)
	p.turn <- struct{}{}
	defer func() { <-p.turn }()

	for displacedAt := -idleGrace; ; {
		now := clock()
		if w := p.takeFree(); w != nil {
			p.movedAt, p.reusedAt = now, now
			return w
		}
		if p.quick() >= mostQuick && now-max(arrived, p.reusedAt) > stuckAfter {
			p.markAllSlow()
		}
		if p.quick() < mostQuick {
			if w := p.start(); w != nil {
				p.movedAt = now
				return w
			}
			due := now-time.Duration(p.waitEndedAt.Load()) > waitGrace || now-arrived > longestQueue
			if due && now-displacedAt > idleGrace && (p.server.closeSlowestHead() || p.server.endLongestWait(memory.ErrBusy)) {
				displacedAt = now
			}
		}
		if now-max(arrived, p.movedAt) > patience && now-displacedAt > idleGrace {
			return nil
		}
		select {
		case <-p.changed:
		case <-time.After(retryInterval):
		}
	}
}

func (p *workerPool) quick() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.all) - int(p.slow.Load())
}

// markAllSlow covers waits that nobody has announced.
func (p *workerPool) markAllSlow() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.free) > 0 {
		return
	}
	for w := range p.all {
		w.markSlow()
	}
}

// start returns nil if there is no memory for another worker.
func (p *workerPool) start() *worker {
	if !p.server.opts.Workers.TryReserve(WorkerMemory + p.server.opts.DeeperStack) {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	w := newWorker(p.server)
	p.all[w] = struct{}{}
	return w
}

// markSlow is called when a worker is about to wait for its client, for an origin or
// for memory. Another may then be started in its place.
func (w *worker) markSlow() {
	if w.slow.CompareAndSwap(false, true) {
		w.server.workers.slow.Add(1)
		w.server.workers.signal()
	}
}

func (p *workerPool) signal() {
	if p.queued.Load() == 0 {
		return
	}
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

func (p *workerPool) put(w *worker, displaced bool) {
	p.mu.Lock()
	if w.slow.Load() {
		w.slow.Store(false)
		p.slow.Add(-1)
		if !displaced {
			p.waitEndedAt.Store(int64(clock()))
		}
	}
	p.free = append(p.free, w)
	if p.closed {
		p.stopOldest(len(p.free))
	}
	p.mu.Unlock()
	p.signal()
}

// trim stops the workers that nobody has needed since the last trim.
func (p *workerPool) trim() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopOldest(max(p.unused-spareWorkers, 0))
}

func (p *workerPool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	p.stopOldest(len(p.free))
}

func (p *workerPool) stopOldest(n int) {
	for _, w := range p.free[:n] {
		w.stop()
		delete(p.all, w)
		p.server.opts.Workers.Release(WorkerMemory + p.server.opts.DeeperStack)
	}
	p.free = slices.Delete(p.free, 0, n)
	p.unused = len(p.free)
}
