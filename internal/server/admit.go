package server

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nexcached/nexcached/internal/socket"
	"github.com/nexcached/nexcached/internal/transit"
)

const (
	// idleGrace keeps a connection that is between two requests from being closed
	// under its client. One that has had none gets longer: no client retries that.
	idleGrace   = 100 * time.Millisecond
	unusedGrace = time.Second

	maxNewcomers = 1024 // any more wait in the kernel's backlog
	maxRefusing  = 8
)

// A newcomer is a connection that waits for a slot.
type newcomer struct {
	socket   net.Conn
	at       *endpoint
	deadline time.Duration
	spoke    bool
}

// speaks reports whether the client has sent something yet.
func (n *newcomer) speaks() bool {
	n.spoke = n.spoke || peek(socket.Raw(n.socket)) == nil
	return n.spoke
}

// peek returns nil if the client has sent something, and io.EOF if it has hung up instead.
func peek(raw syscall.RawConn) (err error) {
	var n int
	if closed := raw.Control(func(fd uintptr) { n, _, err = unix.Recvfrom(int(fd), make([]byte, 1), unix.MSG_PEEK) }); closed != nil {
		return closed
	}
	if err == nil && n == 0 {
		return io.EOF
	}
	return err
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
	s.queue <- &newcomer{socket: socket, at: at, deadline: clock() + transit.Patience}
}

// admitQueued gives each slot that comes free to the first newcomer that has a
// request. While any waits, busy connections are told to close after their reply
// (see exchange.finish), and idle ones are closed.
func (s *Server) admitQueued() {
	var (
		line []*newcomer
		tick <-chan time.Time
	)
	for {
		queue, slots := s.queue, s.slots
		switch {
		case len(line) == 0:
			slots = nil
		case len(line) == maxNewcomers:
			queue = nil
		}
		if tick == nil && len(line) > 0 {
			tick = time.After(idleGrace / 10)
		}
		select {
		case <-s.done:
			return
		case n := <-queue:
			if line = append(line, n); len(line) == 1 {
				line = s.makeRoom(line)
			}
		case <-tick:
			line, tick = s.makeRoom(line), nil
		case slots <- struct{}{}:
			i := max(0, slices.IndexFunc(line, func(n *newcomer) bool { return n.spoke }))
			go s.serve(line[i].socket, line[i].at)
			line = slices.Delete(line, i, i+1)
			s.waiting.Add(-1)
		}
	}
}

// makeRoom closes an idle connection for each newcomer, and refuses those whose
// time is up. A silent newcomer displaces nobody until then: clients open many
// connections before they use any, and don't retry when one is closed unused.
func (s *Server) makeRoom(line []*newcomer) []*newcomer {
	anyIdle := true
	return slices.DeleteFunc(line, func(n *newcomer) bool {
		late := clock() >= n.deadline
		if n.speaks() || late {
			anyIdle = anyIdle && s.closeLongestIdle()
		}
		if !late || anyIdle {
			return false
		}
		s.refuse(n)
		s.waiting.Add(-1)
		return true
	})
}

func (s *Server) closeLongestIdle() bool {
	var longest *conn
	now := clock()
	earliest := now - idleGrace
	s.each(func(c *conn) {
		if since, idle := c.idleSince(); idle && since < earliest && (c.used.Load() || now-since > unusedGrace) {
			longest, earliest = c, since
		}
	})
	return longest != nil && longest.closeIdle(earliest)
}

// refuse answers 503. Only a few refusals run at once, since each costs memory;
// when many do, they are quick about it.
func (s *Server) refuse(n *newcomer) {
	s.refusals.Add(1)
	patience := lingerQuiet
	switch {
	case !n.spoke:
		patience = 0
	case len(s.refusing) > maxRefusing/2:
		patience = 20 * time.Millisecond
	}
	s.refusing <- struct{}{}
	go func() {
		defer func() { <-s.refusing }()
		stream := n.socket
		if n.at.tls != nil && n.spoke {
			stream = tls.Server(n.socket, n.at.tls)
		}
		_ = n.socket.SetDeadline(time.Now().Add(patience + 50*time.Millisecond))
		writeProblem(stream, http.StatusServiceUnavailable, fmt.Sprintf(
			"all %d connections are busy; retry shortly, or raise NEXCACHED_MAX_CONNECTIONS", s.opts.MaxConnections))
		linger(n.socket, patience)
		_ = n.socket.Close()
	}()
}
