package api

import (
	"net/http"
	"strings"
	"time"
)

// validators are what the conditions of a read are checked against (RFC 9110, 13). Any may be empty.
type validators struct {
	etag, lastModified string
	date               int64 // of the origin's reply, which stands in for lastModified
}

// unchanged reports whether If-Match holds or, without one, If-Unmodified-Since.
func (v validators) unchanged(w exchange) bool {
	if w.HasRequestHeader("If-Match") {
		return listed(w.RequestHeader("If-Match"), v.etag, false)
	}
	if v.lastModified == "" {
		return true
	}
	modified, known := v.modifiedSince(w.RequestHeader("If-Unmodified-Since"))
	return !known || !modified
}

// held reports whether the caller has the value: by If-None-Match or, without one, If-Modified-Since.
func (v validators) held(w exchange) bool {
	if w.HasRequestHeader("If-None-Match") {
		return listed(w.RequestHeader("If-None-Match"), v.etag, true)
	}
	if v.lastModified == "" && v.date == 0 {
		return false
	}
	modified, known := v.modifiedSince(w.RequestHeader("If-Modified-Since"))
	return known && !modified
}

func (v validators) modifiedSince(date string) (modified, known bool) {
	if date == "" {
		return false, false
	}
	since, err := http.ParseTime(date)
	if err != nil {
		return false, false
	}
	if v.lastModified == "" {
		// The value may have changed again within the second of its Date.
		return !time.Unix(v.date, 0).Before(since), true
	}
	last, err := http.ParseTime(v.lastModified)
	return last.After(since), err == nil
}

// sameAs reports whether an If-Range, which may be empty, names just this version.
func (v validators) sameAs(ifRange string) bool {
	return ifRange == "" || ifRange == v.lastModified || ifRange == v.etag && !strings.HasPrefix(ifRange, "W/")
}

// listed reports whether a list of ETags has one, which may itself hold a comma. It takes
// a tag without its quotes too, which a shell readily eats.
func listed(list, etag string, weak bool) bool {
	if strings.TrimSpace(list) == "*" {
		return true
	}
	opaque, isWeak := strings.CutPrefix(etag, "W/")
	if etag == "" || isWeak && !weak {
		return false
	}
	for list != "" {
		list = strings.TrimLeft(list, ", \t")
		candidate, candidateIsWeak := strings.CutPrefix(list, "W/")
		var tag string
		if quoted, isQuoted := strings.CutPrefix(candidate, `"`); isQuoted {
			tag, list, _ = strings.Cut(quoted, `"`)
		} else {
			tag, list, _ = strings.Cut(candidate, ",")
		}
		if strings.TrimSpace(tag) == strings.Trim(opaque, `"`) && (weak || !candidateIsWeak) {
			return true
		}
	}
	return false
}
