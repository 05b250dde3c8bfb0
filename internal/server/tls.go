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

// handshake starts TLS, if the connection needs that. It returns socket.ErrWouldBlock
// if the client has yet to send anything.
func (w *worker) handshake() error {
	c, memory := w.conn, w.server.opts.Memory
	if c.tlsConfig == nil || c.tls != nil {
		return nil
	}
	if err := c.socket.Peek(); err != nil {
		return err
	}
	if !memory.TryReserve(handshakeMemory) {
		return errMemory
	}
	defer memory.Release(handshakeMemory)
	c.idleSince.Store(0)
	c.startTLS()
	err := c.tls.Handshake()
	if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.Conn != nil {
		c.tls, c.unread = nil, true
		w.out.write(problemReply(http.StatusBadRequest, "this port speaks TLS; use https://"))
	}
	return err
}

// writeTLS sends parts. Without the memory for a full record, it sends short ones.
func (c *conn) writeTLS(parts [][]byte) error {
	const fullRecord, shortRecord = 16 << 10, 1 << 10
	record, memory := shortRecord, c.server.opts.Memory
	if memory.TryReserve(recordMemory) {
		defer memory.Release(recordMemory)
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

func (c *conn) startTLS() { c.tls = tls.Server(&tlsTransport{conn: c}, c.tlsConfig) }

func (t *tlsTransport) Read(p []byte) (int, error) {
	beingRefused := t.conn.worker == nil
	if !beingRefused && !t.conn.reserveTLSBuffer(cap(p)) {
		return 0, errMemory
	}
	return t.conn.Read(p)
}

func (t *tlsTransport) Write(p []byte) (int, error) {
	t.single[0] = p
	err := t.conn.socket.Send(&t.vector, t.single[:], t.conn.timeout())
	t.single[0] = nil
	if err != nil {
		return 0, err
	}
	return len(p), nil
}

// SetWriteDeadline is called when TLS closes. Write has its own limit.
func (*tlsTransport) SetWriteDeadline(time.Time) error { return nil }
