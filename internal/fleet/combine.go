package fleet

import (
	"context"
	"runtime"
	"sync"

	"github.com/valkey-io/valkey-go"
)

// A combiner makes one call of the requests that want the same script at the same
// moment. Starting a script costs Valkey more than a read or a write in it does.
type combiner struct {
	script script
	header []string // the script's arguments before those of the requests
	// replyBytes is the most that one request adds to the reply.
	replyBytes int

	mu   sync.Mutex
	open *combinedCall // the one that a request may still join
	// most is how many requests a call takes, or zero for any number. It falls to what one
	// reply could answer, and rises by one with each call that reaches it.
	most int
}

type combinedCall struct {
	args            []string
	requests, bytes int

	done  chan struct{}
	reply valkey.ValkeyMessage
	err   error
}

// combine adds a request's arguments to a call. It returns the call's reply, and the
// request's place in it. The request that opens a call makes it, for all that have joined.
func (s *Store) combine(ctx context.Context, p *partition, c *combiner, args ...string) (reply valkey.ValkeyMessage, place int, err error) {
	declareWait(ctx)
	call, place := c.join(args)
	if place > 0 {
		<-call.done
		return call.reply, place, call.err
	}
	runtime.Gosched() // requests that are ready to run may join; none is waited for
	c.close(call)
	call.reply, call.err = s.call(context.Background(), p, c.script, min(call.requests*c.replyBytes, pageMemory), call.args...)
	close(call.done)
	return call.reply, 0, call.err
}

func (c *combiner) join(args []string) (call *combinedCall, place int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open != nil && c.most > 0 && c.open.requests >= c.most {
		c.open = nil
		c.most++
	}
	if c.open == nil || c.open.bytes >= pageBytes {
		c.open = &combinedCall{args: append(make([]string, 0, 64), c.header...), done: make(chan struct{})}
	}
	call = c.open
	call.args = append(call.args, args...)
	call.bytes += entryOverhead + length(args)
	call.requests++
	return call, call.requests - 1
}

// limit takes note that a reply could answer only n requests.
func (c *combiner) limit(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.most = n
}

func (c *combiner) close(call *combinedCall) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open == call {
		c.open = nil
	}
}
