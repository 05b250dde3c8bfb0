package api

import (
	"encoding/binary"
	"encoding/hex"
	"net/http"
	"strconv"
	"strings"

	"github.com/nexcached/nexcached/internal/cache"
)

const etagDigits = 16

func appendETag(dst []byte, etag uint64) []byte {
	var raw [8]byte
	binary.BigEndian.PutUint64(raw[:], etag)
	return append(hex.AppendEncode(append(dst, '"'), raw[:]), '"')
}

// condition reads If-Match, which compares strongly, and If-None-Match, which
// compares weakly (RFC 9110, 13.1).
func condition(r *http.Request) cache.Condition {
	return cache.Condition{
		IfMatch:     parseETags(r.Header["If-Match"], false),
		IfNoneMatch: parseETags(r.Header["If-None-Match"], true),
	}
}

// parseETags leaves out any tag that is not of our making, since it can match
// nothing. It takes one without its quotes too, which a shell readily eats.
func parseETags(lines []string, weak bool) cache.ETags {
	tags := cache.ETags{Given: len(lines) > 0}
	for _, line := range lines {
		for tag := range strings.SplitSeq(line, ",") {
			if tag = strings.TrimSpace(tag); weak {
				tag = strings.TrimPrefix(tag, "W/")
			}
			tags.Any = tags.Any || strings.TrimSpace(line) == "*"
			digits := strings.Trim(tag, `"`)
			if etag, err := strconv.ParseUint(digits, 16, 64); err == nil && len(digits) == etagDigits && digits == strings.ToLower(digits) {
				tags.List = append(tags.List, etag)
			}
		}
	}
	return tags
}
