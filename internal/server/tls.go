package server

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/nexcached/nexcached/internal/socket"
)

// These are reserved during a handshake, and while a long record is on its way out.
const (
	handshakeMemory = 32 << 10
	recordMemory    = 18 << 10
)

var errLongHandshake = errors.New("the TLS handshake is too long")

// secured is every Request.TLS. Nothing needs more than that it is there.
var secured = &tls.ConnectionState{HandshakeComplete: true}

// A tlsConn is a connection's TLS.
type tlsConn struct {
	*tls.Conn
	input       tlsInput
	established bool
}

func (c *conn) startTLS() {
	c.tls = &tlsConn{Conn: tls.Server(&tlsTransport{conn: c}, c.tlsConfig)}
	c.tls.input = newTLSInput(c.tls.Conn)
}

// handshake starts TLS, if the connection needs that. It returns socket.ErrWouldBlock
// if the client has yet to send anything.
func (w *worker) handshake() error {
	c := w.conn
	if c.tlsConfig == nil || c.tls != nil {
		return nil
	}
	if err := c.socket.Peek(); err != nil {
		return err
	}
	c.idleSince.Store(0)
	if err := w.reserve(handshakeMemory); err != nil {
		return err
	}
	defer w.server.opts.Extras.Release(handshakeMemory)
	c.startTLS()
	err := c.tls.Handshake()
	c.tls.established = err == nil
	c.headSince.Store(0)
	if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.Conn != nil {
		c.tls, c.unread = nil, true
		w.out.write(problemReply(http.StatusBadRequest, "this port speaks TLS; use https://"))
	}
	return err
}

func (w *worker) readTLS(p []byte) (int, error) {
	n, err := w.conn.tls.Read(p)
	switch {
	case !errors.Is(err, errLongRecord):
		return n, err
	case n > 0:
		return n, nil
	}
	if err := w.growTLSInput(); err != nil {
		return 0, err
	}
	return w.conn.tls.Read(p)
}

// writeTLS sends parts. Without the memory for a full record, it sends short ones.
func (c *conn) writeTLS(parts [][]byte) error {
	const fullRecord, shortRecord = 16 << 10, 2 << 10
	record, extras := shortRecord, c.server.opts.Extras
	if slices.ContainsFunc(parts, func(p []byte) bool { return len(p) > shortRecord }) && extras.TryReserve(recordMemory) {
		defer extras.Release(recordMemory)
		record = fullRecord
	}
	for _, part := range parts {
		for p := range slices.Chunk(part, record) {
			if _, err := c.tls.Write(p); err != nil {
				return err
			}
		}
	}
	return nil
}

// A tlsTransport is the net.Conn under TLS, which uses only these methods.
type tlsTransport struct {
	net.Conn // nil

	conn *conn

	// What Write would otherwise allocate.
	single [1][]byte
	vector socket.Vector
}

func (t *tlsTransport) Read(p []byte) (int, error) {
	switch state := t.conn.tls; {
	case state.input.messages.Cap() > maxHandshake, !state.established && state.input.records.Cap() > maxHandshake:
		return 0, errLongHandshake
	case state.established && state.input.outgrown():
		return 0, errLongRecord
	}
	return t.conn.Read(p)
}

func (t *tlsTransport) Write(p []byte) (int, error) {
	t.single[0] = p
	err := t.conn.send(&t.vector, t.single[:])
	t.single[0] = nil
	if err != nil {
		return 0, err
	}
	return len(p), nil
}

// SetWriteDeadline is called when TLS closes. Write has its own limit.
func (*tlsTransport) SetWriteDeadline(time.Time) error { return nil }
