package nexcached

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"
	"unicode"
)

const (
	maxIdleConns = 64
	// maxIdleTime is less than the time after which load balancers drop an idle connection, often without a word.
	maxIdleTime = 30 * time.Second
	// recentUse is how long after a request the server is trusted not to have closed its connection.
	recentUse = 10 * time.Millisecond
	// maxHead is less than the 16 KiB of request line and headers that the server takes. That leaves room for their
	// fixed text, and for what a proxy adds.
	maxHead = 15 << 10
)

type request struct {
	method, target string // the target is a path and a query, both escaped
	header         string // each line ends in CRLF
	body           []byte
	wait           time.Duration // how long a healthy cache may hold it
	once           bool          // it must not be sent twice
}

type reply struct {
	status int
	header http.Header
	body   []byte
}

type dialer interface {
	DialContext(ctx context.Context, network, address string) (net.Conn, error)
}

// A transport exchanges requests for replies, over connections that it keeps. Unlike http.Transport it does so on
// the caller's goroutine, which halves the time of a hit.
type transport struct {
	dialer           dialer
	network, address string
	header           string // is sent with every request
	timeout          time.Duration
	turns            turns
	health           health

	mu   sync.Mutex
	idle []*conn // the latest used is last
}

func newTransport(config Config) (*transport, error) {
	if strings.ContainsFunc(config.Token, unicode.IsControl) {
		return nil, errors.New("nexcached: the token holds a control character, such as a line break")
	}
	if config.Timeout < 0 {
		return nil, errors.New("nexcached: the timeout is negative")
	}
	t := &transport{timeout: cmp.Or(config.Timeout, time.Second), turns: turns{timed: make(chan struct{}, maxIdleConns/2)}}
	t.health.transport = t
	plain := &net.Dialer{Timeout: t.timeout}
	t.dialer = plain
	if config.Token != "" {
		t.header = "Authorization: Bearer " + config.Token + "\r\n"
	}

	path, isUnix := strings.CutPrefix(config.URL, "unix:")
	if isUnix {
		t.network, t.address = "unix", path
		t.header += "Host: localhost\r\n"
		return t, nil
	}
	origin := strings.TrimSuffix(cmp.Or(config.URL, "http://127.0.0.1:7070"), "/")
	u, err := url.Parse(origin)
	if err != nil || (origin != "http://"+u.Host && origin != "https://"+u.Host) {
		return nil, errors.New("nexcached: the URL must be http://host:port, https://host:port or unix:/path")
	}
	t.network, t.address = "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), u.Scheme))
	t.header += "Host: " + u.Host + "\r\n"
	if u.Scheme == "https" {
		t.dialer = &tls.Dialer{NetDialer: plain, Config: config.TLS}
	}
	return t, nil
}

// headFits reports whether the server takes a request's line and headers.
func (t *transport) headFits(req request) bool {
	return len(req.target)+len(t.header)+len(req.header) <= maxHead
}

// send returns a successful reply or a miss. Any other is an error.
func (t *transport) send(ctx context.Context, req request) (reply, error) {
	turn, err := t.turns.take(ctx)
	if err != nil {
		return reply{}, err
	}
	defer t.turns.end(turn)

	res, err := t.roundTrip(ctx, req)
	if err == nil {
		return res, checkStatus(res)
	}
	if left := contextError(ctx); left != nil {
		return reply{}, left
	}
	if isTimeout(err) {
		t.closeIdle() // whatever dropped this connection has dropped the others too
		t.health.noteSilence()
	}
	return reply{}, fmt.Errorf("%w: %w", ErrUnavailable, err)
}

// sendUnlessSilent is send for a request that is not worth waiting out a timeout.
func (t *transport) sendUnlessSilent(ctx context.Context, req request) (reply, error) {
	if t.health.skip() {
		return reply{}, errSilent
	}
	return t.send(ctx, req)
}

// contextError is ctx.Err, but does not wait for the context's timer. A dial, or a database driver, ends at the
// deadline by a timer of its own, which can be the first to fire.
func contextError(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok && ctx.Err() == nil && !time.Now().Before(deadline) {
		return context.DeadlineExceeded
	}
	return ctx.Err()
}

func isTimeout(err error) bool {
	var netErr net.Error
	return errors.As(err, &netErr) && netErr.Timeout()
}

func (t *transport) roundTrip(ctx context.Context, req request) (reply, error) {
	if ctx.Err() != nil {
		return reply{}, ctx.Err()
	}
	kept := t.take()
	if kept != nil {
		res, err := t.reuse(ctx, kept, req)
		if !errors.Is(err, errStale) {
			return res, err
		}
		t.closeIdle() // the others have been idle for longer
	}
	socket, err := t.dialer.DialContext(ctx, t.network, t.address)
	if err != nil {
		return reply{}, err
	}
	c := newConn(t, socket)
	defer t.keep(c)
	return c.exchange(ctx, req)
}

// errStale means that a kept connection is of no use, and that the request may be sent on a new one.
var errStale = errors.New("stale connection")

func (t *transport) reuse(ctx context.Context, c *conn, req request) (reply, error) {
	idleTime := time.Since(c.sent)
	if idleTime > maxIdleTime {
		c.close()
		return reply{}, errStale
	}
	defer t.keep(c)
	if req.once && idleTime > recentUse {
		// It can't be sent again, so let a harmless request find out whether the connection is still open.
		_, err := c.exchange(ctx, healthRequest)
		if isTimeout(err) {
			return reply{}, err
		}
		if !c.reusable {
			return reply{}, errStale
		}
	}
	res, err := c.exchange(ctx, req)
	if err != nil && !isTimeout(err) && !c.replying && !req.once {
		return reply{}, errStale
	}
	return res, err
}

func (t *transport) take() *conn {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.idle) == 0 {
		return nil
	}
	c := t.idle[len(t.idle)-1]
	t.idle = t.idle[:len(t.idle)-1]
	return c
}

// keep returns a connection to the pool, or closes it.
func (t *transport) keep(c *conn) {
	t.mu.Lock()
	kept := c.reusable && len(t.idle) < maxIdleConns
	if kept {
		t.idle = append(t.idle, c)
	}
	t.mu.Unlock()
	if !kept {
		c.close()
	}
}

func (t *transport) closeIdle() {
	for c := t.take(); c != nil; c = t.take() {
		c.close()
	}
}
