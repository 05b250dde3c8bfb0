package origin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"

	"github.com/valyala/fasthttp"

	"github.com/nexcached/nexcached/internal/memory"
)

const maxRedirects = 3

// Client calls one loader. It is safe for concurrent use.
type Client struct {
	loader   *Loader
	common   []byte // header lines
	pool     *pool
	maxValue int
	bodies   *memory.Class
}

// NewClient returns a client that reads bodies of up to maxValue bytes, and
// takes all its memory from class.
func NewClient(l *Loader, maxValue int, class *memory.Class) *Client {
	return &Client{loader: l, common: commonHeaders(l), pool: newPool(&l.URL.origin, class), maxValue: maxValue, bodies: class}
}

// Check returns ErrKeyEscapes if Fetch would. The key has the loader's prefix.
func (c *Client) Check(key string) error {
	_, err := c.loader.URL.expand(make([]byte, 0, 256), key[len(c.loader.Prefix):])
	return err
}

// Fetch asks the origin for a key. It fails with an *Error, memory.ErrBusy or
// ErrKeyEscapes, and returns a Reply even then. The context must have a deadline,
// and nothing but that deadline ends a call.
func (c *Client) Fetch(ctx context.Context, req Request) (*Reply, error) {
	r := new(Reply)
	r.Key = req.Key
	deadline, _ := ctx.Deadline()
	x, err := newExchange(c.pool, deadline)
	if err != nil {
		return r, err
	}
	defer x.close()
	if x.target, err = c.loader.URL.expand(x.target[:0], req.Key[len(c.loader.Prefix):]); err != nil {
		return r, err
	}
	if req.Stored != nil && !req.Stored.Revalidatable() {
		req.Stored = nil
	}
	for hops := (chain{verdict: unlimited}); ; req.Stored = nil { // only the first request is conditional
		if err := c.send(ctx, x, &req); err != nil {
			r.Status = 0
			return r, err
		}
		r.Status = x.status
		switch {
		case x.status == http.StatusOK || x.status == http.StatusNonAuthoritativeInfo || x.status == http.StatusNoContent:
			return r, c.readValue(ctx, x, r, &hops)
		case x.status == http.StatusNotFound || x.status == http.StatusGone:
			c.readNotFound(ctx, x, r, &hops)
			return r, nil
		case x.status == http.StatusNotModified && req.Stored != nil:
			if renewed := renewal(c.loader, req.Stored, x.header); renewed != nil {
				return renewed, nil
			}
		case fasthttp.StatusCodeIsRedirect(x.status):
			if err := c.follow(ctx, x, r, &hops); err != nil {
				return r, err
			}
		case x.status >= http.StatusBadRequest:
			c.readError(ctx, x, r, &hops)
			return r, statusError(x.status)
		default:
			return r, statusError(x.status)
		}
	}
}

// send makes one request, for x.target.
func (c *Client) send(ctx context.Context, x *exchange, req *Request) error {
	x.request = appendRequest(x.request[:0], x.target, c.common, req)
	err := x.reserve(&x.forRequest, cap(x.target)+cap(x.request))
	if err == nil {
		err = x.roundTrip(ctx)
	}
	switch {
	case err == nil || errors.Is(err, memory.ErrBusy):
		return err
	case errors.Is(err, errHeadTooLong):
		return &Error{Reason: fmt.Sprintf("the loader's headers are over %d bytes", maxHead)}
	}
	return c.transferError("could not get a reply from the loader; check that it is up and that "+c.loader.SettingPrefix()+"URL is right", err)
}

