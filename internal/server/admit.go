package server

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/nexcached/nexcached/internal/transit"
)

const (
	// idleGrace keeps a connection that is between two requests, or has only just
	// opened, from being closed under its client.
	idleGrace = 100 * time.Millisecond

	maxNewcomers = 1024 // any more wait in the kernel's backlog
	maxRefusing  = 8
)

// A newcomer is a connection that waits for a slot.
type newcomer struct {
	socket   net.Conn
	at       *endpoint
	deadline time.Duration
}

func (s *Server) admit(socket net.Conn, at *endpoint) {
	if s.waiting.Load() == 0 {
		select {
		case s.slots <- struct{}{}:
			go s.serve(socket, at)
			return
		default:
		}
	}
	s.waiting.Add(1)
	s.queue <- newcomer{socket, at, clock() + transit.Patience}
}

// admitQueued serves newcomers in order. While any waits, busy connections are
// also told to close after their reply: see exchange.finish.
func (s *Server) admitQueued() {
	for {
		select {
		case <-s.done:
			return
		case n := <-s.queue:
			if s.awaitSlot(n.deadline) {
				go s.serve(n.socket, n.at)
			} else {
				s.refuse(n)
			}
			s.waiting.Add(-1)
		}
	}
}

func (s *Server) awaitSlot(deadline time.Duration) bool {
	for {
		select {
		case s.slots <- struct{}{}:
			return true
		default:
		}
		if !s.closeLongestIdle() && clock() >= deadline {
			return false
		}
		select {
		case s.slots <- struct{}{}:
			return true
		case <-time.After(idleGrace / 10):
		}
	}
}

func (s *Server) closeLongestIdle() bool {
	var longest *conn
	earliest := clock() - idleGrace
	s.each(func(c *conn) {
		if since, idle := c.idleSince(); idle && since < earliest {
			longest, earliest = c, since
		}
	})
	return longest != nil && longest.closeIdle(earliest)
}

// refuse answers 503. Only a few refusals run at once, since each costs memory;
// while more wait, they are quick about it.
func (s *Server) refuse(n newcomer) {
	s.refusals.Add(1)
	patience := lingerQuiet
	if len(s.queue) > maxRefusing {
		patience = 20 * time.Millisecond
	}
	s.refusing <- struct{}{}
	go func() {
		defer func() { <-s.refusing }()
		var resp fasthttp.Response
		setProblem(&resp, http.StatusServiceUnavailable, fmt.Sprintf(
			"all %d connections are busy; retry shortly, or raise NEXCACHED_MAX_CONNECTIONS", s.opts.MaxConnections))
		resp.SetConnectionClose()
		stream := n.socket
		if n.at.tls != nil {
			stream = tls.Server(n.socket, n.at.tls)
		}
		_ = n.socket.SetDeadline(time.Now().Add(lingerQuiet))
		_, _ = resp.WriteTo(stream) // a client that has gone needs no reply
		linger(n.socket, patience)
		_ = n.socket.Close()
	}()
}
