package server

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net/url"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/nexcached/nexcached/internal/view"
)

const (
	// maxHead bounds a request's line and headers.
	maxHead = 16 << 10

	// Parsed, a head takes headByteCost for each byte and headLineCost for each line:
	// up to 700 KiB if it is all short lines. One that takes over lightHead is heavy.
	// It draws on Options.HeadMemory, and nothing of it outlasts its request.
	headByteCost = 3
	headLineCost = 160
	lightHead    = 6 << 10
)

var (
	errMalformed  = errors.New("the request is not valid HTTP/1.1, or it broke off; check its first line (a space in a key is %20), Host and Content-Length")
	errTooLong    = errors.New("the request line and headers are over 16 KiB (16384 bytes); send fewer or shorter ones")
	errHeadMemory = errors.New("requests with long headers hold all the memory set aside for them; retry shortly, or send fewer headers")
)

// readHead waits for the whole head, and reserves the memory to parse it before it does.
func (r *request) readHead() error {
	w := r.worker
	if first, _ := w.in.Peek(1); first[0] <= ' ' { // such as a TLS handshake, which has no blank line to wait for
		return errMalformed
	}
	size, lines, err := measure(w.in, w.in.Size())
	if errors.Is(err, errTooLong) && w.in.Size() < maxHead {
		if !w.growInput() {
			return errMemory
		}
		size, lines, err = measure(w.in, maxHead)
	}
	if err != nil {
		return err
	}
	cost := headByteCost*size + headLineCost*lines
	if cost > lightHead {
		err = r.reserveHeavy(cost)
	} else if !w.reserve(cost) {
		err = errMemory
	}
	if err != nil {
		return err
	}
	return r.parser.parse(w.in)
}

// measure reads until the buffer holds an empty line, and consumes nothing. It refuses
// bare line feeds and folded lines, on which parsers disagree.
func measure(in *bufio.Reader, limit int) (size, lines int, err error) {
	for {
		buffered, _ := in.Peek(min(in.Buffered(), limit))
		for {
			rest := buffered[size:]
			end := bytes.IndexByte(rest, '\n')
			if end < 0 {
				break
			}
			if end == 0 || rest[end-1] != '\r' || rest[0] == ' ' || rest[0] == '\t' {
				return 0, 0, errMalformed
			}
			size += end + 1
			if end == 1 {
				return size, lines, nil
			}
			lines++
		}
		if len(buffered) == limit {
			return 0, 0, errTooLong
		}
		if _, err := in.Peek(len(buffered) + 1); err != nil {
			return 0, 0, err
		}
	}
}

// growInput moves what is buffered to a buffer that holds the longest head.
func (w *worker) growInput() bool {
	if !w.reserve(maxHead) {
		return false
	}
	buffered, _ := w.in.Peek(w.in.Buffered())
	w.in = bufio.NewReaderSize(io.MultiReader(bytes.NewReader(buffered), input{w}), maxHead)
	_, _ = w.in.Peek(len(buffered))
	return true
}

func (r *request) reserveHeavy(cost int) error {
	s := r.worker.server
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if s.heads.Acquire(ctx, int64(cost)) != nil {
		return errHeadMemory
	}
	if !s.opts.Memory.TryReserve(cost) {
		s.heads.Release(int64(cost))
		return errMemory
	}
	r.heavy = cost
	return nil
}

// release is called once the request has been answered.
func (r *request) release() {
	r.body.chunks = nil
	if r.heavy == 0 && r.parser.retained <= lightHead {
		return
	}
	r.parser = parser{}
	r.Method, r.Host, r.RequestURI = "", "", ""
	r.url = url.URL{}
	if r.heavy > 0 {
		s := r.worker.server
		s.heads.Release(int64(r.heavy))
		s.opts.Memory.Release(r.heavy)
		r.heavy = 0
	}
}

// A parser is fasthttp's, with an index of the fields. Both keep their buffers for the next head.
type parser struct {
	header  fasthttp.RequestHeader
	fields  []field
	lengths uint64 // bit n is set if a name's length is n, modulo 64

	// fasthttp keeps a name and a value for each position in a head, as long as the
	// longest that was ever there. Retained is the sum of all that it keeps.
	longest  []fieldSize
	retained int
}

type (
	field     struct{ name, value string }
	fieldSize struct{ name, value int }
)

func (p *parser) parse(in *bufio.Reader) error {
	h := &p.header
	h.DisableSpecialHeader() // request.read checks those; and fasthttp would expand cookies and Trailer
	if h.Read(in) != nil {   // its error may quote the request, and so a token
		*p = parser{}
		return errMalformed
	}
	p.fields, p.lengths = p.fields[:0], 0
	for name, value := range h.AllInOrder() {
		i := len(p.fields)
		p.fields = append(p.fields, field{view.String(name), view.String(value)})
		p.lengths |= 1 << (len(name) % 64)
		if i == len(p.longest) {
			p.longest = append(p.longest, fieldSize{})
		}
		p.longest[i] = fieldSize{max(p.longest[i].name, len(name)), max(p.longest[i].value, len(value))}
	}
	p.retained = cap(h.Method()) + cap(h.RequestURI()) + cap(h.RawHeaders())
	for _, size := range p.longest {
		p.retained += headLineCost + size.name + size.value
	}
	return nil
}

// lookUp returns the lines of a header, joined by commas.
func (p *parser) lookUp(name string) (value string, found bool) {
	if p.lengths&(1<<(len(name)%64)) == 0 {
		return "", false
	}
	var repeated []string
	for _, f := range p.fields {
		switch {
		case f.name != name:
		case found:
			repeated = append(repeated, f.value)
		default:
			value, found = f.value, true
		}
	}
	if repeated != nil {
		value += ", " + strings.Join(repeated, ", ")
	}
	return value, found
}
