package readthrough

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"net/http"
	"strconv"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/graphql"
	"github.com/nexcached/nexcached/internal/memory"
	"github.com/nexcached/nexcached/internal/origin"
)

// A call is one request to an origin, for a load or for a single caller.
type call struct {
	origin.Request
	loader  *loader
	graphQL bool
	// alone reports whether no other read waits for the reply. It is nil for a call that is not shared.
	alone func() bool

	entry entry.Entry // what the reply makes
}

// newCall borrows from req.
func newCall(req *Request, l *loader) call {
	if req.Relay != nil {
		return call{Request: req.Relay.Request, loader: l, graphQL: req.Relay.GraphQL == graphql.Query}
	}
	c := call{Request: origin.Request{Key: req.Name}, loader: l}
	if req.TraceParent != "" {
		c.Extra = append(c.Extra, origin.Field{Name: "Traceparent", Value: req.TraceParent})
	}
	if req.TraceState != "" {
		c.Extra = append(c.Extra, origin.Field{Name: "Tracestate", Value: req.TraceState})
	}
	return c
}

// contentDigest tells the bodies of queries apart, for the Meter.
func (c *call) contentDigest() string { return strconv.FormatUint(maphash.Bytes(seed, c.Content), 16) }

// call asks the origin, with the Cost of that reserved. The reply is nil if there is nothing for the store to take or to drop.
func (r *Reader) call(ctx context.Context, c *call) (*origin.Reply, outcome) {
	reply, err := c.loader.Origin.Send(ctx, c.Request)
	if err != nil {
		return nil, failure(err)
	}
	result := outcome{Result: Result{ForwardStatus: reply.Status, Cookies: reply.Cookies}, err: statusError(&reply.Attributes)}
	if failure, ok := errors.AsType[*origin.Error](result.err); ok {
		failure.RetryAfter = reply.RetryAfter
	}
	c.entry = entry.Entry{Meta: reply.Meta}
	c.entry.Key = c.Key
	if reply.Body != nil {
		if err := r.takeBody(ctx, c, reply, &result.Result); err != nil {
			return r.withoutBody(reply, result, err)
		}
	}
	if reply.Private || result.Rest != nil {
		result.audience = starterOnly
	}
	result.Detail = reply.Unstored
	if reply.Unstored == "status" && (reply.Status >= http.StatusBadRequest || reply.Body == nil) {
		result.Detail = "failed"
	}
	return reply, result
}

// takeBody gives res the reply's body: whole, or as a stream for the caller that can relay it.
func (r *Reader) takeBody(ctx context.Context, c *call, reply *origin.Reply, res *Result) error {
	limit := int64(r.opts.MaxValue)
	if c.Relayed && (reply.Length > limit || c.streams(reply)) {
		r.stream(c, reply, res, nil)
		return nil
	}
	var body io.Reader = reply.Body
	if reply.Length < 0 && c.Relayed { // one byte beyond the limit tells that the rest is to be streamed
		limit++
		body = io.LimitReader(body, limit)
	}
	buf, err := c.loader.Memory.ReadAll(ctx, body, reply.Length, int(limit))
	if err != nil {
		_ = reply.Body.Close()
		return err
	}
	c.entry.Value = buf.B
	if len(buf.B) > r.opts.MaxValue {
		r.stream(c, reply, res, buf.Release)
		return nil
	}
	if reply.Unstored == "" && c.graphQL && (reply.Encoding != "" || graphql.HasErrors(buf.B)) {
		reply.Unstored = "errors"
	}
	res.Item = cache.Hold(&c.entry, func() {
		buf.Release()
		_ = reply.Body.Close()
	})
	return nil
}

// streams reports whether a reply is of use to nobody but its caller. One that may not be
// stored is still held for other reads that wait for it, and so is one whose end is in sight.
func (c *call) streams(reply *origin.Reply) bool {
	return c.alone == nil || reply.Private || reply.Unstored != "" && reply.Length < 0 && c.alone()
}

// stream gives res what has been read of a body, which release frees, and the rest.
func (r *Reader) stream(c *call, reply *origin.Reply, res *Result, release func()) {
	res.Item, res.Rest, res.Length = cache.Hold(&c.entry, release), reply.Body, reply.Length
	if max(reply.Length, int64(len(c.entry.Value))) <= int64(r.opts.MaxValue) {
		return
	}
	reply.Unstored = cmp.Or(reply.Unstored, "streamed")
	if reply.Status == http.StatusOK {
		r.oversized.add(c.Key)
	}
}

// withoutBody ends a call whose body could not be had. A key is absent even so, but that is not remembered.
func (r *Reader) withoutBody(reply *origin.Reply, result outcome, err error) (*origin.Reply, outcome) {
	switch {
	case reply.NotFound():
		reply.Unstored, result.Detail = "not-found", "not-found"
		return reply, result
	case !reply.IsValue():
		result.Detail = "failed"
	case errors.Is(err, memory.ErrTooLarge):
		result = failure(&origin.Error{Status: reply.Status,
			Reason: fmt.Sprintf("the loader's reply is too large: NEXCACHED_MAX_VALUE is %d bytes, and only /through/ streams more", r.opts.MaxValue)})
		result.audience = starterOnly
	default:
		result = failure(err)
		result.ForwardStatus = reply.Status
	}
	return nil, result
}

func failure(err error) outcome {
	result := outcome{Result: Result{Detail: "failed"}, err: err}
	if failure, ok := errors.AsType[*origin.Error](err); ok {
		result.ForwardStatus = failure.Status
		if failure.Timeout {
			result.Detail = "timeout"
		}
	}
	return result
}
