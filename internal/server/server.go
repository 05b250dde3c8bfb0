// Package server serves an http.Handler over HTTP/1.1, within limits on
// connections, memory and stalled transfers. It knows nothing of caches.
//
// A request passes through these files:
//
//	admit.go    a new connection gets a slot, or waits for one
//	conn.go     the connection waits for input, holding no buffers
//	worker.go   it borrows a worker, which runs the handler for each request
//	request.go  the head is read and checked; body.go reads the body
//	reply.go    the handler's reply is framed; output.go sends it
//	context.go  if the handler waits, its client is watched
//
// So that a request need allocate nothing, a handler only borrows the request and
// its strings, and must clone what it keeps. Request.Header is left empty: see
// ResponseWriter.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/semaphore"

	"github.com/nexcached/nexcached/internal/socket"
)

// StallTimeout is how long a transfer may make no progress.
const StallTimeout = 30 * time.Second

// Options configure a Server.
type Options struct {
	MaxConnections int
	StallTimeout   time.Duration
	// Memory is charged for the heap and stacks of connections and requests.
	Memory Memory
	// HeadMemory bounds what requests with long or many headers hold together.
	HeadMemory int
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
	arrivals chan *pendingConn
	refusing chan struct{} // one for each connection that is being refused
	heads    *semaphore.Weighted
	workers  workerPool
	done     chan struct{}

	pending  atomic.Int32 // connections that wait for a slot
	stopping atomic.Bool
	requests atomic.Uint64
	refusals atomic.Uint64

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
		arrivals: make(chan *pendingConn),
		refusing: make(chan struct{}, maxRefusing),
		heads:    semaphore.NewWeighted(int64(opts.HeadMemory)),
		done:     make(chan struct{}),
		conns:    map[*conn]struct{}{},
	}
	s.workers.server = s
	go s.admitPending()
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
			if idle := c.idleFor(clock()); idle > idleGrace || idle > 0 && c.used.Load() {
				c.closeWhenIdle()
			}
		}
		if open := len(s.slots) + int(s.pending.Load()); open == 0 || time.Now().After(end) {
			return open
		}
	}
}

func (s *Server) accept(ln *socket.Listener, handler http.Handler, config *tls.Config) {
	for {
		accepted, err := ln.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			s.opts.Log.Warn().Err(err).Msg("could not accept a connection")
			time.Sleep(250 * time.Millisecond)
		default:
			s.admit(&conn{server: s, socket: accepted, handler: handler, tlsConfig: config})
		}
	}
}

// serve runs a connection that has been given a slot.
func (s *Server) serve(c *conn) {
	defer func() { <-s.slots }()
	defer c.socket.Close()
	c.reserved, _ = ConnectionMemory(c.tlsConfig != nil)
	if !s.opts.Memory.TryReserve(c.reserved) {
		c.refuseForMemory()
		return
	}
	defer func() { s.opts.Memory.Release(c.reserved) }()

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
