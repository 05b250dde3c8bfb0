package readthrough

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/memory"
	"github.com/nexcached/nexcached/internal/origin"
)

// Origin is where a loader gets values from. See origin.Client.
type Origin interface {
	Cost(req *origin.Request) int
	Send(ctx context.Context, req origin.Request) (*origin.Reply, error)
}

// Loader is the keys with one prefix, and their origin.
type Loader struct {
	Settings *origin.Loader
	Origin   Origin
	Memory   *memory.Class // for all that its loads hold
}

// A loader is a Loader with its limits. A call holds one token, of own or of shared.
// A batch's read holds one of ahead, if it runs before its turn.
type loader struct {
	Loader
	index              int
	meter              Meter
	log                zerolog.Logger
	own, shared, ahead chan struct{}

	waiters  atomic.Int32
	answered atomic.Int64 // the clock, at its last call that did not fail, or when reads began to wait
}

// newLoaders gives a named loader all its calls for itself. The unnamed ones share
// theirs, but each keeps half of an equal part, so that a slow one can't take them all.
func newLoaders(opts Options) []*loader {
	var all, unnamed []*loader
	for i, given := range opts.Loaders {
		l := &loader{Loader: given, index: i, meter: opts.Meter, ahead: make(chan struct{}, given.Settings.Concurrency)}
		l.log = opts.Log.Sample(&zerolog.BurstSampler{Burst: 5, Period: 10 * time.Second})
		all = append(all, l)
		if l.Settings.Named {
			l.own = make(chan struct{}, l.Settings.Concurrency)
		} else {
			unnamed = append(unnamed, l)
		}
	}
	if len(unnamed) == 0 {
		return all
	}
	total := unnamed[0].Settings.Concurrency
	kept := (total/len(unnamed) + 1) / 2
	shared := make(chan struct{}, total-kept*len(unnamed))
	for _, l := range unnamed {
		l.own, l.shared = make(chan struct{}, kept), shared
	}
	return all
}

func (r *Reader) loaderOf(key string) *loader {
	for _, l := range r.loaders {
		if strings.HasPrefix(key, l.Settings.Prefix) {
			return l
		}
	}
	return nil
}

// A slot is a place under one of a loader's limits: the channel that holds its token. It may be nil.
type slot chan struct{}

func (s slot) free() {
	if s != nil {
		<-s
	}
}

func tryTake(tokens chan struct{}) slot {
	select {
	case tokens <- struct{}{}:
		return tokens
	default:
		return nil
	}
}

func (l *loader) tryAhead() slot { return tryTake(l.ahead) }

// trySlot returns nil if the loader may make no more calls now.
func (l *loader) trySlot() slot {
	if s := tryTake(l.own); s != nil {
		return s
	}
	return tryTake(l.shared)
}

// awaitSlot returns nil if the deadline passes, ctx ends, or needless is closed first.
func (l *loader) awaitSlot(ctx context.Context, deadline time.Time, needless <-chan struct{}) (_ slot, timedOut bool) {
	if s := l.trySlot(); s != nil {
		return s, false
	}
	select {
	case l.own <- struct{}{}:
		return l.own, false
	case l.shared <- struct{}{}:
		return l.shared, false
	case <-time.After(time.Until(deadline)):
		return nil, true
	case <-ctx.Done():
	case <-needless:
	}
	return nil, false
}

// A loader has stalled if so many reads wait for it, and it has answered none for so long.
const (
	stalledWaiters = 16
	stalledAfter   = time.Second
)

func (l *loader) stalled() bool {
	return l.waiters.Load() >= stalledWaiters && clock.Now().Sub(clock.Instant(l.answered.Load())) > stalledAfter
}

func (l *loader) beginWait() {
	if l.waiters.Add(1) == 1 {
		l.answered.Store(int64(clock.Now()))
	}
}

// reserve waits for memory until a deadline, whether or not the caller stays.
func (l *loader) reserve(cost int, deadline time.Time) error {
	if l.Memory.TryReserve(cost) {
		return nil
	}
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	return l.Memory.Reserve(ctx, cost)
}

// report counts a call, and logs it if the loader is at fault.
func (l *loader) report(req *origin.Request, result *outcome, took time.Duration) {
	name := cmp.Or(result.Detail, "stored")
	var failure error
	switch fault, fromOrigin := errors.AsType[*origin.Error](result.err); {
	case result.ForwardStatus == http.StatusNotModified && result.Stored:
		name = "revalidated"
	case errors.Is(result.err, errAgain):
		name = "superseded"
	case errors.Is(result.err, memory.ErrBusy):
		name = "unavailable"
	case name != "failed" && name != "timeout":
	case !fromOrigin || isCallersFault(req, fault.Status):
		name = "rejected"
	default:
		failure = fault
		l.log.Warn().Str("loader", l.Settings.Host()).AnErr("cause", fault.Cause).Msg(fault.Reason)
	}
	if failure == nil && name != "unavailable" {
		l.answered.Store(int64(clock.Now()))
	}
	l.meter.Load(l.index, name, took, failure)
}

// isCallersFault counts a 401 too, if the credentials were the caller's.
func isCallersFault(req *origin.Request, status int) bool {
	switch status {
	case http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusProxyAuthRequired:
		return false
	case http.StatusUnauthorized:
		return req.Personal()
	}
	return status >= http.StatusBadRequest && status < http.StatusInternalServerError
}
