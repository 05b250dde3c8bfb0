package api

import (
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/nexcached/nexcached/internal/duration"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/readthrough"
	"github.com/nexcached/nexcached/internal/view"
)

func (a *API) get(w exchange, r *http.Request) error {
	p := parse(w, r, "load", "touch", "lease", "key")
	req := p.read()
	req.Name = p.key()
	var token string
	if req.Lease > 0 {
		token = p.lease()
	}
	if p.err != nil {
		return p.err
	}
	if token != "" {
		return a.extendLease(w, r, &req, token)
	}
	res, err := a.Reads.Get(r.Context(), req)
	defer res.Release()
	if err != nil && errors.Is(err, readthrough.ErrNoLoader) { // a bad request, not a read
		return err
	}
	a.Meter.Read(req.Name, &res)
	addCacheStatus(w, "", &res)
	if err != nil {
		return a.hintAtQuery(req.Name, err)
	}
	return sendStored(w, r, &res)
}

// sendStored sends a value under the cache's own ETag.
func sendStored(w exchange, r *http.Request, res *readthrough.Result) error {
	buf := scratches.Get().(*scratch)
	defer scratches.Put(buf)
	known := validators{etag: view.String(appendETag(buf[:0], res.Item.ETag()))}
	w.AddValidHeader("ETag", known.etag)
	return sendValue(w, r, res, http.StatusOK, known)
}

// extendLease answers as the read did that granted the lease.
func (a *API) extendLease(w exchange, r *http.Request, req *readthrough.Request, token string) error {
	if err := a.Store.ExtendLease(r.Context(), req.Name, token, req.Lease); err != nil {
		return err
	}
	addCacheStatus(w, "", &readthrough.Result{Lease: token, Detail: "lease"})
	return entry.ErrAbsent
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

// addCacheStatus says how a request was answered, after what the caches before this one have said.
func addCacheStatus(w exchange, upstream string, res *readthrough.Result) {
	buf := scratches.Get().(*scratch)
	defer scratches.Put(buf)
	w.AddValidHeader("Cache-Status", view.String(appendCacheStatus(append(buf[:0], upstream...), res)))
	if res.Lease != "" {
		w.AddHeader("Lease", res.Lease)
	}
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
