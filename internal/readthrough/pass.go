package readthrough

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/nexcached/nexcached/internal/origin"
)

// Bypass relays a read that no entry can answer. The key has a loader.
func (r *Reader) Bypass(ctx context.Context, relay *Relay) (Result, error) {
	res, err := r.passRange(ctx, &Request{Relay: relay}, r.loaderOf(relay.Key))
	res.Forward = "bypass"
	return res, err
}

// passRead makes a call of its own for a read that could not share a load's answer.
func (r *Reader) passRead(ctx context.Context, req *Request, l *loader) (Result, error) {
	if err := r.pauses.refusal(req.Name); err != nil {
		return Result{Detail: "retry-after"}, err
	}
	if r.needsRange(req) {
		return r.passRange(ctx, req, l)
	}
	c := newCall(req, l)
	_, result := r.pass(ctx, &c, "unshared")
	return result.Result, result.err
}

// needsRange reports whether a read wants a range of a body that is too large to store.
func (r *Reader) needsRange(req *Request) bool {
	return req.Relay != nil && req.Relay.Range != nil && r.oversized.has(req.Name)
}

// passRange is passRead with the caller's range, if it has one.
func (r *Reader) passRange(ctx context.Context, req *Request, l *loader) (Result, error) {
	c := newCall(req, l)
	c.Extra = slices.Concat(c.Extra, req.Relay.Range)
	_, result := r.pass(ctx, &c, "streamed")
	return result.Result, result.err
}

// pass makes a call whose reply is for one caller, and stores nothing. Detail says why,
// unless the reply gives a reason of its own.
func (r *Reader) pass(ctx context.Context, c *call, detail string) (reply *origin.Reply, result outcome) {
	l, began := c.loader, time.Now()
	deadline := began.Add(l.Settings.Timeout)
	s, timedOut := l.awaitSlot(ctx, deadline, nil)
	switch {
	case timedOut:
		unsent := l.Settings.TimedOut()
		unsent.Unsent = true
		result = failure(unsent)
	case s == nil:
		return nil, outcome{Result: Result{Detail: "unavailable"}, err: context.Cause(ctx)}
	default:
		reply, result = r.callIn(s, c, deadline)
	}
	if result.Detail == "" || result.ForwardStatus == http.StatusPartialContent {
		result.Detail = detail
	}
	l.report(&c.Request, &result, time.Since(began))
	return reply, result
}

// callIn frees its slot. The call goes on if the caller leaves, since a write takes effect all the same.
func (r *Reader) callIn(s slot, c *call, deadline time.Time) (*origin.Reply, outcome) {
	if err := c.loader.reserve(c.loader.Origin.Cost(&c.Request), deadline); err != nil {
		s.free()
		return nil, failure(err)
	}
	if c.Write { // one that is cut short may still happen, so its wait in the queue is not held against it
		deadline = time.Now().Add(c.loader.Settings.Timeout)
	}
	if c.Upload != nil { // which is a stream, and lasts as long as the caller likes
		s.free()
	} else {
		defer s.free()
	}
	ctx := newCallContext(deadline)
	defer ctx.stop()
	return r.call(ctx, c)
}
