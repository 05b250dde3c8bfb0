package server

import (
	"sync"

	"github.com/nexcached/nexcached/internal/socket"
	"github.com/nexcached/nexcached/internal/view"
)

// An output gathers short writes in a buffer, and sends long ones from where they
// lie. After a failure it drops what it is given.
type output struct {
	worker *worker

	// mu is needed only while a handler runs, when the sweep may write too: see conn.watch.
	mu     sync.Mutex
	buffer []byte
	err    error

	replying     bool // the current reply's head has been written
	chunked      bool // and says that its body comes in chunks
	hasFirstByte bool // the first byte of the next status line or chunk has been written ahead

	parts  [][]byte
	vector socket.Vector
}

func (o *output) write(p []byte) {
	if len(p) <= cap(o.buffer)-len(o.buffer) {
		o.buffer = append(o.buffer, p...)
		return
	}
	o.send(p)
}

func (o *output) writeString(s string) { o.write(view.Bytes(s)) }

// writeParts writes parts, of size bytes in all.
func (o *output) writeParts(parts [][]byte, size int) {
	if size > cap(o.buffer)-len(o.buffer) {
		o.send(parts...)
		return
	}
	for _, p := range parts {
		o.buffer = append(o.buffer, p...)
	}
}

// writeFirstByte writes a byte that is right whatever follows: that which begins a
// status line, or a leading zero of a chunk's size.
func (o *output) writeFirstByte() {
	switch {
	case o.hasFirstByte || len(o.buffer) > 0:
	case !o.replying:
		o.buffer, o.hasFirstByte = append(o.buffer, 'H'), true
	case o.chunked:
		o.buffer, o.hasFirstByte = append(o.buffer, '0'), true
	}
}

// writeStatusLine writes text that begins with a status line.
func (o *output) writeStatusLine(text []byte) {
	if o.hasFirstByte {
		text, o.hasFirstByte = text[1:], false
	}
	o.write(text)
}

func (o *output) flush() error {
	if o.worker.conn.running.Load() == nil {
		o.mu.Lock()
	} else if !o.mu.TryLock() {
		return nil // the handler is writing, and may be stuck until its client has been read from
	}
	defer o.mu.Unlock()
	if len(o.buffer) > 0 {
		o.send()
	}
	return o.err
}

// gatherParts is how many parts are sent along with the buffer, at a time.
const gatherParts = 63

// send sends the buffer, and then parts.
func (o *output) send(parts ...[]byte) {
	c := o.worker.conn
	for o.err == nil && (len(o.buffer) > 0 || len(parts) > 0) {
		n := min(len(parts), gatherParts)
		o.parts = append(append(o.parts[:0], o.buffer), parts[:n]...)
		o.err = c.write(&o.vector, o.parts)
		clear(o.parts)
		o.buffer, parts = o.buffer[:0], parts[n:]
	}
	o.buffer = o.buffer[:0]
	if o.err == nil {
		return
	}
	if ctx := c.running.Load(); ctx != nil {
		ctx.cancel(ErrClientGone)
	}
}

// close sends what is left and the end of the stream, and readies the output for another connection.
func (o *output) close() {
	c := o.worker.conn
	o.vector.Last = true
	o.send()
	o.vector.Last = false
	if o.err == nil {
		c.closeWrite()
	}
	o.err, o.replying, o.hasFirstByte = nil, false, false
}

func (c *conn) write(v *socket.Vector, parts [][]byte) error {
	if c.tls != nil {
		return c.writeTLS(parts)
	}
	return c.send(v, parts)
}

func (c *conn) closeWrite() {
	if c.tls != nil {
		_ = c.tls.CloseWrite() // the client may have gone
	}
	c.socket.CloseWrite()
}
