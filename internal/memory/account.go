package memory

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// Options configure an Account. All are in bytes.
type Options struct {
	// Own is what the account has before it must borrow, and MaxLoan the most that it borrows.
	Own, MaxLoan int
	Lender       Lender
	// Margin is the part of MaxLoan that no class gets. It is for what the runtime keeps
	// after reservations have ended.
	Margin int
	// BodyRoom is the part of the total that reservations leave to buffers. Otherwise
	// requests could take it all, and each wait for the memory to read its body.
	BodyRoom int
	// Runtime, unless it is zero, is what the Go runtime may use beyond the reservations.
	// The account then keeps the runtime's memory limit, at no less than Runtime + LeastHeap.
	Runtime, LeastHeap int
}

// An Account shares one total among its classes.
type Account struct {
	opts Options

	mu sync.Mutex
	// What the classes have of the total, where each has its floor at least: in all, and
	// in reservations alone.
	taken, takenByReservations int
	floors                     int
	queue                      []*waiter
	growing                    []*Buffer // those that hold memory and may ask for more
	loan
}

// A request is for n more bytes: a reservation, or a step in the growth of a buffer.
type request struct {
	class  *Class
	buffer *Buffer
	n      int
}

type waiter struct {
	request
	granted chan struct{}
}

// NewAccount returns an account with no classes.
func NewAccount(opts Options) *Account {
	a := &Account{opts: opts}
	a.Trim()
	return a
}

// Total is the most that the classes hold together. It leaves out what the runtime's
// limit is rounded up by.
func (o Options) Total() int { return o.Own + o.MaxLoan - o.Margin - heapStep }

// Class adds a class.
func (a *Account) Class(limits Limits) *Class {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.floors += limits.Floor
	a.taken += limits.Floor
	a.takenByReservations += limits.Floor
	return &Class{account: a, limits: limits}
}

// aboveFloor is how much more of the total a class takes if it goes from held to held + n.
func (c *Class) aboveFloor(held, n int) int {
	return max(held+n, c.limits.Floor) - max(held, c.limits.Floor)
}

// hasRoom reports whether the total has n more bytes for c.
func (a *Account) hasRoom(c *Class, n int) bool {
	more := c.aboveFloor(c.reserved+c.buffered, n)
	neverFits := a.floors+c.reserved+c.buffered+n > a.opts.Total()
	return more == 0 || a.taken+more <= a.opts.Total() || c.limits.Source == Spare && neverFits
}

func (a *Account) allows(r request) bool {
	c := r.class
	switch {
	case r.buffer != nil:
		return a.allowsGrowth(r.buffer, r.n)
	case c.reserved+r.n > c.limits.Max || !a.hasRoom(c, r.n):
		return false
	}
	more := c.aboveFloor(c.reserved, r.n)
	return more == 0 || c.limits.Source != Borrowed || a.takenByReservations+more <= a.opts.Total()-a.opts.BodyRoom
}

// count adds n bytes, which may be negative, to what r's class holds.
func (a *Account) count(r request, n int) {
	c := r.class
	a.taken += c.aboveFloor(c.reserved+c.buffered, n)
	switch {
	case r.buffer != nil:
		c.buffered += n
		a.buffered += n
		a.resize(r.buffer, n)
	case c.limits.Source == Pinned:
		c.reserved += n
		a.pinned += n
	default:
		a.takenByReservations += c.aboveFloor(c.reserved, n)
		c.reserved += n
		a.heap += n
	}
}

// try grants r if it need not wait.
func (a *Account) try(r request) bool {
	a.mu.Lock()
	if !a.allows(r) {
		a.mu.Unlock()
		return false
	}
	return a.grantAndUnlock(r) == nil
}

// take grants r, after a wait if need be. The total may have room for r while the runtime
// still keeps that memory. Others then soon free some, so r tries again.
func (a *Account) take(ctx context.Context, r request) error {
	err := a.takeOnce(ctx, r)
	for waited := time.Duration(0); errors.Is(err, errUncovered) && r.class.limits.Source != Spare && waited < patience; waited += stallTime {
		select {
		case <-ctx.Done():
			return refusal(ctx)
		case <-time.After(stallTime):
		}
		err = a.takeOnce(ctx, r)
	}
	return err
}

func (a *Account) takeOnce(ctx context.Context, r request) error {
	a.mu.Lock()
	if !a.allows(r) {
		w := &waiter{r, make(chan struct{})}
		a.queue = append(a.queue, w)
		a.mu.Unlock()
		return a.await(ctx, w)
	}
	return a.grantAndUnlock(r)
}

func (a *Account) grantAndUnlock(r request) error {
	a.count(r, r.n)
	covered := a.covered()
	a.mu.Unlock()
	if covered {
		return nil
	}
	return a.cover(r)
}

func (a *Account) await(ctx context.Context, w *waiter) error {
	if q, ok := ctx.(Queuer); ok {
		q.SetQueued(true)
		defer q.SetQueued(false)
	}
	_, hasDeadline := ctx.Deadline()
	began := time.Now()
	movedAt, served := began, -1
	for {
		select {
		case <-w.granted:
			return a.cover(w.request)
		case <-ctx.Done():
			return a.leave(w, refusal(ctx))
		case <-time.After(stallTime):
		}
		a.mu.Lock()
		if len(a.queue) > 0 && a.queue[0] == w {
			a.serveQueue() // a body may have stalled
		}
		if w.class.served != served || hasDeadline && !a.isBlocked(w) {
			movedAt, served = time.Now(), w.class.served
		}
		a.mu.Unlock()
		if time.Since(movedAt) > patience || !hasDeadline && time.Since(began) > longestWait {
			return a.leave(w, ErrBusy)
		}
	}
}

// isBlocked reports whether w is a body, and no body of its class is going to free memory:
//
//  1. Loads read a part of their bodies, each while there is room for the rest.
//  2. Other requests take that room, and then wait for memory too.
//  3. All would hold what they have, until the loads' deadline.
func (a *Account) isBlocked(w *waiter) bool {
	queued := 0
	for _, other := range a.queue {
		if other.class == w.class && other.buffer != nil {
			queued += other.buffer.held
		}
	}
	return w.buffer != nil && queued == w.class.buffered
}

// refusal is the error of a wait that ctx has ended.
func refusal(ctx context.Context) error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return ErrBusy
	}
	return context.Cause(ctx)
}

// leave takes w out of the queue and returns err, unless w has just been served.
func (a *Account) leave(w *waiter, err error) error {
	a.mu.Lock()
	i := slices.Index(a.queue, w)
	if i >= 0 {
		a.queue = slices.Delete(a.queue, i, i+1)
	}
	a.mu.Unlock()
	if i < 0 {
		return a.cover(w.request)
	}
	return err
}

func (a *Account) giveBack(r request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.count(r, -r.n)
	a.serveQueue()
}

// serveQueue grants what it can, the oldest first. One that must go on waiting holds up no other,
// and neither does it hold up a newcomer: whatever fits is granted.
func (a *Account) serveQueue() {
	waiting := a.queue[:0]
	for _, w := range a.queue {
		if !a.allows(w.request) {
			waiting = append(waiting, w)
			continue
		}
		a.count(w.request, w.n)
		w.class.served++
		close(w.granted)
	}
	clear(a.queue[len(waiting):])
	a.queue = waiting
}
