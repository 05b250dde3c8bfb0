// Package server serves an http.Handler on fasthttp, at half the cost of
// net/http, within fixed limits on connections and on stalled transfers. It
// knows nothing of caches.
//
// The price is that a request's strings are borrowed: a handler must clone what
// it keeps after the reply is sent.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"github.com/valyala/fasthttp"
	"golang.org/x/sync/semaphore"
)

const (
	maxHeaders  = 16 << 10
	writeBuffer = 4 << 10

	// StallTimeout is how long a transfer may make no progress.
	StallTimeout = 30 * time.Second
)

// Options configure a Server.
type Options struct {
	MaxConnections int
	StallTimeout   time.Duration
	// LargeBody is the declared length above which the handler sees a request
	// before any of its body has come, so that it can refuse at once.
	LargeBody int
	// HeadMemory bounds what requests with long headers hold together.
	HeadMemory int
	// ConnContext makes the context that all requests on one connection share.
	ConnContext func() context.Context
	Log         zerolog.Logger
}

// Server serves any number of listeners under one set of limits.
type Server struct {
	opts     Options
	engine   *fasthttp.Server
	slots    chan struct{} // one for each open connection
	queue    chan *newcomer
	refusing chan struct{}
	heads    *semaphore.Weighted
	done     chan struct{}

	chunkTurn sync.Mutex // see body.readChunks

	waiting  atomic.Int32 // newcomers without a slot
	stopping atomic.Bool
	requests atomic.Uint64
	refusals atomic.Uint64

	mu        sync.Mutex
	listeners []net.Listener
	conns     map[*conn]struct{}
}

// Stats are a Server's figures.
type Stats struct {
	Connections        int
	Requests, Refusals uint64
}

// An endpoint is what a listener's connections are served with.
type endpoint struct {
	handler http.Handler
	tls     *tls.Config
}

// New returns a Server, which must be shut down.
func New(opts Options) *Server {
	s := &Server{
		opts:     opts,
		slots:    make(chan struct{}, opts.MaxConnections),
		queue:    make(chan *newcomer),
		refusing: make(chan struct{}, maxRefusing),
		heads:    semaphore.NewWeighted(int64(opts.HeadMemory)),
		done:     make(chan struct{}),
		conns:    map[*conn]struct{}{},
	}
	s.engine = &fasthttp.Server{
		Handler:        func(ctx *fasthttp.RequestCtx) { connOf(ctx.Conn()).exchange.serve(ctx) },
		ExpectHandler:  func(ctx *fasthttp.RequestCtx) int { return connOf(ctx.Conn()).exchange.rehearse(ctx) },
		HeaderReceived: s.headerReceived,
		ErrorHandler:   s.refuseMalformed,
		ConnState:      func(c net.Conn, state fasthttp.ConnState) { connOf(c).enter(state) },
		Concurrency:    2 * opts.MaxConnections, // never reached: its refusal is plain text

		ReadBufferSize:               maxHeaders,
		WriteBufferSize:              writeBuffer,
		StreamRequestBody:            true,
		MaxRequestBodySize:           1, // when streaming, only how much is copied ahead of the handler
		DisablePreParseMultipartForm: true,
		NoDefaultServerHeader:        true,
		NoDefaultContentType:         true,
		SecureErrorLogMessage:        true,
		LazyRequestTime:              true,
	}
	go s.admitQueued()
	go s.cutStalled()
	return s
}

// Serve starts to serve ln, with TLS unless config is nil.
func (s *Server) Serve(ln net.Listener, handler http.Handler, config *tls.Config) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners = append(s.listeners, ln)
	go s.accept(ln, &endpoint{handler, config})
}

// Stats returns the current figures.
func (s *Server) Stats() Stats {
	return Stats{Connections: len(s.slots), Requests: s.requests.Load(), Refusals: s.refusals.Load()}
}

// Shutdown stops accepting, and waits up to timeout for the requests under way.
// It returns the number of connections that are still open; they go on being
// served until the process ends.
func (s *Server) Shutdown(timeout time.Duration) int {
	s.stopping.Store(true)
	defer close(s.done)
	s.mu.Lock()
	for _, ln := range s.listeners {
		_ = ln.Close() // there is nothing to do about a failure
	}
	s.mu.Unlock()
	for end := time.Now().Add(timeout); ; time.Sleep(2 * time.Millisecond) {
		s.each(func(c *conn) {
			if since, idle := c.idleSince(); idle && (c.used.Load() || clock()-since > idleGrace) {
				c.closeIdle(since)
			}
		})
		if open := len(s.slots) + int(s.waiting.Load()); open == 0 || time.Now().After(end) {
			return open
		}
	}
}

func (s *Server) accept(ln net.Listener, at *endpoint) {
	for {
		socket, err := ln.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			s.opts.Log.Warn().Err(err).Msg("could not accept a connection")
			time.Sleep(250 * time.Millisecond)
		default:
			s.admit(socket, at)
		}
	}
}

// serve runs a connection that has been given a slot.
func (s *Server) serve(socket net.Conn, at *endpoint) {
	defer func() { <-s.slots }()
	c := newConn(s, socket, at)
	s.mu.Lock()
	s.conns[c] = struct{}{}
	s.mu.Unlock()

	c.run(func() {
		if at.tls == nil || c.handshake(at.tls) {
			_ = s.engine.ServeConn(&c.stream) // its errors are the client's, and may quote the request
		}
	})

	s.mu.Lock()
	delete(s.conns, c)
	s.mu.Unlock()
}

func (s *Server) each(visit func(*conn)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.conns {
		visit(c)
	}
}

// cutStalled does the work of deadlines, which would cost every request two timer updates.
func (s *Server) cutStalled() {
	for tick := time.Tick(s.opts.StallTimeout / 30); ; {
		select {
		case <-s.done:
			return
		case <-tick:
			s.each(func(c *conn) { c.inspect(s.opts.StallTimeout) })
		}
	}
}

var epoch = time.Now()

// clock is monotonic, and above zero.
func clock() time.Duration { return time.Since(epoch) }
