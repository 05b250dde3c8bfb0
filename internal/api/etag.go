package api

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/view"
)

const etagDigits = 16

func appendETag(dst []byte, etag uint64) []byte {
	var raw [8]byte
	binary.BigEndian.PutUint64(raw[:], etag)
	return append(hex.AppendEncode(append(dst, '"'), raw[:]), '"')
}

func addETag(w exchange, etag uint64) {
	buf := scratches.Get().(*scratch)
	defer scratches.Put(buf)
	w.AddValidHeader("ETag", view.String(appendETag(buf[:0], etag)))
}

// condition reads If-Match, which compares strongly, and If-None-Match, which
// compares weakly (RFC 9110, 13.1).
func condition(w exchange) entry.Condition {
	return entry.Condition{IfMatch: parseETags(w, "If-Match", false), IfNoneMatch: parseETags(w, "If-None-Match", true)}
}

// parseETags leaves out any tag that is not of our making, since it can match
// nothing. It takes one without its quotes too, which a shell readily eats.
func parseETags(w exchange, header string, weak bool) entry.ETags {
	if !w.HasRequestHeader(header) {
		return entry.ETags{}
	}
	list := w.RequestHeader(header)
	tags := entry.ETags{Given: true, Any: strings.TrimSpace(list) == "*"}
	for tag := range strings.SplitSeq(list, ",") {
		tag = strings.TrimSpace(tag)
		if weak {
			tag = strings.TrimPrefix(tag, "W/")
		}
		digits := strings.Trim(tag, `"`)
		if etag, err := strconv.ParseUint(digits, 16, 64); err == nil && len(digits) == etagDigits && digits == strings.ToLower(digits) {
			tags.List = append(tags.List, etag)
		}
	}
	return tags
}

// blameWeakETag explains a failed condition whose If-Match could never have held.
func blameWeakETag(w exchange, err error) error {
	tag := strings.TrimSpace(w.RequestHeader("If-Match"))
	if !errors.Is(err, entry.ErrCondition) || !strings.HasPrefix(tag, "W/") {
		return err
	}
	return refusal{http.StatusPreconditionFailed, fmt.Sprintf(
		"If-Match has the weak ETag %.40s, which matches nothing; a proxy that compresses replies weakens ETags, so send it without W/", tag)}
}
