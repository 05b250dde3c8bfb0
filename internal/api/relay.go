package api

import (
	"cmp"
	"net/http"
	"strconv"
	"time"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/origin"
	"github.com/nexcached/nexcached/internal/readthrough"
	"github.com/nexcached/nexcached/internal/view"
)

// relay sends the origin's answer, or else the failure to get one.
func (a *API) relay(p *passage, res *readthrough.Result, failure error) error {
	w, it := p.w, res.Item
	if it == nil {
		addCacheStatus(w, "", res)
		return relayedRefusal(failure)
	}
	known, upstream := a.addOriginHeaders(p, res)
	addCacheStatus(w, upstream, res)
	p.addDates(it)
	for _, cookie := range res.Cookies {
		w.AddHeader("Set-Cookie", cookie)
	}
	status := cmp.Or(it.Origin.Status, http.StatusOK)
	if status >= http.StatusBadRequest {
		a.Meter.Error(status)
	}
	buf := scratches.Get().(*scratch)
	defer scratches.Put(buf)
	if known.etag == "" && it.IsValue() && res.Rest == nil {
		known.etag = view.String(appendETag(buf[:0], it.ETag()))
	}
	if known.etag != "" {
		w.AddHeader("ETag", known.etag)
	}
	if !isRead(p.r.Method) || !it.IsValue() {
		send(w, p.r, res, status, nil)
		return nil
	}
	return sendValue(w, p.r, res, status, known)
}

// addOriginHeaders adds those that the entry keeps, but for the ones that it returns.
func (a *API) addOriginHeaders(p *passage, res *readthrough.Result) (known validators, cacheStatus string) {
	it := res.Item
	known.etag, known.date = it.Origin.ETag, cmp.Or(it.Origin.Dated, it.Origin.Date)
	sandboxed := needsSandbox(it.ContentType)
	for name, value := range it.Origin.Headers.All {
		switch name {
		case "Etag":
			known.etag = cmp.Or(known.etag, value)
			continue
		case "Content-Type":
			res.Untyped = true
			continue
		case "Cache-Status":
			cacheStatus += value + ", "
			continue
		case "Content-Security-Policy", "Cross-Origin-Resource-Policy":
			if sandboxed {
				continue
			}
		case "Last-Modified":
			known.lastModified = value
		case "Location", "Content-Location", "Link":
			p.w.AddHeader(name, origin.RewriteURLs(name, value, func(reference string) string { return a.rewriteURL(p, reference) }))
			continue
		}
		p.w.AddValidHeader(name, value)
	}
	return known, cacheStatus
}

func (p *passage) addDates(it *cache.Item) {
	if it.Origin.Date == 0 {
		return
	}
	p.w.AddHeader("Date", p.date.format(cmp.Or(it.Origin.Dated, it.Origin.Date)))
	if !p.Write {
		buf := scratches.Get().(*scratch)
		defer scratches.Put(buf)
		p.w.AddValidHeader("Age", view.String(strconv.AppendInt(buf[:0], max(time.Now().Unix()-it.Origin.Date, 0), 10)))
	}
}

// An httpDate keeps the text of the last date, which the next hit of a busy entry needs again.
type httpDate struct {
	unix int64
	text []byte
}

// format returns a text that is valid until the next call.
func (d *httpDate) format(unix int64) string {
	if unix != d.unix {
		d.unix, d.text = unix, time.Unix(unix, 0).UTC().AppendFormat(d.text[:0], http.TimeFormat)
	}
	return view.String(d.text)
}

// rewriteURL makes a reference lead through the cache, if it lies under the loader's URL. The
// result is absolute, since SDKs differ on what a relative one is relative to.
func (a *API) rewriteURL(p *passage, reference string) string {
	key, fragment, under := p.loader.KeyOf(p.Key, reference)
	if !under || a.Reads.LoaderOf(key) != p.loader {
		return reference
	}
	path := throughRoute + key + fragment
	switch {
	case p.r.Host == "":
		return path
	case p.r.TLS != nil || p.w.RequestHeader("X-Forwarded-Proto") == "https":
		return "https://" + p.r.Host + path
	}
	return "http://" + p.r.Host + path
}
