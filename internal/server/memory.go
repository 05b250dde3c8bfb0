package server

import "errors"

// Memory is an account of Go heap and stacks, in bytes. Reserve must not wait.
type Memory interface {
	TryReserve(n int) bool
	Release(n int)
}

const (
	inputBuffer  = 4 << 10 // grows to maxHead for a head that needs it
	outputBuffer = 8 << 10

	// connMemory is an idle connection: its structures, and a stack that runs no
	// handler. That needs 4 KiB, but the runtime may start a goroutine with more.
	connMemory = 2<<10 + 8<<10
	// workerStack is what a handler is expected to grow a stack to.
	workerStack = 16 << 10
	// workerFixed adds the buffers, and 3 KiB of structures.
	workerFixed = workerStack + inputBuffer + outputBuffer + 3<<10
	// workerMemory adds an ordinary request's and reply's headers. Beyond that a worker
	// reserves more: see worker.reserve.
	workerMemory = workerFixed + 3<<10

	// tlsConnMemory is a tls.Conn, with the input buffer that a handshake leaves it.
	tlsConnMemory = tlsConnFixed + 4<<10
	tlsConnFixed  = 2 << 10
	// These are reserved during a handshake, and while a record is on its way out.
	handshakeMemory = 32 << 10
	recordMemory    = 18 << 10
)

var errMemory = errors.New("there is no memory for another request; retry shortly, or raise NEXCACHED_MAX_MEMORY")

// ConnectionMemory returns what an open connection reserves, and what it reserves
// on top of that while an ordinary request is in progress. Long headers, in a
// request or its reply, take more; so do a TLS handshake and long uploads over TLS.
func ConnectionMemory(tls bool) (idle, active int) {
	if tls {
		return connMemory + tlsConnMemory, workerMemory + recordMemory
	}
	return connMemory, workerMemory
}

// reserveTLSBuffer counts the buffer that TLS reads into, which grows to two or three
// times the longest record and never shrinks.
func (c *conn) reserveTLSBuffer(size int) bool {
	more := connMemory + tlsConnFixed + size - c.reserved
	if more <= 0 {
		return true
	}
	if !c.server.opts.Memory.TryReserve(more) {
		return false
	}
	c.reserved += more
	return true
}

// reserve makes the worker's reservation cover what it holds, and extra bytes that
// it is about to allocate. A worker keeps its buffers, so the reservation never
// falls until the pool stops it.
func (w *worker) reserve(extra int) bool {
	need := workerFixed + w.in.Size() - inputBuffer + w.reply.retained() + extra
	if w.request.heavy == 0 { // a heavy head has a reservation of its own
		need += w.request.parser.retained
	}
	if need <= w.reserved {
		return true
	}
	if !w.server.opts.Memory.TryReserve(need - w.reserved) {
		return false
	}
	w.reserved = need
	return true
}
