package server

import (
	"bytes"
	"crypto/tls"
	"reflect"
	"sync"
	"syscall"
	"unsafe"
)

const (
	shortRecords = 4 << 10
	// longRecords is over twice the longest record, so a bytes.Buffer never outgrows it.
	longRecords = 40 << 10
	// maxHandshake bounds each of the two buffers that a handshake's messages pass through.
	maxHandshake = 16 << 10
)

// errLongRecord is temporary, so the tls.Conn that gets it stays usable.
var errLongRecord error = syscall.EINTR

var longRecordBuffers = sync.Pool{New: func() any { return new([longRecords]byte) }}

// A tlsInput manages the input buffers of a tls.Conn, which grow with the longest record
// and never shrink: 500 idle connections that had each uploaded once held 27% of a
// sidecar's entries. crypto/tls has no way to free them, so they are reached by unsafe.
type tlsInput struct {
	records  *bytes.Buffer // as they came
	plain    *bytes.Reader // points into records
	messages *bytes.Buffer // of handshakes

	short    []byte
	long     *[longRecords]byte // nil unless it is reserved
	usesLong bool
}

func newTLSInput(c *tls.Conn) tlsInput {
	in := tlsInput{
		records: fieldOf[bytes.Buffer](c, "rawInput"), plain: fieldOf[bytes.Reader](c, "input"), messages: fieldOf[bytes.Buffer](c, "hand"),
		short: make([]byte, shortRecords),
	}
	if in.records == nil || in.plain == nil || in.messages == nil {
		// Another version of Go has other fields, and is left to keep its own buffers.
		in.records, in.plain, in.messages = new(bytes.Buffer), new(bytes.Reader), new(bytes.Buffer)
	}
	in.moveTo(in.short)
	return in
}

// fieldOf returns nil if there is no such field.
func fieldOf[T bytes.Buffer | bytes.Reader](c *tls.Conn, name string) *T {
	field, found := reflect.TypeFor[tls.Conn]().FieldByName(name)
	if !found || field.Type != reflect.TypeFor[T]() {
		return nil
	}
	return (*T)(unsafe.Add(unsafe.Pointer(c), field.Offset))
}

// moveTo must be called between reads, when all that was decrypted has been taken.
func (in *tlsInput) moveTo(buffer []byte) {
	*in.records = *bytes.NewBuffer(append(buffer[:0], in.records.Bytes()...))
	in.plain.Reset(nil)
}

// outgrown reports whether TLS has made itself a buffer that is not reserved.
func (in *tlsInput) outgrown() bool { return !in.usesLong && in.records.Cap() > shortRecords }

// growTLSInput waits for a buffer that holds the longest record.
func (w *worker) growTLSInput() error {
	in := &w.conn.tls.input
	in.moveTo(in.short) // what TLS has made is garbage during the wait
	if err := w.reserveLongRecords(); err != nil {
		return err
	}
	in.moveTo(in.long[:])
	in.usesLong = true
	return nil
}

// reserveLongRecords is also called before a long body is read, whose first records may be short:
//
//  1. One upload gets memory for its body, and then waits for this buffer.
//  2. The others have this buffer, and wait for memory for their bodies.
//  3. None goes on, until some are refused.
func (w *worker) reserveLongRecords() error {
	in := &w.conn.tls.input
	if in.long != nil {
		return nil
	}
	if err := w.reserve(longRecords); err != nil {
		return err
	}
	in.long = longRecordBuffers.Get().(*[longRecords]byte)
	return nil
}

// shrinkTLSInput readies a connection for being idle. It reports false if the
// connection is in the middle of a long record.
func (c *conn) shrinkTLSInput() bool {
	if c.tls == nil {
		return true
	}
	in := &c.tls.input
	if in.records.Len() > shortRecords || in.messages.Len() > 0 {
		return false
	}
	*in.messages = bytes.Buffer{}
	if in.records.Cap() > shortRecords {
		in.moveTo(in.short)
	}
	if in.long != nil {
		longRecordBuffers.Put(in.long)
		in.long, in.usesLong = nil, false
		c.server.opts.Extras.Release(longRecords)
	}
	return true
}

// dropTLSInput is for a connection from which no more requests are read.
func (c *conn) dropTLSInput() {
	if c.tls != nil {
		c.tls.input.records.Reset()
		c.tls.input.messages.Reset()
		c.shrinkTLSInput()
	}
}
