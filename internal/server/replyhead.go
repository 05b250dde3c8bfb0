package server

import (
	"bytes"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/nexcached/nexcached/internal/memory"
)

// ordinaryFields is the most bytes of a reply's header lines that WorkerMemory covers.
const ordinaryFields = 2 << 10

// A replyHead collects a reply's headers as they will be sent.
type replyHead struct {
	header      http.Header // nil unless the handler asks for it
	contentType []byte      // its whole line
	fields      []byte      // the lines of the rest
	dated       bool        // a Date is among them

	date        []byte // its whole line
	dateExpires time.Duration
	scratch     [128]byte
}

func (h *replyHead) resetHead() {
	h.header, h.contentType, h.fields, h.dated = nil, h.contentType[:0], h.fields[:0], false
}

func (h *replyHead) Header() http.Header {
	if h.header == nil {
		h.header = http.Header{}
	}
	return h.header
}

// lookUp returns the first value that was added under exactly this name.
func (h *replyHead) lookUp(name string) (value []byte, found bool) {
	for line := range bytes.Lines(h.fields) {
		if value, found := bytes.CutPrefix(line, []byte(name+": ")); found {
			return bytes.TrimSpace(value), true
		}
	}
	return nil, false
}

func (r *reply) AddHeader(name, value string) {
	is := func(known string) bool { return len(name) == len(known) && strings.EqualFold(name, known) }
	switch {
	case r.worker.out.replying || !isToken(name):
	case is("Connection") || is("Transfer-Encoding"):
	case is("Date"):
		if !r.dated {
			r.fields, r.dated = r.appendField(r.fields, name, value), true
		}
	case is("Content-Length"):
		if n, err := strconv.Atoi(value); err == nil {
			r.SetLength(n)
		}
	case is("Content-Type"):
		r.contentType = r.appendField(r.contentType[:0], name, value)
	default:
		r.fields = r.appendField(r.fields, name, value)
	}
}

func (r *reply) AddValidHeader(name, value string) { r.fields = r.appendLine(r.fields, name, value) }

func (r *reply) appendField(lines []byte, name, value string) []byte {
	for i := range len(value) {
		if isControl(value[i]) {
			return r.appendLine(lines, name, withoutControls(value))
		}
	}
	return r.appendLine(lines, name, value)
}

func isControl(c byte) bool { return c < ' ' && c != '\t' || c == 0x7f }

func withoutControls(value string) string {
	clean := []byte(value)
	for i, c := range clean {
		if isControl(c) {
			clean[i] = ' '
		}
	}
	return string(clean)
}

// appendLine fails the reply if there is no memory for the line.
func (r *reply) appendLine(lines []byte, name, value string) []byte {
	need := len(lines) + len(name) + len(value) + len(": \r\n")
	if need > cap(lines) {
		size := need + need/4
		if size > ordinaryFields && r.failure == nil {
			size = memory.RoundUp(size, 8<<10) // the allocator hands out long slices in whole pages
			r.failure = r.worker.reserveForRequest(size - cap(lines))
		}
		if r.failure != nil {
			return lines
		}
		lines = append(make([]byte, 0, size), lines...)
	}
	lines = append(append(lines, name...), ": "...)
	return append(append(lines, value...), "\r\n"...)
}

var tokenBytes = func() (set [256]bool) {
	for _, c := range "!#$%&'*+-.^_`|~0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz" {
		set[c] = true
	}
	return set
}()

func isToken(s string) bool {
	for i := range len(s) {
		if !tokenBytes[s[i]] {
			return false
		}
	}
	return s != ""
}

// writeHead writes the status line and the headers, which settles how the body is
// framed and whether the connection is kept.
func (r *reply) writeHead() {
	w, out := r.worker, &r.worker.out
	http11 := w.request.ProtoMinor == 1
	unbounded := r.length < 0 && !r.dropsBody
	out.chunked = unbounded && http11
	// To close after a reply hands a slot to a pending connection with no request lost.
	slotNeeded := w.server.pending.Load() > 0 || w.conn.closing.Load() || w.server.stopping.Load()
	r.closes = !w.request.keepAlive || w.conn.bodyClosed.Load() || w.request.body.unfinished.Load() || unbounded && !http11 || slotNeeded

	out.replying = true
	out.writeStatusLine(appendStatusLine(r.scratch[:0], r.status))
	if !r.dated {
		out.write(r.dateLine())
	}
	out.write(r.contentType)
	switch {
	case out.chunked:
		out.writeString("Transfer-Encoding: chunked\r\n")
	case r.length >= 0 && r.hasLength():
		line := append(r.scratch[:0], "Content-Length: "...)
		line = strconv.AppendInt(line, int64(r.length), 10)
		out.write(append(line, "\r\n"...))
	}
	out.write(r.fields)
	switch {
	case r.closes:
		out.writeString("Connection: close\r\n")
	case !http11:
		out.writeString("Connection: keep-alive\r\n")
	}
	out.writeString("\r\n")
}

func appendStatusLine(b []byte, status int) []byte {
	if status == http.StatusOK {
		return append(b, "HTTP/1.1 200 OK\r\n"...)
	}
	b = append(b, "HTTP/1.1 "...)
	b = strconv.AppendInt(b, int64(status), 10)
	b = append(b, ' ')
	b = append(b, http.StatusText(status)...)
	return append(b, "\r\n"...)
}

// dateLine formats the date once a second.
func (h *replyHead) dateLine() []byte {
	if elapsed := clock(); elapsed >= h.dateExpires {
		now := time.Now()
		h.date = appendDateLine(h.date[:0], now)
		h.dateExpires = elapsed + time.Second - time.Duration(now.Nanosecond())
	}
	return h.date
}

func appendDateLine(b []byte, now time.Time) []byte {
	b = append(b, "Date: "...)
	b = now.UTC().AppendFormat(b, http.TimeFormat)
	return append(b, "\r\n"...)
}
