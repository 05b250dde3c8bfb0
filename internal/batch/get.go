package batch

import (
	"cmp"
	"context"
	"io"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/entryjson"
	"github.com/nexcached/nexcached/internal/memory"
	"github.com/nexcached/nexcached/internal/readthrough"
)

// Reply is where the answer to a Get goes.
type Reply interface {
	io.Writer
	// Remaining is told that only n more bytes will be written.
	Remaining(n int)
	// Count is told of each key's read.
	Count(key string, res *readthrough.Result)
	// Explain returns the status and the words for a read's error.
	Explain(err error) (status int, detail string)
}

// A Format writes a Get's answers. It has a buffer from open until close, which may
// come many times.
type Format interface {
	open(reply Reply)
	close() error

	value(it *cache.Item) error
	noValue(key string, err error) error
	// end is given the leases, or nil if the batch asked for none.
	end(leases *leases)
}

// formatMemory is the most that a Format's buffer takes.
const formatMemory = entryjson.WriterMemory

// Get reads the keys of {"keys":[…]} as req says, and writes the answers in a new format.
func (r *Runner) Get(ctx context.Context, body Body, req readthrough.Request, format Format, reply Reply) error {
	cost := keyCost
	if req.Lease > 0 {
		cost += leaseCost
	}
	in, err := r.read(ctx, body, cost, formatMemory)
	if err != nil {
		return err
	}
	a := &answers{Runner: r, ctx: ctx, in: in, format: format, reply: reply, reserved: true}
	defer a.in.release()
	defer a.close()
	keys, err := body.keys(in.B)
	if err != nil {
		return err
	}
	if req.Lease > 0 {
		a.leases = &leases{Granted: map[string]string{}}
	}
	r.Prefetch(keys)
	r.Reads.GetMany(ctx, keys, req, a)
	if a.open() {
		format.end(a.leases)
	}
	a.close()
	return a.err
}

// answers is the readthrough.Sink of a Get. It holds no buffer while the batch waits.
type answers struct {
	*Runner
	ctx      context.Context
	in       input
	format   Format
	reply    Reply
	leases   *leases
	reserved bool // formatMemory, from Running
	opened   bool
	err      error
}

func (a *answers) Take(key string, res *readthrough.Result, err error) bool {
	a.reply.Count(key, res)
	if a.leases != nil {
		a.leases.add(key, res.Lease, err)
	}
	switch {
	case !a.open():
	case err != nil:
		a.err = a.format.noValue(key, err)
	default:
		a.err = a.format.value(res.Item)
	}
	return a.err == nil
}

func (a *answers) Idle() { a.close() }

func (a *answers) BeginWait() error {
	// The JSON is counted again here, which keeps batches that wait from using up Bodies.
	cost := min(a.in.cost+cap(a.in.B), a.Waiting.Size()/2)
	if !a.Waiting.TryReserve(cost) {
		return memory.ErrBusy
	}
	a.Running.Release(a.in.cost)
	a.in.quota, a.in.cost = a.Waiting, cost
	return nil
}

// open reports whether answers can be written.
func (a *answers) open() bool {
	if a.opened || a.err != nil {
		return a.err == nil
	}
	if !a.reserved {
		a.err = a.Running.Reserve(a.ctx, formatMemory)
		a.reserved = a.err == nil
	}
	if a.reserved {
		a.format.open(a.reply)
		a.opened = true
	}
	return a.opened
}

func (a *answers) close() {
	if a.opened {
		a.err = cmp.Or(a.err, a.format.close())
	}
	if a.reserved {
		a.Running.Release(formatMemory)
	}
	a.opened, a.reserved = false, false
}
