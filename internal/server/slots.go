package server

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/nexcached/nexcached/internal/socket"
)

const (
	// patience is how long a connection waits for a slot or a worker while none comes free.
	patience = 2 * time.Second
	// retryInterval is how often it looks again for a connection to displace.
	retryInterval = 10 * time.Millisecond

	// headGrace is how long a client may take over a handshake or a request's head.
	headGrace = 500 * time.Millisecond
	// idleGrace keeps a connection that is between two requests from being closed
	// under its client. One that has had none gets longer: no client retries that.
	idleGrace   = 100 * time.Millisecond
	unusedGrace = time.Second
	// waitGrace is how long a request may wait, so that a crowd on a healthy origin just queues.
	waitGrace = time.Second
	// overloadPeriod is how long waits have no grace once one has outlasted its own.
	// Otherwise the grace would cap the rate of new connections, hits included.
	overloadPeriod = 3 * time.Second
)

// accept gives each new connection a slot. While one waits for that, those behind it
// wait in the kernel's backlog, where they take no memory and no descriptor.
func (s *Server) accept(ln *socket.Listener, handler http.Handler, config *tls.Config) {
	var stuckSince time.Duration // when the backlog stopped moving; zero while it moves
	for {
		accepted, wasEmpty, err := ln.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			s.opts.Log.Warn().Err(err).Msg("could not accept a connection")
			time.Sleep(250 * time.Millisecond)
			continue
		}
		c := &conn{server: s, socket: accepted, handler: handler, tlsConfig: config}
		admitted := s.trySlot()
		if !admitted {
			if wasEmpty || stuckSince == 0 {
				stuckSince = clock()
			}
			admitted = s.awaitSlot(stuckSince + patience)
		}
		if admitted {
			stuckSince = 0
			go s.serve(c)
		} else {
			s.refuseSlot(c)
		}
	}
}

func (s *Server) trySlot() bool {
	select {
	case s.slots <- struct{}{}:
		return true
	default:
		return false
	}
}

// awaitSlot displaces a connection if it can. Meanwhile busy connections close after
// their reply: see reply.writeHead.
func (s *Server) awaitSlot(deadline time.Duration) bool {
	s.pending.Add(1)
	defer s.pending.Add(-1)
	for {
		pause := retryInterval
		switch {
		case s.closeSlowestHead() || s.closeLongestIdle() || s.endLongestWait(ErrOverloaded):
			pause = idleGrace // time for it to go, before another is displaced
		case clock() > deadline:
			return false
		}
		select {
		case s.slots <- struct{}{}:
			return true
		case <-time.After(pause):
		}
	}
}

func (s *Server) refuseSlot(c *conn) {
	s.refusing <- struct{}{}
	go func() {
		c.refuse(fmt.Sprintf("all %d connections are busy; retry shortly, or raise NEXCACHED_MAX_CONNECTIONS", s.opts.MaxConnections))
		c.socket.Close()
		<-s.refusing
	}()
}

// longest returns the connection whose age is the greatest, if that is over grace.
func (s *Server) longest(grace time.Duration, age func(c *conn, now time.Duration) time.Duration) (found *conn, greatest time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := clock()
	for c := range s.conns {
		if a := age(c, now); a > max(grace, greatest) && !c.closing.Load() {
			found, greatest = c, a
		}
	}
	return found, greatest
}

func (s *Server) closeSlowestHead() bool {
	c, _ := s.longest(headGrace, func(c *conn, now time.Duration) time.Duration { return since(&c.headSince, now) })
	if c != nil {
		c.closeWhenIdle()
	}
	return c != nil
}

func (s *Server) closeLongestIdle() bool {
	c, _ := s.longest(idleGrace, func(c *conn, now time.Duration) time.Duration {
		if idle := since(&c.idleSince, now); c.used.Load() || idle > unusedGrace {
			return idle
		}
		return 0
	})
	if c != nil {
		c.closeWhenIdle()
	}
	return c != nil
}

// endLongestWait has the request that has waited longest answer at once.
func (s *Server) endLongestWait(cause error) bool {
	grace := waitGrace
	if s.overloaded() {
		grace = 0
	}
	c, waited := s.longest(grace, func(c *conn, now time.Duration) time.Duration { return c.running.Load().waitingFor(now) })
	if c == nil {
		return false
	}
	if waited > waitGrace {
		s.overloadedUntil.Store(int64(clock() + overloadPeriod))
	}
	request := c.running.Load()
	c.closeWhenIdle()
	if request.waitingFor(clock()) > 0 { // else it has ended meanwhile
		request.cancel(cause)
		s.refusals.Add(1)
	}
	return true
}

func (s *Server) overloaded() bool { return clock() < time.Duration(s.overloadedUntil.Load()) }
