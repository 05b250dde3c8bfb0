package loader

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/socket"
	"github.com/nexcached/nexcached/internal/transit"
)

const (
	maxRedirects = 3
	maxHeaders   = 16 << 10
)

// Error is a failed load. Its text is safe to show to clients: it quotes neither
// the loader's URL nor its body.
type Error struct {
	Reason  string
	Timeout bool
	// Passing is set for the failures that stale-if-error covers.
	Passing bool
	cause   error
}

func (e *Error) Error() string { return e.Reason }

// Trace is the W3C trace context: all that a loader learns of the client.
type Trace struct{ Parent, State string }

// A webhook calls one route's URL.
type webhook struct {
	*Route
	*Options
	origin        string
	authorization string
	client        *fasthttp.HostClient
}

func newWebhook(route *Route, opts *Options) *webhook {
	origin, authorization := url.URL{Scheme: route.Origin.Scheme, Host: route.Origin.Host}, opts.Authorization
	if user := route.Origin.User; user != nil { // fasthttp would drop a password that has no user name
		password, _ := user.Password()
		authorization = "Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password))
	}
	dial := socket.Dial
	if origin.Scheme == "https" { // TLS has writes that get no answer
		dial = func(address string, d time.Duration) (net.Conn, error) { return net.DialTimeout("tcp", address, d) }
	}
	return &webhook{Route: route, Options: opts, origin: origin.String(), authorization: authorization, client: &fasthttp.HostClient{
		Addr:                      net.JoinHostPort(route.Origin.Hostname(), port(route.Origin)),
		IsTLS:                     route.Origin.Scheme == "https",
		Name:                      "nexcached",
		DialTimeout:               dial,
		MaxConns:                  math.MaxInt, // the loader's slots are the limit
		MaxIdemponentCallAttempts: 1,
		ReadBufferSize:            maxHeaders,
		DisablePathNormalizing:    true,
		SecureErrorLogMessage:     true,
		StreamResponseBody:        true,
	}}
}

// fetch asks the loader for key. The reply has its status even after an error.
func (w *webhook) fetch(key string, trace Trace, deadline time.Time) (*reply, error) {
	rep := &reply{}
	target, err := w.target(key)
	if err != nil {
		return rep, err
	}
	req, resp := fasthttp.AcquireRequest(), fasthttp.AcquireResponse()
	defer fasthttp.ReleaseRequest(req)
	defer fasthttp.ReleaseResponse(resp)
	for _, header := range [...][2]string{{"Authorization", w.authorization}, {"Traceparent", trace.Parent}, {"Tracestate", trace.State}} {
		if header[1] != "" {
			req.Header.Set(header[0], header[1])
		}
	}
	for redirects := 0; ; redirects++ {
		req.SetRequestURI(w.origin + target)
		if err := w.do(req, resp, deadline); err != nil {
			return rep, w.transferError("could not get a reply from the loader; check that it is up and that NEXCACHED_LOADER_URL is right", err)
		}
		if rep.status = resp.StatusCode(); rep.status == http.StatusOK {
			return rep, w.readValue(rep, key, resp)
		}
		discardBody(resp)
		switch {
		case rep.status == http.StatusNotFound || rep.status == http.StatusGone:
			rep.Key = key
			rep.judgeNotFound(headers{&resp.Header}, w.Options)
			return rep, nil
		case !fasthttp.StatusCodeIsRedirect(rep.status):
			return rep, &Error{
				Reason:  fmt.Sprintf("the loader answered %d; it must answer 200, or 404 or 410 for a key that does not exist", rep.status),
				Passing: rep.status >= 500 || rep.status == http.StatusTooManyRequests,
			}
		case redirects == maxRedirects:
			return rep, &Error{Reason: fmt.Sprintf("the loader redirected more than %d times; point NEXCACHED_LOADER_URL at the final address", maxRedirects)}
		}
		if target, err = w.follow(target, string(resp.Header.Peek("Location"))); err != nil {
			return rep, err
		}
	}
}

// do tries once more if the connection turns out to be closed, as a kept one is
// after the loader has restarted; the others that were kept go too.
func (w *webhook) do(req *fasthttp.Request, resp *fasthttp.Response, deadline time.Time) error {
	resp.Header.SetNoDefaultContentType(true)
	err := w.client.DoDeadline(req, resp, deadline)
	if errors.Is(err, fasthttp.ErrConnectionClosed) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) {
		w.client.CloseIdleConnections()
		err = w.client.DoDeadline(req, resp, deadline)
	}
	return err
}

func (w *webhook) follow(target, location string) (string, error) {
	next, err := url.Parse(w.origin + target)
	if err == nil {
		next, err = next.Parse(location)
	}
	if err != nil || location == "" || !sameOrigin(next, w.Origin) {
		return "", &Error{Reason: "the loader's redirect does not lead to its own origin, so it was not followed"}
	}
	return next.RequestURI(), nil
}

func (w *webhook) readValue(rep *reply, key string, resp *fasthttp.Response) error {
	rep.Key = key
	if err := rep.judgeValue(headers{&resp.Header}, w.Options); err != nil {
		return &Error{Reason: "the loader's reply has a bad header: " + err.Error()}
	}
	body := cmp.Or[io.Reader](resp.BodyStream(), http.NoBody)
	buf, err := w.Budget.ReadAll(body, int64(resp.Header.ContentLength()), w.MaxValue)
	switch {
	case errors.Is(err, transit.ErrTooLarge):
		return &Error{Reason: fmt.Sprintf("the loader's reply is too large: NEXCACHED_MAX_VALUE is %d bytes", w.MaxValue)}
	case errors.Is(err, transit.ErrBusy):
		return err
	case err != nil:
		return w.transferError("the loader's reply was cut off; look at the loader's log", err)
	}
	_, _ = body.Read(nil) // the connection is kept only once the body has said that it is over
	rep.Value, rep.release = buf.B, buf.Release
	return nil
}

// discardBody reads a short body away, so that its connection can be kept.
func discardBody(resp *fasthttp.Response) {
	if body := resp.BodyStream(); body != nil {
		_, _ = io.CopyN(io.Discard, body, 64<<10)
		_ = resp.CloseBodyStream()
	}
}

func (w *webhook) transferError(reason string, cause error) *Error {
	if os.IsTimeout(cause) || errors.Is(cause, os.ErrDeadlineExceeded) {
		return w.timedOut()
	}
	if _, ok := errors.AsType[*fasthttp.ErrSmallBuffer](cause); ok {
		return &Error{Reason: fmt.Sprintf("the loader's headers are over %d bytes", maxHeaders)}
	}
	return &Error{Reason: reason, Passing: true, cause: cause}
}

func (o *Options) timedOut() *Error {
	return &Error{Reason: fmt.Sprintf("the loader did not answer within NEXCACHED_LOADER_TIMEOUT (%s)", o.Timeout), Timeout: true, Passing: true}
}

// headers reads a reply's headers into strings of their own.
type headers struct{ *fasthttp.ResponseHeader }

// list joins the lines of one header.
func (h headers) list(name string) string {
	var joined strings.Builder
	for i, line := range h.PeekAll(name) {
		if i > 0 {
			joined.WriteString(", ")
		}
		joined.Write(line)
	}
	return joined.String()
}

func (h headers) tags() (cache.Tags, error) {
	return cache.ParseTags(h.list("Cache-Tag"), h.list("Surrogate-Key"))
}

func (h headers) setsCookie() bool {
	for range h.Cookies() {
		return true
	}
	return false
}
