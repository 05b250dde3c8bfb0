package readthrough

import (
	"context"
	"sync"
	"time"

	"github.com/nexcached/nexcached/internal/memory"
)

// A callContext is context.WithDeadline with a timer only once something waits for it. Most calls wait
// for nothing but their socket, and the timer took a twentieth of a miss. It must be stopped.
type callContext struct {
	context.Context
	at time.Time

	once   sync.Once
	timed  context.Context
	cancel context.CancelFunc
}

func newCallContext(at time.Time) *callContext {
	return &callContext{Context: context.Background(), at: at}
}

func (c *callContext) Deadline() (time.Time, bool) { return c.at, true }
func (c *callContext) Done() <-chan struct{}       { return c.withTimer().Done() }
func (c *callContext) Err() error                  { return c.withTimer().Err() }

func (c *callContext) withTimer() context.Context {
	c.once.Do(func() { c.timed, c.cancel = context.WithDeadline(c.Context, c.at) })
	return c.timed
}

func (c *callContext) stop() {
	c.once.Do(func() { c.timed, c.cancel = memory.NoWait, func() {} })
	c.cancel()
}
