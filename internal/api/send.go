package api

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/readthrough"
)

// sendValue sends a value with a status of 2xx, as far as the request's conditions and its range ask for it.
func sendValue(w exchange, r *http.Request, res *readthrough.Result, status int, known validators) error {
	if !known.unchanged(w) {
		return blameWeakETag(w, entry.ErrCondition)
	}
	if known.held(w) {
		w.WriteHeader(http.StatusNotModified)
		return nil
	}
	size := res.Size()
	part, asked := parseRange(w.RequestHeader("Range"), size)
	switch {
	case !asked || status != http.StatusOK || r.Method != http.MethodGet || !known.sameAs(w.RequestHeader("If-Range")):
		send(w, r, res, status, nil)
	case part.length == 0:
		w.AddHeader("Content-Range", fmt.Sprintf("bytes */%d", size))
		return refusal{http.StatusRequestedRangeNotSatisfiable, fmt.Sprintf("the range lies beyond the value's %d bytes", size)}
	default:
		w.AddHeader("Content-Range", fmt.Sprintf("bytes %d-%d/%d", part.skip, part.skip+part.length-1, size))
		send(w, r, res, http.StatusPartialContent, &rangeWriter{to: w, byteRange: part})
	}
	return nil
}

// send sends an answer, or a part of it, with its own headers and those that keep a browser from running it.
func send(w exchange, r *http.Request, res *readthrough.Result, status int, part *rangeWriter) {
	it := res.Item
	if !res.Untyped && status != http.StatusNoContent && status != http.StatusNotModified {
		w.AddHeader("Content-Type", it.ContentType)
	}
	if it.Encoding != "" {
		w.AddHeader("Content-Encoding", it.Encoding)
	}
	if it.Tags != "" {
		w.AddHeader("Cache-Tag", string(it.Tags))
	}
	if needsSandbox(it.ContentType) {
		w.AddValidHeader("Content-Security-Policy", "sandbox")
		w.AddValidHeader("Cross-Origin-Resource-Policy", "same-origin")
	}
	var body io.Writer = w
	length := res.Size()
	if part != nil {
		body, length = part, part.length
	}
	w.SetLength(int(length))
	w.WriteHeader(status)
	if r.Method == http.MethodHead {
		return
	}
	if err := res.WriteBody(r.Context(), body, w); err != nil && !errors.Is(err, errRangeSent) {
		w.Flush()
		panic(http.ErrAbortHandler) // so that the part that was sent does not pass for the whole
	}
}

// needsSandbox reports whether a browser might run a value. It goes by the last of
// several types, so a comma rules out "inert".
func needsSandbox(contentType string) bool {
	essence, _, _ := strings.Cut(contentType, ";")
	return essence != jsonType && essence != entry.BinaryType || strings.Contains(contentType, ",")
}

type byteRange struct{ skip, length int64 }

// parseRange reads a Range of one byte range (RFC 9110, 14.1.2). Any other is ignored, and so is
// one of an empty body or of one whose size is not known. A range that lies beyond the body is empty.
func parseRange(header string, size int64) (_ byteRange, asked bool) {
	if header == "" || size <= 0 {
		return byteRange{}, false
	}
	spec, inBytes := strings.CutPrefix(strings.ToLower(header), "bytes=")
	from, to, dashed := strings.Cut(strings.TrimSpace(spec), "-")
	first, hasFirst := parseOffset(from)
	last, hasLast := parseOffset(to)
	switch {
	case !inBytes || !dashed:
	case from == "" && hasLast:
		return byteRange{skip: max(size-last, 0), length: min(last, size)}, true
	case hasFirst && to == "":
		return byteRange{skip: first, length: max(size-first, 0)}, true
	case hasFirst && hasLast && first <= last:
		return byteRange{skip: first, length: max(min(last, size-1)+1-first, 0)}, true
	}
	return byteRange{}, false
}

// parseOffset takes a number that is too large for the largest there is.
func parseOffset(text string) (_ int64, valid bool) {
	n, err := strconv.ParseUint(text, 10, 63)
	return int64(n), err == nil || errors.Is(err, strconv.ErrRange)
}

var errRangeSent = errors.New("the range has been sent")

// A rangeWriter is written a whole body, and passes on a range of it.
type rangeWriter struct {
	to io.Writer
	byteRange
}

func (w *rangeWriter) Write(p []byte) (int, error) {
	skipped := min(w.skip, int64(len(p)))
	wanted := min(w.length, int64(len(p))-skipped)
	w.skip -= skipped
	w.length -= wanted
	if _, err := w.to.Write(p[skipped : skipped+wanted]); err != nil {
		return 0, err
	}
	if w.length == 0 {
		return len(p), errRangeSent
	}
	return len(p), nil
}
