package origin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"

	"github.com/nexcached/nexcached/internal/memory"
)

const maxRedirects = 3

// Client calls one loader. It is safe for concurrent use.
type Client struct {
	loader *Loader
	pool   *pool
}

// NewClient returns a client whose calls and connections hold memory of class.
func NewClient(l *Loader, class *memory.Class) *Client {
	return &Client{loader: l, pool: newPool(&l.URL.origin, l.Proxy, class)}
}

// Send makes a call, and returns at the head of its final reply. It fails with an *Error,
// memory.ErrBusy, ErrKeyEscapes, or the error of reading the request's Upload.
//
// The caller must have reserved the request's Cost, which Send takes over. Calls that each
// held a part of their memory and waited for the rest would block each other.
//
// The context must have a deadline, and nothing but that deadline ends a call. An upload
// may take longer, as long as it makes progress.
func (c *Client) Send(ctx context.Context, req Request) (*Reply, error) {
	x := newExchange(ctx, c, &req)
	var cookies []string
	r, err := c.send(ctx, x, &req, &cookies)
	if err == nil && !c.loader.hasCredential() {
		r.Cookies = cookies
	}
	if failure, ok := errors.AsType[*Error](err); ok {
		failure.Unsent = !x.sent
	}
	if errors.Is(err, memory.ErrBusy) && req.Write && x.sent { // a 503 would invite the caller to send it again
		err = &Error{Reason: "the write was sent on, but there was no memory for the headers of its reply"}
	}
	if err != nil || r.Body == nil {
		x.close()
	}
	return r, err
}

// send asks until a reply is final, and collects the cookies of all.
func (c *Client) send(ctx context.Context, x *exchange, req *Request, cookies *[]string) (_ *Reply, err error) {
	if x.target, err = c.loader.URL.expand(x.target[:0], req.Key[len(c.loader.Prefix):]); err != nil {
		return nil, err
	}
	for followed := (redirects{verdict: unlimited}); ; req.Stored = nil { // only the first request is conditional
		if err := c.awaitRate(ctx); err != nil {
			return nil, err
		}
		if err := x.roundTrip(ctx, req); err != nil {
			return nil, c.explain(err)
		}
		if x.status == http.StatusProxyAuthRequired && c.loader.Proxy != nil {
			return nil, c.explain(fmt.Errorf("%w: it answered %d", errProxy, x.status))
		}
		*cookies = append(*cookies, x.header["Set-Cookie"]...)
		if x.status == http.StatusNotModified && req.Stored != nil {
			if renewed := renewal(c.loader, req, x.header); renewed != nil {
				return renewed, nil
			}
			continue
		}
		target, follows := c.redirectTarget(x, req)
		if !follows {
			return c.reply(x, req, &followed)
		}
		if followed.count == maxRedirects {
			return nil, &Error{Status: x.status, Reason: fmt.Sprintf(
				"the loader redirected more than %d times; point %sURL at the final address", maxRedirects, c.loader.SettingPrefix())}
		}
		followed.add(c.loader, req, &x.head)
		x.target = append(x.target[:0], target...)
	}
}

// awaitRate fails at once if the call's turn would come after its deadline.
func (c *Client) awaitRate(ctx context.Context) error {
	if c.loader.Rate == nil || c.loader.Rate.Wait(ctx) == nil {
		return nil
	}
	return &Error{Timeout: true, Transient: true, Reason: fmt.Sprintf(
		"%sRATE allows this call no turn within %[1]sTIMEOUT (%s)", c.loader.SettingPrefix(), c.loader.Timeout)}
}

func isRedirect(status int) bool {
	return status >= http.StatusMovedPermanently && status <= http.StatusSeeOther ||
		status == http.StatusTemporaryRedirect || status == http.StatusPermanentRedirect
}

// redirectTarget says where a reply leads, if the cache is to follow it. It follows for a
// GET within the origin, unless the caller must first get a cookie.
func (c *Client) redirectTarget(x *exchange, req *Request) (target string, follows bool) {
	if !isRedirect(x.status) || !req.isGet() || x.header.first("Location") == "" {
		return "", false
	}
	if req.Relayed && x.header.has("Set-Cookie") && !c.loader.hasCredential() {
		return "", false
	}
	next, err := c.loader.URL.resolve(string(x.target), x.header.first("Location"))
	if err != nil || !sameOrigin(next, &c.loader.URL.origin) {
		return "", false
	}
	// The library leaves a query as it is, and a space in one would end the request's target.
	return string(reservedExpansion.append(nil, next.RequestURI())), true
}

// reply judges the final head, and hands x to the reply's Body if there is a use for that.
func (c *Client) reply(x *exchange, req *Request, followed *redirects) (*Reply, error) {
	if followed.count > 0 {
		c.loader.URL.anchorLinks(x.header, string(x.target))
	}
	r, err := newReply(c.loader, req, &x.head, followed)
	switch {
	case err != nil && (r.IsValue() || req.Write):
		return nil, &Error{Status: r.Status, Reason: "the loader's reply has a bad header: " + err.Error()}
	case err != nil && r.NotFound():
		r.Unstored = "not-found"
	case err != nil:
		r.Unstored = "status"
	case r.IsValue() || c.loader.Passthrough():
		r.Body = newBody(x, len(r.Origin.Headers)+len(r.Tags)+len(x.header.list("Set-Cookie")))
	}
	return r, nil
}

// explain describes a request that got no head.
func (c *Client) explain(err error) error {
	if upload, ok := errors.AsType[uploadError](err); ok {
		return upload.error
	}
	switch {
	case errors.Is(err, memory.ErrBusy):
		return err
	case errors.Is(err, errHeadTooLong):
		return &Error{Reason: fmt.Sprintf("the loader's headers are over %d bytes", maxHead)}
	case errors.Is(err, errFraming):
		return &Error{Reason: "the loader's reply was refused: " + err.Error(), Transient: true}
	case errors.Is(err, errProxy):
		return &Error{Reason: "could not get through the proxy; check " + c.loader.SettingPrefix() + "PROXY", Transient: true, Cause: err}
	case errors.Is(err, errUnanswered):
		return &Error{Reason: "the loader closed the connection without a reply; the write may have happened, and was not sent again", Transient: true, Cause: err}
	}
	return c.transferError("could not get a reply from the loader; check that it is up and that "+c.loader.SettingPrefix()+"URL is right", err)
}

func (c *Client) transferError(reason string, cause error) *Error {
	if errors.Is(cause, os.ErrDeadlineExceeded) || errors.Is(cause, context.DeadlineExceeded) {
		return c.loader.TimedOut()
	}
	return &Error{Reason: reason, Transient: true, Cause: cause}
}
