package server

import (
	"bytes"
	"errors"
	"net"
	"sync"
)

// A stream is what HTTP runs over: a conn, or TLS on one.
type stream struct {
	net.Conn
	under *conn
	head  head

	turn         *sync.Mutex // held while chunks are parsed, but not while they are awaited
	muteContinue bool        // the next write ends in a 100 that the client did not ask for
}

func connOf(c net.Conn) *conn { return c.(*stream).under }

// Read holds back a request's head until there is memory for it, since fasthttp
// parses whatever it is given.
func (s *stream) Read(p []byte) (int, error) {
	if s.head.refused {
		return 0, errHeadMemory
	}
	if s.turn != nil {
		if maxHeaders-len(p) > maxTrailers { // only trailers stay in the buffer unread
			return 0, errTrailers
		}
		s.turn.Unlock()
		defer s.turn.Lock()
	}
	n, err := s.Conn.Read(p)
	if !s.head.admit(p[:n]) {
		clear(p[:n]) // fails to parse, and so gets a reply, which an error here would not
	}
	return n, err
}

// Write leaves out an unasked 100 Continue. RFC 9110 allows one, but Node's fetch fails on it.
func (s *stream) Write(p []byte) (int, error) {
	if !s.muteContinue {
		return s.Conn.Write(p)
	}
	s.muteContinue = false
	if _, err := s.Conn.Write(bytes.TrimSuffix(p, []byte("HTTP/1.1 100 Continue\r\n\r\n"))); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Close first sends what is held, because closing TLS forbids any wait for the socket.
func (s *stream) Close() error { return errors.Join(s.under.uncork(), s.Conn.Close()) }
