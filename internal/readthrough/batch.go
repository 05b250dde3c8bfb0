package readthrough

import (
	"context"
	"errors"
	"sync"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/memory"
	"github.com/nexcached/nexcached/internal/origin"
)

const (
	// mostAhead bounds the reads of one batch that have begun before their turn.
	mostAhead = 64
	// aheadCost is what such a read holds: its goroutine's stack, and a short value.
	aheadCost = 10<<10 + memory.Small
)

// A Sink takes the results of GetMany.
type Sink interface {
	// Take is given each key's answer, borrowed for the call. False ends the read.
	Take(key string, res *Result, err error) bool
	// Idle says that the next answer may have to wait for an origin.
	Idle()
	// BeginWait is called once, from any goroutine, before the first such wait. An error
	// becomes the answer of each key that would have had to wait.
	BeginWait() error
}

// GetMany reads keys as req says, and gives their answers to sink in order. Each is a single
// read. Those that must wait, for an origin or for a fleet's Valkey, run ahead of their turn.
func (r *Reader) GetMany(ctx context.Context, keys []string, req Request, sink Sink) {
	b := &batchRead{Reader: r, ctx: ctx, localCtx: ctx, keys: keys, req: req, sink: sink}
	b.req.batch = b
	defer b.stop()
	local := b.req
	local.local = true
	for i, key := range keys {
		local.Name = key
		err := errWouldWait
		if !b.isAhead(i) {
			b.res, err = b.read(b.localCtx, &local)
		}
		if err != nil && b.mustWait(err) {
			b.res, err = b.await(i)
		}
		wanted := sink.Take(key, &b.res, err)
		b.res.Release()
		if !wanted {
			return
		}
	}
}

type batchRead struct {
	*Reader
	ctx, localCtx context.Context
	keys          []string
	req           Request
	sink          Sink
	res           Result

	ahead  []*aheadRead // in the order of their keys
	next   int          // the first key that may yet be read ahead
	cancel func()       // ends them; nil until there is one

	waits   sync.Once
	waitErr error
}

type aheadRead struct {
	index int
	done  chan struct{}
	res   Result
	err   error
	// release frees the memory of an answer that is held until its turn. It is nil if none is.
	release func()
}

// beginWait may be called on nil, for a single read.
func (b *batchRead) beginWait() error {
	if b == nil {
		return nil
	}
	b.waits.Do(func() { b.waitErr = b.sink.BeginWait() })
	return b.waitErr
}

func (b *batchRead) request(i int) Request {
	req := b.req
	req.Name = b.keys[i]
	return req
}

// await answers a key that could not be answered at once.
func (b *batchRead) await(i int) (Result, error) {
	req := b.request(i)
	b.readAhead(i)
	if b.isAhead(i) {
		return b.takeAhead(req)
	}
	b.idle(&req)
	return b.Get(b.ctx, req)
}

func (b *batchRead) isAhead(i int) bool { return len(b.ahead) > 0 && b.ahead[0].index == i }

// mustWait takes the error of a local read. Those wait for memory only once, since a thousand keys
// could otherwise take half an hour.
func (b *batchRead) mustWait(err error) bool {
	if errors.Is(err, memory.ErrBusy) {
		b.localCtx = memory.NoWait
	}
	return errors.Is(err, errWouldWait) || errors.Is(err, errAgain)
}

func (b *batchRead) idle(req *Request) {
	if b.loaderFor(req) != nil {
		b.sink.Idle()
	}
}

// readAhead starts the reads that would wait, from a key on, as far as there is room for them.
// It starts many at once, since a fleet makes one call of the reads that come together.
func (b *batchRead) readAhead(from int) {
	if len(b.ahead) > mostAhead/2 {
		return
	}
	for b.next = max(b.next, from); b.next < len(b.keys) && len(b.ahead) < mostAhead; b.next++ {
		if b.wouldWait(b.next) && !b.startAhead(b.next) {
			return
		}
	}
}

func (b *batchRead) wouldWait(i int) bool {
	look := b.request(i)
	look.local, look.again = true, true
	if look.Lease > 0 { // a look takes none
		look.Lease, look.Mode = 0, Never
	}
	res, err := b.read(b.localCtx, &look)
	res.Release()
	return b.mustWait(err)
}

// startAhead charges the read to its loader, so that a slow origin keeps no other's reads back.
func (b *batchRead) startAhead(i int) bool {
	req := b.request(i)
	class, turns, forLoad := b.opts.Memory, slot(nil), 0
	if l := b.loaderFor(&req); l != nil {
		class, turns, forLoad = l.Memory, l.tryAhead(), loadCost+len(req.Name)+l.Origin.Cost(&origin.Request{Key: req.Name})
		if turns == nil {
			return false
		}
	}
	// Reads ahead must not take so much that none of them can begin its load.
	if !class.TryReserve(aheadCost + forLoad) {
		turns.free()
		return false
	}
	class.Release(forLoad)
	if b.cancel == nil {
		b.ctx, b.cancel = context.WithCancel(b.ctx)
	}
	a, ctx := &aheadRead{index: i, done: make(chan struct{})}, b.ctx
	b.ahead = append(b.ahead, a)
	go func() {
		defer close(a.done)
		defer turns.free()
		a.res, a.err = b.Get(ctx, req)
		if b.holds(a, class) {
			a.release = func() { class.Release(aheadCost) }
			return
		}
		a.res.Release()
		class.Release(aheadCost)
	}()
	return true
}

// holds reports whether a value must be kept until its turn, since the store does not have it.
// A long one is loaded again instead, if the keys before it might need its memory.
func (b *batchRead) holds(a *aheadRead, class *memory.Class) bool {
	if a.err != nil || a.res.Cached || a.res.Stored {
		return false
	}
	return a.res.Item.Size <= memory.Small || class.Held()+b.opts.MaxValue <= class.Size()
}

func (b *batchRead) takeAhead(req Request) (Result, error) {
	a := b.ahead[0]
	b.ahead = b.ahead[1:]
	select {
	case <-a.done:
	default:
		b.idle(&req)
		<-a.done
	}
	if a.release != nil {
		a.release()
	}
	if a.err != nil || a.res.Item != nil {
		return a.res, a.err
	}
	if a.res.Cached || a.res.Stored {
		it, err := b.store.Get(b.localCtx, req.Name, cache.Read{Again: true})
		if err == nil {
			a.res.Item = it
			return a.res, statusError(&it.Attributes)
		}
		if a.res.Lease != "" || errors.Is(err, memory.ErrBusy) {
			return Result{Lease: a.res.Lease, Detail: missDetail(err)}, err
		}
	}
	b.idle(&req)
	req.again = true
	return b.Get(b.ctx, req)
}

// stop ends the reads whose turn will not come.
func (b *batchRead) stop() {
	if b.cancel != nil {
		b.cancel()
	}
	for _, a := range b.ahead {
		<-a.done
		a.res.Release()
		if a.release != nil {
			a.release()
		}
	}
}
