package fleet

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/memory"
)

// A lease is a claim whose token a client holds. No instance keeps anything of it.

// waiterMemory is what a waiting caller holds on the heap, beside its key.
const waiterMemory = 1 << 10

// Lease returns the token of a new lease on key, which lasts for life. If a lease or a
// load has the key's claim, it fails with entry.ErrLeased: at once, or with wait after
// life has passed. It fails with entry.ErrExists if key is present, or comes to be.
func (s *Store) Lease(ctx context.Context, key string, life time.Duration, wait bool) (token string, err error) {
	if !wait {
		return s.tryLease(ctx, key, life)
	}
	if !s.opts.Memory.TryReserve(waiterMemory + len(key)) {
		return "", memory.ErrBusy
	}
	defer s.opts.Memory.Release(waiterMemory + len(key))
	ctx, cancel := context.WithTimeoutCause(ctx, life, entry.ErrLeased)
	defer cancel()

	q := s.queues.join(key)
	defer s.queues.leave(q)
	if err := q.awaitTurn(ctx); err != nil {
		return "", err
	}
	defer q.endTurn()
	for pause := time.Millisecond; ; pause = min(2*pause, longestPause) {
		token, err := s.tryLease(context.WithoutCancel(ctx), key, life)
		if !errors.Is(err, entry.ErrLeased) {
			return token, err
		}
		// However many keys are awaited, the instance asks about once a millisecond at most.
		select {
		case <-time.After(max(pause, time.Duration(s.queues.len())*time.Millisecond)):
		case <-ctx.Done():
			return "", context.Cause(ctx)
		}
	}
}

func (s *Store) tryLease(ctx context.Context, key string, life time.Duration) (string, error) {
	p, token := s.partitionOf(key), rand.Text()
	if s.nearHas(ctx, p, key, func(m *entry.Meta) bool { return m.Present(clock.Now()) }) {
		return "", entry.ErrExists
	}
	reply, err := s.call(ctx, p, leaseScript, 0, key, token, number(max(life.Milliseconds(), 1)), "lease", "")
	switch holder := text(reply); {
	case err != nil:
		return "", err
	case holder == token:
		return token, nil
	case holder == entryExists:
		s.refresh(ctx, p, key)
		return "", entry.ErrExists
	}
	return "", entry.ErrLeased
}

// EndLease gives up a lease, if it is still open.
func (s *Store) EndLease(ctx context.Context, key, token string) error {
	return s.extend(ctx, key, token, 0)
}

// leaseQueues line up the callers that wait for each key. Only the first of them asks
// Valkey. When the value comes it makes the near copy, in which the others find it.
type leaseQueues struct {
	mu    sync.Mutex
	byKey map[string]*leaseQueue
}

type leaseQueue struct {
	key     string
	callers int
	turn    chan struct{} // holds a token while a caller has the turn
}

func (qs *leaseQueues) join(key string) *leaseQueue {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	if qs.byKey == nil {
		qs.byKey = map[string]*leaseQueue{}
	}
	q := qs.byKey[key]
	if q == nil {
		q = &leaseQueue{key: strings.Clone(key), turn: make(chan struct{}, 1)}
		qs.byKey[q.key] = q
	}
	q.callers++
	return q
}

func (qs *leaseQueues) leave(q *leaseQueue) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	q.callers--
	if q.callers == 0 {
		delete(qs.byKey, q.key)
	}
}

func (qs *leaseQueues) len() int {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	return len(qs.byKey)
}

// awaitTurn takes a free turn even if ctx has ended, so that the shortest lease is granted too.
func (q *leaseQueue) awaitTurn(ctx context.Context) error {
	select {
	case q.turn <- struct{}{}:
		return nil
	default:
	}
	select {
	case q.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (q *leaseQueue) endTurn() { <-q.turn }
