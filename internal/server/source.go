package server

import "io"

// A source is the body stream that fasthttp is given for a Send or a Stream.
type source struct {
	conn *conn

	value  Value
	size   int
	gather func([]byte) bool
	parts  [][]byte // the first is left free for what the conn holds
	err    error

	write    func(io.Writer) error
	unframed bool
}

func (*source) SupportsBodyWriteTo() bool { return true }
func (*source) Read([]byte) (int, error)  { return 0, errNotSent }

// WriteTo finds the headers flushed, so a value can go straight to the socket
// from where it lies.
func (s *source) WriteTo(framed io.Writer) (int64, error) {
	if write := s.write; write != nil {
		if s.write = nil; s.unframed {
			framed = s.conn.stream.Conn
		}
		return 0, write(framed)
	}
	s.parts, s.err = append(s.parts[:0], nil), nil
	s.value.Parts(s.gather)
	s.flush()
	return int64(s.size), s.err
}

func (s *source) gatherPart(part []byte) bool {
	if s.conn.stream.Conn != s.conn {
		_, s.err = s.conn.stream.Write(part)
	} else if s.parts = append(s.parts, part); len(s.parts) == gatherParts {
		s.flush()
	}
	return s.err == nil
}

func (s *source) flush() {
	if s.err == nil {
		s.err = s.conn.writeAfterHeld(s.parts)
	}
	s.parts = s.parts[:1]
}

func (s *source) Close() error {
	if s.value != nil {
		_ = s.value.Close()
	}
	if s.write != nil {
		_ = s.write(brokenWriter{})
	}
	s.value, s.write = nil, nil
	return nil
}

type brokenWriter struct{}

func (brokenWriter) Write([]byte) (int, error) { return 0, errNotSent }
