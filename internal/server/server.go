// Package server serves an http.Handler over HTTP/1.1, within limits on
// connections, memory and stalled transfers. It knows nothing of caches.
//
// A request passes through these files:
//
//	slots.go    a new connection gets a slot, or waits for one
//	conn.go     the connection waits for input, holding no buffers
//	pool.go     it borrows a worker, or waits its turn for one
//	worker.go   the worker runs the handler for each request
//	request.go  the head is read and checked; body.go reads the body
//	reply.go    the handler's reply is framed; output.go sends it
//	context.go  if the handler waits, its client is watched
//
// So that a request need allocate nothing, a handler only borrows the request and
// its strings, and must clone what it keeps. Request.Header is left empty: see
// ResponseWriter.
//
// A handler that is about to wait must call Done on its request's context. It may have
// one other goroutine read the body, until it returns; Close ends such a read.
package server

import (
	"context"
	"crypto/tls"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/nexcached/nexcached/internal/memory"
	"github.com/nexcached/nexcached/internal/socket"
)

// StallTimeout is how long a transfer may make no progress.
const StallTimeout = 30 * time.Second

// Options configure a Server.
type Options struct {
	MaxConnections int
	StallTimeout   time.Duration
	// The memory of open connections, of workers, and of what some requests need on top:
	// long headers, TLS handshakes and TLS records. Those who hold a worker wait for
	// Extras, so it must be a class of its own.
	Connections, Workers, Extras *memory.Class
	// DeeperStack is what handlers grow a stack by, beyond what WorkerMemory covers.
	DeeperStack int
	// ConnContext makes a parent for requests' contexts. Each is used by many
	// requests, one at a time.
	ConnContext func() context.Context
	Log         zerolog.Logger
	// LoggedHeader, if set, is a reply header that each request's debug line shows:
	// Cache-Status as cache_status.
	LoggedHeader string
}

// Server serves any number of listeners under one set of limits.
type Server struct {
	opts     Options
	slots    chan struct{} // one for each open connection
	refusing chan struct{} // one for each connection that is being refused
	workers  workerPool
	done     chan struct{}

	pending         atomic.Int32 // connections that wait for a slot
	overloadedUntil atomic.Int64 // the clock
	stopping        atomic.Bool
	requests        atomic.Uint64
	refusals        atomic.Uint64

	mu        sync.Mutex
	listeners []*socket.Listener
	conns     map[*conn]struct{}
}

// Stats are a Server's figures.
type Stats struct {
	Connections        int
	Requests, Refusals uint64
}

// New returns a Server, which must be shut down.
func New(opts Options) *Server {
	s := &Server{
		opts:     opts,
		slots:    make(chan struct{}, opts.MaxConnections),
		refusing: make(chan struct{}, maxRefusing),
		done:     make(chan struct{}),
		conns:    map[*conn]struct{}{},
	}
	s.workers = workerPool{server: s, all: map[*worker]struct{}{}, turn: make(chan struct{}, 1), changed: make(chan struct{}, 1)}
	go s.sweep()
	return s
}

// Listen binds a "tcp" or "unix" address.
func Listen(network, address string) (*socket.Listener, error) {
	return socket.Listen(network, address)
}

// Serve starts to serve ln, with TLS unless config is nil.
func (s *Server) Serve(ln *socket.Listener, handler http.Handler, config *tls.Config) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners = append(s.listeners, ln)
	go s.accept(ln, handler, config)
}

// Stats returns the current figures.
func (s *Server) Stats() Stats {
	return Stats{Connections: len(s.slots), Requests: s.requests.Load(), Refusals: s.refusals.Load()}
}

// Shutdown stops accepting, and waits up to timeout for the requests under way.
// It returns the number of connections that are still open; those that have
// a slot go on being served until the process ends.
func (s *Server) Shutdown(timeout time.Duration) int {
	s.stopping.Store(true)
	defer close(s.done)
	defer s.workers.close()
	s.mu.Lock()
	for _, ln := range s.listeners {
		_ = ln.Close() // there is nothing to do about a failure
	}
	s.mu.Unlock()
	for end := time.Now().Add(timeout); ; time.Sleep(2 * time.Millisecond) {
		for _, c := range s.openConns() {
			if idle := since(&c.idleSince, clock()); idle > idleGrace || idle > 0 && c.used.Load() {
				c.closeWhenIdle()
			}
		}
		if open := len(s.slots) + int(s.pending.Load()); open == 0 || time.Now().After(end) {
			return open
		}
	}
}

// serve runs a connection that has been given a slot.
func (s *Server) serve(c *conn) {
	defer func() { <-s.slots }()
	defer c.socket.Close()
	cost := ConnectionMemory(c.tlsConfig != nil)
	if !s.opts.Connections.TryReserve(cost) {
		c.refuseForMemory()
		return
	}
	defer s.opts.Connections.Release(cost)

	s.mu.Lock()
	s.conns[c] = struct{}{}
	s.mu.Unlock()

	c.run()

	s.mu.Lock()
	delete(s.conns, c)
	s.mu.Unlock()
}

func (s *Server) openConns() []*conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.AppendSeq(make([]*conn, 0, len(s.conns)), maps.Keys(s.conns))
}

// sweep does the periodic work, until the server is shut down.
func (s *Server) sweep() {
	watch, trim := time.Tick(watchInterval), time.Tick(trimInterval)
	for {
		select {
		case <-s.done:
			return
		case <-watch:
			s.watchClients()
		case <-trim:
			s.workers.trim()
		}
	}
}

var epoch = time.Now()

// clock is monotonic, above zero, and fits in an atomic integer.
func clock() time.Duration { return time.Since(epoch) }

// since returns the age of a reading of the clock, or zero if there is none.
func since(reading *atomic.Int64, now time.Duration) time.Duration {
	then := time.Duration(reading.Load())
	if then == 0 {
		return 0
	}
	return max(now-then, 1)
}
