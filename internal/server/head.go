package server

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/nexcached/nexcached/internal/view"
)

const (
	// maxHead bounds a request's line and headers, and maxHeaders their number.
	maxHead    = 16 << 10
	maxHeaders = 128

	// Parsed, a head takes headByteCost for each byte and headLineCost for each line.
	// WorkerMemory covers up to ordinaryHead.
	headByteCost = 3
	headLineCost = 160
	ordinaryHead = 6 << 10
	// longHead covers any head, and an input buffer that holds it.
	longHead = maxHead + headByteCost*maxHead + headLineCost*maxHeaders
)

var (
	errMalformed = errors.New("the request is not valid HTTP/1.1, or it broke off; check its first line (a space in a key is %20), Host and Content-Length")
	errTooLong   = errors.New("the request line and headers are over 16 KiB (16384 bytes); send fewer or shorter ones")
	errTooMany   = fmt.Errorf("the request has over %d header lines; send fewer", maxHeaders)
)

// readHead waits for the whole head, and reserves the memory to parse it before it does.
func (r *request) readHead() error {
	w := r.worker
	if first, _ := w.in.Peek(1); first[0] <= ' ' { // such as a TLS handshake, which has no blank line to wait for
		return errMalformed
	}
	size, lines, err := measure(w.in, w.in.Size())
	if errors.Is(err, errTooLong) && w.in == w.shortInput {
		if err := w.growInput(); err != nil {
			return err
		}
		size, lines, err = measure(w.in, maxHead)
	}
	if w.conn.headSince.Load() != 0 {
		w.conn.headSince.Store(0)
	}
	cost := headByteCost*size + headLineCost*lines
	switch {
	case err != nil:
	case lines-1 > maxHeaders:
		err = errTooMany
	case cost > ordinaryHead && w.in == w.shortInput:
		err = w.reserveForRequest(cost)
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
func (w *worker) growInput() error {
	if err := w.reserve(longHead); err != nil {
		return err
	}
	buffered, _ := w.in.Peek(w.in.Buffered())
	w.in = bufio.NewReaderSize(io.MultiReader(bytes.NewReader(buffered), input{w}), maxHead)
	_, _ = w.in.Peek(len(buffered))
	return nil
}

// emptyInput drops what is buffered, and undoes growInput.
func (w *worker) emptyInput() {
	if w.in != w.shortInput {
		w.in = w.shortInput
		w.server.opts.Extras.Release(longHead)
	}
	w.in.Reset(input{w})
}

// release drops the buffers that WorkerMemory does not cover.
func (r *request) release() {
	r.body.chunks = nil
	if r.parser.retained > ordinaryHead {
		r.parser = parser{}
		r.Method, r.Host, r.RequestURI = "", "", ""
		r.url = url.URL{}
	}
}

// A parser is fasthttp's, with an index of the fields. Both keep their buffers for the next head.
type parser struct {
	header  fasthttp.RequestHeader
	fields  []Field
	lengths uint64 // bit n is set if a name's length is n, modulo 64

	// fasthttp keeps a name and a value for each position in a head, as long as the
	// longest that was ever there. Retained is the sum of all that it keeps.
	longest  []fieldSize
	retained int
}

// A Field is a line of a request's headers. Its name is canonical.
type Field struct{ Name, Value string }

type fieldSize struct{ name, value int }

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
		p.fields = append(p.fields, Field{view.String(name), view.String(value)})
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
		case f.Name != name:
		case found:
			repeated = append(repeated, f.Value)
		default:
			value, found = f.Value, true
		}
	}
	if repeated != nil {
		value += ", " + strings.Join(repeated, ", ")
	}
	return value, found
}
