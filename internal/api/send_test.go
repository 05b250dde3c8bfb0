package api

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

// net/http is the oracle for the ranges that we serve.
func FuzzRange(f *testing.F) {
	for _, header := range []string{"bytes=0-0", "bytes=3-", "bytes=-4", "bytes=-99", "bytes=2-99", "bytes=10-", "bytes=-0", "bytes=3-2", "bytes=0-1,3-4", "items=0-1"} {
		f.Add(header)
	}
	const value = "0123456789"
	f.Fuzz(func(t *testing.T, header string) {
		listed(header, `W/"a,b"`, true)
		part, asked := parseRange(header, int64(len(value)))
		if !asked || part.length == 0 {
			return
		}
		var ours strings.Builder
		w := &rangeWriter{to: &ours, byteRange: part}
		for at, err := 0, error(nil); err == nil; at += 2 {
			_, err = w.Write([]byte(value[at : at+2]))
		}
		theirs := httptest.NewRecorder()
		http.ServeContent(theirs, &http.Request{Method: http.MethodGet, Header: http.Header{"Range": {header}}}, "", time.Time{}, strings.NewReader(value))
		if theirs.Code == http.StatusPartialContent && theirs.Body.String() != ours.String() {
			t.Fatalf("%q: we send %q, and net/http %q", header, ours.String(), theirs.Body)
		}
	})
}
