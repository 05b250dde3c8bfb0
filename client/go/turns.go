package nexcached

import (
	"context"
	"sync/atomic"
	"time"
)

// maxTurn is how long a request that has no reply yet keeps its turn.
const maxTurn = 50 * time.Millisecond

// Requests take turns, so that a burst shares the kept connections rather than open one each. A slow request's turn
// ends early, so that waiters for a lease don't hold up hits, or the PUT that they wait for.
//
// The timer for that wakes another thread, which would add a tenth to the time of a hit. So only half of the
// connections are taken in turns, by the requests that find the other half in use.
type turns struct {
	untimed atomic.Int32
	timed   chan struct{}
}

// take returns the timer that ends the turn early, if it has one.
func (t *turns) take(ctx context.Context) (*time.Timer, error) {
	if t.untimed.Add(1) <= maxIdleConns/2 {
		return nil, nil
	}
	t.untimed.Add(-1)
	select {
	case t.timed <- struct{}{}:
		return time.AfterFunc(maxTurn, func() { <-t.timed }), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (t *turns) end(turn *time.Timer) {
	if turn == nil {
		t.untimed.Add(-1)
		return
	}
	stillHeld := turn.Stop()
	if stillHeld {
		<-t.timed
	}
}