// follow points x at a redirect's target.
func (c *Client) follow(ctx context.Context, x *exchange, r *Reply, hops *chain) error {
	location := x.header.first("Location")
	target, within, err := c.loader.URL.resolve(string(x.target), location)
	switch {
	case location == "" || err != nil:
		return &Error{Reason: "the loader's redirect has no valid Location"}
	case !within:
		c.readError(ctx, x, r, hops)
		return &Error{Reason: "the loader's redirect does not lead to its own origin, so it was not followed"}
	case hops.redirects == maxRedirects:
		return &Error{Reason: fmt.Sprintf("the loader redirected more than %d times; point %sURL at the final address", maxRedirects, c.loader.SettingPrefix())}
	}
	hops.addRedirect(c.loader, x.status, x.header)
	x.target = append(x.target[:0], target...)
	return nil
}

func (c *Client) readValue(ctx context.Context, x *exchange, r *Reply, hops *chain) error {
	r.judgeValue(c.loader, x.header, hops)
	return c.readBody(ctx, x, r)
}

// readNotFound keeps the body for a passthrough loader. The key is absent even if
// that body can't be had, but the answer is then not remembered.
func (c *Client) readNotFound(ctx context.Context, x *exchange, r *Reply, hops *chain) {
	r.Origin.Status = x.status
	r.judgeNotFound(c.loader, x.header, hops)
	if c.loader.Passthrough() && c.readBody(ctx, x, r) != nil {
		r.Encoding = ""
		r.Unstored = cmp.Or(r.Unstored, "not-found")
	}
}

// readError makes r Relayable, if the loader is a passthrough and the body can be had.
func (c *Client) readError(ctx context.Context, x *exchange, r *Reply, hops *chain) {
	if !c.loader.Passthrough() {
		return
	}
	private := strictest(judge(x.header, unlimited), hops.verdict).private != ""
	if c.readBody(ctx, x, r) == nil {
		r.Relayable, r.Private = true, private
	}
}

// readBody sets r's Value, its description, and Release. It is the last use of x.header.
func (c *Client) readBody(ctx context.Context, x *exchange, r *Reply) error {
	if err := r.describe(c.loader, x.header); err != nil {
		return &Error{Reason: "the loader's reply has a bad header: " + err.Error()}
	}
	x.forgetHeader()
	// A reply that is not stored keeps its strings for as long as a client reads it.
	// They are the head, the kept headers, which are no longer, and the tags.
	heap, held := c.pool.heap, memory.Small+2*x.size+len(r.Tags)
	if !heap.TryReserve(held) {
		return memory.ErrBusy
	}
	buf, err := c.bodies.ReadAll(ctx, x.body, int64(x.length), c.maxValue)
	if err != nil {
		heap.Release(held)
		x.drop()
		return c.bodyError(ctx, err)
	}
	r.Value = buf.B
	r.Release = func() {
		buf.Release()
		heap.Release(held)
	}
	return nil
}

func (c *Client) bodyError(ctx context.Context, err error) error {
	switch {
	case errors.Is(err, memory.ErrTooLarge):
		return &Error{Reason: fmt.Sprintf("the loader's reply is too large: NEXCACHED_MAX_VALUE is %d bytes", c.maxValue)}
	case errors.Is(err, memory.ErrBusy) || errors.Is(err, context.Cause(ctx)): // the time ran out in the wait for memory
		return memory.ErrBusy
	}
	return c.transferError("the loader's reply was cut off; look at the loader's log", err)
}

func (c *Client) transferError(reason string, cause error) *Error {
	if errors.Is(cause, os.ErrDeadlineExceeded) || errors.Is(cause, context.DeadlineExceeded) {
		return c.loader.TimedOut()
	}
	return &Error{Reason: reason, Transient: true, Cause: cause}
}

func statusError(status int) *Error {
	transient := status >= http.StatusInternalServerError || status == http.StatusTooManyRequests
	return &Error{
		Reason:    fmt.Sprintf("the loader answered %d; it must answer 200, 203 or 204, or 404 or 410 for a key that does not exist", status),
		Transient: transient,
		CallersFault: status >= http.StatusBadRequest && !transient &&
			status != http.StatusUnauthorized && status != http.StatusRequestTimeout,
	}
}
