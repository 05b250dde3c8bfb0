package server

import (
	"crypto/tls"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/nexcached/nexcached/internal/socket"
)

// recheckAfter is how soon an idle connection is read again: see conn.becomeIdle.
const recheckAfter = time.Second

var errAbandoned = errors.New("the rest of the request is not waited for")

// A conn is an open connection. Between requests it is little more than a socket
// and a goroutine with a shallow stack; a worker does the rest.
type conn struct {
	server    *Server
	socket    *socket.Conn
	handler   http.Handler
	tlsConfig *tls.Config
	tls       *tlsConn // nil until the handshake begins
	worker    *worker  // nil between requests

	// What other goroutines look at.
	idleSince  atomic.Int64                   // the clock; zero during a request
	headSince  atomic.Int64                   // the clock; zero unless a handshake or a head is coming in parts
	used       atomic.Bool                    // it has carried a request
	closing    atomic.Bool                    // it is to close instead of being idle
	bodyClosed atomic.Bool                    // the handler wants no more of its request's body
	running    atomic.Pointer[requestContext] // nil unless a handler runs

	drained   bool // the last read took all that the kernel had
	recheckAt time.Duration
	cutoff    time.Time // if set, when all waiting ends
	pollErr   error
	unread    bool // the client may still be sending
	starved   bool // there was no memory to read its request
}

// run serves requests until the connection is to be closed.
func (c *conn) run() {
	c.idleSince.Store(int64(clock()))
	c.pollErr = c.socket.Watch(c.step)
	for c.worker != nil { // the poller has failed in mid-request, which the worker must be told
		c.step()
	}
	switch {
	case c.starved:
		c.refuseForMemory()
	case c.unread:
		c.linger(lingerQuiet)
	}
}

// step runs a worker until it needs more input, and reports whether the connection is done.
func (c *conn) step() (done bool) {
	c.drained = false
	if c.worker == nil {
		c.worker = c.server.workers.get()
	}
	if c.worker == nil {
		if err := c.socket.Peek(); err != nil {
			return !errors.Is(err, socket.ErrWouldBlock) || c.closing.Load()
		}
		c.idleSince.Store(0)
		c.worker = c.server.workers.await()
	}
	if c.worker == nil {
		c.starved = true
		return true
	}
	state := c.worker.resume(c)
	if state != blocked {
		c.server.workers.put(c.worker, c.closing.Load())
		c.worker = nil
	}
	return state == finished
}

// becomeIdle is called when all requests have been answered.
//
// If a client's FIN arrives together with its request, the socket becomes ready only
// once, and the read that returns the request does not report the FIN. A second read
// would, but costs a tenth of a hit, so it is put off and shared by many requests.
func (c *conn) becomeIdle() {
	if c.idleSince.Load() != 0 {
		return
	}
	now := clock()
	c.idleSince.Store(int64(now))
	if now >= c.recheckAt {
		c.recheckAt = now + recheckAfter
		c.socket.WakeAt(epoch.Add(c.recheckAt))
	}
}

// closeWhenIdle closes the connection now, or after the reply to a request whose head has come.
func (c *conn) closeWhenIdle() {
	c.closing.Store(true)
	c.socket.WakeAt(epoch)
}

// Read waits only during a request. Between requests it returns socket.ErrWouldBlock
// instead, with no system call if the last read left nothing.
func (c *conn) Read(p []byte) (int, error) {
	idle := c.idleSince.Load() != 0
	if idle && c.drained {
		return 0, socket.ErrWouldBlock
	}
	var deadline time.Time
	for c.pollErr == nil {
		n, err := c.socket.Receive(p)
		c.drained = n < len(p)
		if idle || !errors.Is(err, socket.ErrWouldBlock) {
			return n, err
		}
		if deadline.IsZero() {
			deadline = time.Now().Add(c.timeout())
		}
		if time.Now().After(deadline) {
			return 0, ErrStalled
		}
		if err := c.awaitInput(deadline); err != nil {
			return 0, err
		}
	}
	return 0, c.pollErr
}

// awaitInput returns when input may have come, or at the deadline.
func (c *conn) awaitInput(deadline time.Time) error {
	c.recheckAt = 0
	c.socket.WakeAt(deadline)
	if c.worker == nil {
		c.pollErr = c.socket.Watch(func() bool {
			c.socket.WakeAt(deadline)
			return !errors.Is(c.socket.Peek(), socket.ErrWouldBlock) || time.Now().After(deadline)
		})
		return nil
	}
	// Whoever sets one of these flags calls WakeAt afterwards. So either the flag is seen
	// here, or that call comes after the one above, and ends the wait.
	inHead := c.running.Load() == nil
	if c.bodyClosed.Load() || inHead && c.closing.Load() && c.headSince.Load() != 0 {
		return errAbandoned
	}
	if inHead {
		c.headSince.CompareAndSwap(0, int64(clock()))
	}
	// Handshakes take turns, or a crowd that connects at once would evict entries.
	if c.tls == nil || c.tls.established {
		c.worker.markSlow()
	}
	c.worker.yield(blocked)
	return nil
}

// send writes all of parts to the socket.
func (c *conn) send(v *socket.Vector, parts [][]byte) error {
	rest, err := c.socket.TrySend(v, parts)
	if !errors.Is(err, socket.ErrWouldBlock) {
		return err
	}
	if c.worker != nil {
		c.worker.markSlow()
	}
	return c.socket.Send(v, rest, c.timeout())
}

// timeout is how long a wait that begins now may last.
func (c *conn) timeout() time.Duration {
	if !c.cutoff.IsZero() {
		return time.Until(c.cutoff)
	}
	return c.server.opts.StallTimeout
}
