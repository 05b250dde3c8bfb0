package api

import (
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/duration"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/readthrough"
	"github.com/nexcached/nexcached/internal/view"
)

func (a *API) get(w exchange, r *http.Request) error {
	p := parse(w, r, "load", "touch", "lease")
	req := p.read()
	req.Key = p.key("/keys/")
	if p.err != nil {
		return p.err
	}
	res, err := a.read(w, r, req)
	defer res.Release()
	if err != nil {
		return a.hintAtQuery(req.Key, err)
	}
	return sendValue(w, r, res.Item, http.StatusOK)
}

// read reads a key, and says in the reply's headers how it was answered.
func (a *API) read(w exchange, r *http.Request, req readthrough.Request) (readthrough.Result, error) {
	res, err := a.Reads.Get(r.Context(), req)
	if err != nil && errors.Is(err, readthrough.ErrNoLoader) { // a bad request, not a read
		return res, err
	}
	a.Meter.Read(req.Key, &res)
	buf := scratches.Get().(*scratch)
	defer scratches.Put(buf)
	w.AddHeader("Cache-Status", view.String(appendCacheStatus(buf[:0], &res)))
	if res.Lease != "" {
		w.AddHeader("Lease", res.Lease)
	}
	return res, err
}

// hintAtQuery explains a loader's 404 for a key whose query it was never sent as one.
func (a *API) hintAtQuery(key string, err error) error {
	if !errors.Is(err, readthrough.ErrNotFound) || !strings.Contains(key, "?") {
		return err
	}
	if loader := a.Reads.LoaderOf(key); loader == nil || loader.Passthrough() {
		return err
	}
	return refusal{http.StatusNotFound, err.Error() + `; {key} escapes a "?", so use {+key} in the loader's URL to send a query`}
}

// sendValue sends a value with a status of 2xx, if the request's conditions hold.
func sendValue(w exchange, r *http.Request, it *cache.Item, status int) error {
	etag, cond := it.ETag(), condition(w)
	addETag(w, etag)
	switch {
	case cond.Holds(true, etag):
		send(w, r, it, status)
	case cond.IfMatch.Given && !cond.IfMatch.Match(etag):
		return blameWeakETag(w, entry.ErrCondition)
	default:
		w.WriteHeader(http.StatusNotModified)
	}
	return nil
}

func addETag(w exchange, etag uint64) {
	buf := scratches.Get().(*scratch)
	defer scratches.Put(buf)
	w.AddHeader("ETag", view.String(appendETag(buf[:0], etag)))
}

// send sends an item with its own headers, and those that keep a browser from running it.
func send(w exchange, r *http.Request, it *cache.Item, status int) {
	if status != http.StatusNoContent {
		w.AddHeader("Content-Type", it.ContentType)
	}
	if it.Encoding != "" {
		w.AddHeader("Content-Encoding", it.Encoding)
	}
	if it.Tags != "" {
		w.AddHeader("Cache-Tag", string(it.Tags))
	}
	if needsSandbox(it.ContentType) {
		w.AddHeader("Content-Security-Policy", "sandbox")
		w.AddHeader("Cross-Origin-Resource-Policy", "same-origin")
	}
	w.SetLength(it.Size)
	w.WriteHeader(status)
	if r.Method != http.MethodHead {
		_, _ = it.WriteTo(w) // the server breaks off a body that ends short
	}
}

// needsSandbox reports whether a browser might run a value. It goes by the last of
// several types, so a comma rules out "inert".
func needsSandbox(contentType string) bool {
	essence, _, _ := strings.Cut(contentType, ";")
	return essence != jsonType && essence != entry.BinaryType || strings.Contains(contentType, ",")
}

// appendCacheStatus says how a read was answered (RFC 9211).
func appendCacheStatus(b []byte, res *readthrough.Result) []byte {
	b = append(b, "nexcached"...)
	if res.Forward != "" {
		b = append(append(b, "; fwd="...), res.Forward...)
	} else if res.Cached {
		b = append(b, "; hit"...)
	}
	if res.ForwardStatus != 0 {
		b = strconv.AppendInt(append(b, "; fwd-status="...), int64(res.ForwardStatus), 10)
	}
	if res.Stale || res.Cached && res.TTL != duration.Never {
		seconds := int64(res.TTL / time.Second)
		if res.Stale {
			seconds-- // rounded down, so that it is never zero
		}
		b = strconv.AppendInt(append(b, "; ttl="...), seconds, 10)
	}
	if res.Stored {
		b = append(b, "; stored"...)
	}
	if res.Collapsed {
		b = append(b, "; collapsed"...)
	}
	if res.Detail != "" {
		b = append(append(b, "; detail="...), res.Detail...)
	}
	return b
}
