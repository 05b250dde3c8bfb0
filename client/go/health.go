package nexcached

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// checksPerTimeout is how often within one timeout a cache that holds requests is checked.
	checksPerTimeout = 4
	// A silent cache is probed at each probeInterval, until maxIdleProbes in a row have had no caller to serve.
	probeInterval = 150 * time.Millisecond
	maxIdleProbes = 32
)

var (
	healthRequest = request{method: http.MethodGet, target: "/healthz"}
	errSilent     = fmt.Errorf("%w: it does not answer", ErrUnavailable)
)

// health tells a cache that is silent, as when it is frozen, from one that answers or refuses connections.
// Only silence is worth remembering, since any other failure comes at once.
type health struct {
	transport *transport
	silent    atomic.Bool
	skipped   atomic.Bool // a request has been skipped since the last probe

	mu     sync.Mutex
	latest *healthCheck
}

// A healthCheck is one GET /healthz, which all waiting requests share.
type healthCheck struct {
	done chan struct{} // closed once err is set
	err  error
}

// check returns an error if the cache is silent.
func (h *health) check(ctx context.Context) error {
	check := h.startCheck()
	select {
	case <-check.done:
		return check.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// startCheck returns the check that is under way or has just passed, or else starts one.
func (h *health) startCheck() *healthCheck {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.latest != nil {
		return h.latest
	}
	check := &healthCheck{done: make(chan struct{})}
	h.latest = check
	go func() {
		check.err = h.probe()
		close(check.done)
		if check.err == nil {
			time.Sleep(h.transport.timeout / checksPerTimeout)
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		h.latest = nil
	}()
	return check
}

// probe returns an error only for a timeout. Any other outcome ends a silence.
func (h *health) probe() error {
	_, err := h.transport.roundTrip(context.Background(), healthRequest)
	if isTimeout(err) {
		return err
	}
	h.silent.Store(false)
	return nil
}

// noteSilence starts to probe. The probes overlap, since one whose packets were dropped tells nothing for a whole timeout.
func (h *health) noteSilence() {
	probing := h.silent.Swap(true)
	if probing {
		return
	}
	go func() {
		for idle := 0; h.silent.Load(); idle++ {
			wanted := h.skipped.Swap(false)
			if wanted {
				idle = 0
			}
			if idle == maxIdleProbes {
				h.silent.Store(false)
				return
			}
			go func() { _ = h.probe() }()
			time.Sleep(probeInterval)
		}
	}()
}

// skip reports whether the cache is silent, and if so keeps the probes going.
func (h *health) skip() bool {
	silent := h.silent.Load()
	if silent {
		h.skipped.Store(true)
	}
	return silent
}
