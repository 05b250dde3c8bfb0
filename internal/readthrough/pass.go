package readthrough

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/memory"
	"github.com/nexcached/nexcached/internal/origin"
)

// Bypass relays a read whose URL can be no key. The key has a loader.
func (r *Reader) Bypass(ctx context.Context, relay *Relay) (Result, error) {
	res, err := r.passRange(ctx, &Request{Relay: relay}, r.loaderOf(relay.Key))
	res.Forward = "bypass"
	return res, err
}

// passRead makes a call of its own for a read that could not share a load's answer.
func (r *Reader) passRead(ctx context.Context, req *Request, l *loader) (Result, error) {
	if err := r.pauses.refusal(req.Key); err != nil {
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
	return req.Relay != nil && req.Relay.Range != nil && r.oversized.has(req.Key)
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
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	return r.call(ctx, c)
}

// Write sends a request on that may change something, and drops what it may have outdated.
// The key has a loader. The caller must call done after it has sent the answer's body.
func (r *Reader) Write(ctx context.Context, req *origin.Request) (_ Result, done func() error, _ error) {
	c := call{Request: *req, loader: r.loaderOf(req.Key)}
	reply, result := r.pass(ctx, &c, "write")
	result.Forward = "method"
	done = func() error { return nil }
	if !mayHaveChanged(req, &result) {
		return result.Result, done, result.err
	}
	paths, groups := outdated(c.loader.Settings, req.Key, reply)
	invalidate := func() error { return r.store.Invalidate(context.Background(), paths, groups) }
	if err := invalidate(); err != nil {
		result.Release()
		return result.Result, done, &origin.Error{Reason: "the write was sent on, but the cache could not drop what it outdates: " + err.Error()}
	}
	if reply != nil && (reply.Length < 0 || req.Upload != nil) { // its head may have come before its effect
		done = invalidate
	}
	return result.Result, done, result.err
}

func mayHaveChanged(req *origin.Request, result *outcome) bool {
	failure, fromOrigin := errors.AsType[*origin.Error](result.err)
	unsent := fromOrigin && failure.Unsent || errors.Is(result.err, memory.ErrBusy)
	refused := result.ForwardStatus >= http.StatusBadRequest && result.ForwardStatus < http.StatusInternalServerError
	return req.Method != http.MethodOptions && !refused && !unsent
}

// outdated returns what a write to key may have changed: its path and that path's parent,
// each with and without a final slash, and what the reply names. Reply may be nil.
func outdated(l *origin.Loader, key string, reply *origin.Reply) (paths []string, groups entry.Selector) {
	add := func(path string) {
		for _, form := range [...]string{path, path + "/"} {
			if strings.HasPrefix(form, l.Prefix) && len(form) <= entry.MaxKey && !slices.Contains(paths, form) {
				paths = append(paths, form)
			}
		}
	}
	path := strings.TrimSuffix(entry.PathOf(key), "/")
	add(path)
	add(path[:max(strings.LastIndexByte(path, '/'), 0)])
	if reply == nil {
		return paths, groups
	}
	for name, value := range reply.Origin.Headers.All {
		if name != "Location" && name != "Content-Location" {
			continue
		}
		if named, _, under := l.KeyOf(key, value); under {
			add(strings.TrimSuffix(entry.PathOf(named), "/"))
		}
	}
	return paths, entry.Selector{Prefix: l.Prefix, Tags: reply.Invalidates}
}
