package origin

import (
	"bufio"
	"bytes"
	"errors"
	"net/http"
	"net/textproto"
	"strconv"
	"strings"
)

// maxHead bounds a reply's status line and headers, in bytes.
const maxHead = 16 << 10

// The length of a body that names none.
const (
	chunked    = -1
	untilClose = -2
)

var (
	errHeadTooLong = errors.New("the reply's headers are too long")
	errBadHead     = errors.New("the reply's status line or headers are not valid HTTP/1.1")
	errFraming     = errors.New("the reply's Content-Length or Transfer-Encoding does not say where its body ends")
)

// A head is a reply's status line and headers.
type head struct {
	status int
	header header
	length int64 // of the body, or chunked or untilClose
	closes bool  // the connection ends with this reply
}

// peekHead skips empty lines, and returns the input up to and including the next one.
func peekHead(r *bufio.Reader) ([]byte, error) {
	for {
		next, err := r.Peek(1)
		if err != nil {
			return nil, err
		}
		if next[0] != '\r' && next[0] != '\n' {
			break
		}
		_, _ = r.Discard(1) // it is buffered
	}
	for searched := 0; ; {
		input, _ := r.Peek(r.Buffered())
		for line := range bytes.Lines(input[searched:]) {
			if line[len(line)-1] != '\n' {
				break
			}
			searched += len(line)
			if isEmptyLine(line) {
				return input[:searched], nil
			}
		}
		_, err := r.Peek(len(input) + 1)
		if errors.Is(err, bufio.ErrBufferFull) {
			return nil, errHeadTooLong
		}
		if err != nil {
			return nil, err
		}
	}
}

func isEmptyLine(line []byte) bool { return string(line) == "\r\n" || string(line) == "\n" }

// headMemory is the most heap that parsing and judging this head take.
func headMemory(text []byte) int {
	const (
		perByte = 4   // the parser's strings, and the lists that are joined from them
		perLine = 256 // a place in the map
	)
	return perByte*len(text) + perLine*bytes.Count(text, []byte("\n"))
}

// parse consumes a head that peekHead has found whole in r. Its errors do not quote the reply.
func (h *head) parse(r *bufio.Reader) error {
	lines := textproto.NewReader(r)
	statusLine, err := lines.ReadLine()
	if err != nil {
		return errBadHead
	}
	version, rest, _ := strings.Cut(statusLine, " ")
	code, _, _ := strings.Cut(rest, " ")
	major, minor, known := http.ParseHTTPVersion(version)
	h.status, err = strconv.Atoi(code)
	if !known || major != 1 || err != nil || len(code) != 3 || h.status < http.StatusContinue {
		return errBadHead
	}
	fields, err := lines.ReadMIMEHeader()
	if err != nil {
		return errBadHead
	}
	h.header = header(fields)
	connection := h.header.directives("Connection")
	h.closes = connection.Has("close") || minor == 0 && !connection.Has("keep-alive")
	return h.frame(minor)
}

// frame finds the body's length (RFC 9112, 6.3).
func (h *head) frame(minorVersion int) error {
	coding, lengths := h.header.list("Transfer-Encoding"), h.header.list("Content-Length")
	switch {
	case h.status < http.StatusOK || h.status == http.StatusNoContent || h.status == http.StatusNotModified:
		h.length = 0
	case strings.EqualFold(coding, "chunked") && minorVersion > 0:
		h.length = chunked
		h.closes = h.closes || lengths != ""
	case coding != "" && !strings.EqualFold(coding, "identity"):
		return errFraming
	case h.header.has("Content-Length"):
		return h.setLength(lengths)
	default:
		h.length, h.closes = untilClose, true
	}
	return nil
}

// setLength takes a length that is repeated, as long as it is the same each time.
func (h *head) setLength(list string) error {
	first, _, _ := strings.Cut(list, ",")
	for length := range strings.SplitSeq(list, ",") {
		if strings.TrimSpace(length) != strings.TrimSpace(first) {
			return errFraming
		}
	}
	n, err := strconv.ParseUint(strings.TrimSpace(first), 10, 63)
	if err != nil {
		return errFraming
	}
	h.length = int64(n)
	return nil
}
