package nexcached

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"time"
)

const (
	defaultLease = 10 * time.Second
	// maxLease is how long a lease lasts in all, however often it is extended.
	maxLease = 5 * time.Minute
	// extensionsPerLease leaves time for a second try.
	extensionsPerLease = 3
)

var errOutlasted = errors.New("nexcached: a value was not stored, as its load outlasted the lease")

// leases are those that one load holds. Each is used or given up, whatever becomes of the caller.
type leases struct {
	client            *Client
	length            time.Duration
	tokens            map[string]string
	granted, extended time.Time
	abandoned         <-chan lookup // the reply to a read whose caller has left
}

// acquire reads keys, and takes on the leases that come with the reply.
func (l *leases) acquire(ctx context.Context, keys []string, lookUp lookupFunc) lookup {
	if ctx.Done() == nil {
		return l.take(lookUp(ctx, keys, l.length))
	}
	reply := make(chan lookup, 1)
	go func() { reply <- lookUp(ctx, keys, l.length) }()
	select {
	case found := <-reply:
		return l.take(found)
	case <-ctx.Done():
		l.abandoned = reply
		return lookup{err: ctx.Err()}
	}
}

func (l *leases) take(found lookup) lookup {
	if len(l.tokens) == 0 {
		l.tokens, l.granted = found.tokens, time.Now()
		l.extended = l.granted
	} else {
		maps.Copy(l.tokens, found.tokens)
	}
	return found
}

// split moves the leases of some keys to a holder of their own.
func (l *leases) split(keys []string) *leases {
	other := *l
	other.tokens = map[string]string{}
	for _, key := range keys {
		other.tokens[key] = l.tokens[key]
		delete(l.tokens, key)
	}
	return &other
}

// keep extends the leases until stop is called. Nothing else may use them meanwhile.
func (l *leases) keep() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for len(l.tokens) > 0 {
			select {
			case <-time.After(l.length / extensionsPerLease):
				l.extend(ctx)
			case <-ctx.Done():
				return
			}
		}
	}()
	return func() {
		cancel()
		<-stopped
	}
}

func (l *leases) extend(ctx context.Context) {
	start := time.Now()
	for _, key := range l.keys() {
		err := l.send(ctx, http.MethodGet, key, param("lease", durationText(l.length)))
		if hasStatus(err, http.StatusPreconditionFailed) {
			l.lose(key)
		} else if err != nil {
			return // the next round tries again, and the write reports an outage
		}
	}
	l.extended = start
}

// lose forgets a lease that turns out to have ended. Losing it to a write is no cause for a warning.
func (l *leases) lose(key string) {
	delete(l.tokens, key)
	if time.Since(l.extended) > l.length || time.Since(l.granted) > maxLease {
		l.client.report(errOutlasted)
		l.granted, l.extended = time.Now(), time.Now() // once is enough for all the keys
	}
}

// store writes those entries that have a lease, and returns the keys that were stored.
// It returns an error only for a mistake of the caller's, such as a bad lifetime.
func (l *leases) store(entries []entry) (stored map[string]bool, err error) {
	var leased []entry
	for _, e := range entries {
		e.lease = l.tokens[e.key]
		if e.lease != "" {
			leased = append(leased, e)
		}
	}
	leftOut, err := l.client.putAll(context.Background(), leased, maxBatch)
	if errors.Is(err, ErrUnavailable) {
		l.client.report(err)
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	stored = make(map[string]bool, len(leased))
	for _, e := range leased {
		switch reason := leftOut[e.storedKey]; {
		case reason == nil:
			stored[e.key] = true
			delete(l.tokens, e.key)
		case errors.Is(reason, errSuperseded):
			l.lose(e.key)
		default:
			l.client.report(reason)
		}
	}
	return stored, nil
}

// release gives up the leases that are left, and then calls done. It does not wait for an abandoned read.
func (l *leases) release(done func()) {
	if reply := l.abandoned; reply != nil {
		l.abandoned = nil
		go func() {
			l.take(<-reply)
			l.release(done)
		}()
		return
	}
	defer done()
	for _, key := range l.keys() {
		err := l.send(context.Background(), http.MethodDelete, key, "")
		if errors.Is(err, ErrUnavailable) {
			return // they run out anyway
		}
	}
}

// keys returns the leased keys, the least last. A caller who wants several waits for the least, and so finds the
// others free when that one is.
func (l *leases) keys() []string {
	keys := slices.Sorted(maps.Keys(l.tokens))
	slices.Reverse(keys)
	return keys
}

func (l *leases) send(ctx context.Context, method, key, params string) error {
	req := request{method: method, target: keyTarget("/keys/", key, params), header: "Lease: " + l.tokens[key] + "\r\n"}
	_, err := l.client.transport.sendUnlessSilent(ctx, req)
	return err
}
