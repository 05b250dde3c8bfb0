package fleet

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
)

// A lease is a claim whose token a client holds. No instance keeps anything of it.

// Lease returns the token of a new lease on key, which lasts for life. It fails with
// entry.ErrExists if key is present, or comes to be. If a lease or a load has the key's
// claim, it fails with entry.ErrLeased: at once, or with wait after life has passed, or
// when two holders have left no value and a third has the claim.
func (s *Store) Lease(ctx context.Context, key string, life time.Duration, wait bool) (token string, err error) {
	if !wait {
		token, _, err = s.tryLease(ctx, key, life)
		return token, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, life, entry.ErrLeased)
	defer cancel()

	q := s.queues.join(key)
	defer s.queues.leave(q)
	lastHolder := max(q.holders.Load(), 1) + entry.LeasesAwaited
	if err := q.awaitTurn(ctx); err != nil {
		return "", err
	}
	defer q.endTurn()
	for pause := time.Millisecond; q.holders.Load() < lastHolder; pause = min(2*pause, longestPause) {
		token, holder, err := s.tryLease(context.WithoutCancel(ctx), key, life)
		q.see(holder)
		if !errors.Is(err, entry.ErrLeased) || q.holders.Load() == lastHolder {
			return token, err
		}
		// However many keys are awaited, the instance asks about once a millisecond at most.
		select {
		case <-time.After(max(pause, time.Duration(s.queues.len())*time.Millisecond)):
		case <-ctx.Done():
			return "", context.Cause(ctx)
		}
	}
	return "", entry.ErrLeased
}

// tryLease also returns the token that has the claim now, if any has.
func (s *Store) tryLease(ctx context.Context, key string, life time.Duration) (token, holder string, err error) {
	p, token := s.partitionOf(key), rand.Text()
	if s.nearHas(p, key, func(m *entry.Meta) bool { return m.Present(clock.Now()) }) {
		return "", "", entry.ErrExists
	}
	answer, _, err := s.askClaim(ctx, p, &p.leases, key, token, life, "lease", "")
	switch {
	case err != nil:
		return "", "", err
	case answer == token:
		return token, token, nil
	case answer == entryExists:
		s.refresh(ctx, p, key)
		return "", "", entry.ErrExists
	case answer == inMargin:
		return "", "", entry.ErrLeased
	}
	return "", answer, entry.ErrLeased
}

// ExtendLease has a lease last for life from now, up to entry.MaxLease from its grant.
// It fails with entry.ErrLeaseEnded if the lease is not open.
func (s *Store) ExtendLease(ctx context.Context, key, token string, life time.Duration) error {
	held, err := s.extend(ctx, key, token, max(life, time.Millisecond))
	if err == nil && !held {
		return entry.ErrLeaseEnded
	}
	return err
}

// EndLease gives up a lease, if it is still open.
func (s *Store) EndLease(ctx context.Context, key, token string) error {
	_, err := s.extend(ctx, key, token, 0)
	return err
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

	// The caller who has the turn counts the holders that it sees, for all.
	holder  string
	holders atomic.Int64
}

func (q *leaseQueue) see(holder string) {
	if holder != "" && holder != q.holder {
		q.holder = holder
		q.holders.Add(1)
	}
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
