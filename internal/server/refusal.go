package server

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/nexcached/nexcached/internal/memory"
	"github.com/nexcached/nexcached/internal/problem"
	"github.com/nexcached/nexcached/internal/socket"
)

const (
	// maxRefusing is how many connections are refused at once. Each costs memory that is
	// not reserved, which the refusal may be for want of.
	maxRefusing = 8

	lingerQuiet = time.Second

	noMemory = "there is no memory for another request; retry shortly, or raise NEXCACHED_MAX_MEMORY"
)

var errPanic = errors.New("a fault in nexcached itself; its log has the details")

// explain gives the status and the detail for a request that no handler answers.
func (w *worker) explain(err error) (status int, detail string) {
	switch {
	case errors.Is(err, memory.ErrBusy):
		w.server.refusals.Add(1)
		return http.StatusServiceUnavailable, noMemory
	case errors.Is(err, errTooLong), errors.Is(err, errTooMany):
		return http.StatusRequestHeaderFieldsTooLarge, err.Error()
	case errors.Is(err, ErrStalled):
		return http.StatusRequestTimeout, ErrStalled.Error() + "; send it again"
	case errors.Is(err, errFraming), errors.Is(err, errNoLength), errors.Is(err, errTarget):
		return http.StatusBadRequest, err.Error()
	}
	return http.StatusBadRequest, errMalformed.Error()
}

// refuse makes a problem the connection's last reply.
func (w *worker) refuse(status int, detail string) {
	text := problemReply(status, detail)
	if w.request.Method == http.MethodHead {
		text = text[:bytes.Index(text, []byte("\r\n\r\n"))+len("\r\n\r\n")]
	}
	w.out.writeStatusLine(text)
	w.conn.unread = true
}

// problemReply returns a whole reply that closes its connection.
func problemReply(status int, detail string) []byte {
	text := appendDateLine(appendStatusLine(nil, status), time.Now())
	for name, value := range problem.Headers(status) {
		text = fmt.Appendf(text, "%s: %s\r\n", name, value)
	}
	body := problem.Body(status, detail)
	return fmt.Appendf(text, "Content-Length: %d\r\nX-Content-Type-Options: nosniff\r\nConnection: close\r\n\r\n%s", len(body), body)
}

func (c *conn) refuseForMemory() {
	c.server.refusing <- struct{}{}
	c.refuse(noMemory)
	<-c.server.refusing
}

// refuse answers 503 to a connection that has no worker, without reading its request.
// The caller holds a place in Server.refusing; when most are taken, it is quick.
func (c *conn) refuse(detail string) {
	c.server.refusals.Add(1)
	quiet := lingerQuiet
	if len(c.server.refusing) > maxRefusing/2 {
		quiet = 20 * time.Millisecond
	}
	c.idleSince.Store(0)
	c.cutoff = time.Now().Add(quiet + 50*time.Millisecond)
	if c.tlsConfig != nil && c.tls == nil {
		c.startTLS()
	}
	_ = c.write(new(socket.Vector), [][]byte{problemReply(http.StatusServiceUnavailable, detail)}) // a client that has gone needs no reply
	c.closeWrite()
	c.linger(quiet)
}

// discarded is written by all lingering connections at once, and never read.
var discarded [32 << 10]byte

// linger reads away what a client still sends after its last reply, until it has been
// quiet for a while or has taken five times that. To close with input unread would
// reset the connection, and the client could lose the reply.
func (c *conn) linger(quiet time.Duration) {
	c.tls = nil // frees its buffers
	c.idleSince.Store(0)
	for end := time.Now().Add(5 * quiet); time.Now().Before(end); {
		c.cutoff = time.Now().Add(quiet)
		if _, err := c.Read(discarded[:]); err != nil {
			return
		}
	}
}
