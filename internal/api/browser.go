package api

import (
	"cmp"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// A web page can have its visitor's browser send requests to loopback, or with a token
// that the browser remembers. The checks here keep such pages out.

var (
	errHost   = refusal{http.StatusForbidden, "the Host is not localhost or an IP address; add it to NEXCACHED_ALLOWED_HOSTS, or set NEXCACHED_TOKEN"}
	errOrigin = refusal{http.StatusForbidden, "a web page of another origin may not write here, nor use touch, lease or load=always; call nexcached from a server"}

	crossOrigin = http.NewCrossOriginProtection()
)

// fromOtherOrigin reports whether a page of another origin may have sent the request.
func fromOtherOrigin(w exchange, r *http.Request) bool {
	site, origin := w.RequestHeader("Sec-Fetch-Site"), w.RequestHeader("Origin")
	if site == "" && origin == "" {
		// A browser sends neither with a GET to plain HTTP beyond loopback, and a page
		// can withhold its Referer. So there, only a Referer of ours will do.
		if !isRead(r.Method) || !isBrowser(w) {
			return false
		}
		origin = cmp.Or(w.RequestHeader("Referer"), "null")
	}
	// The library passes every GET.
	asWrite := &http.Request{Method: http.MethodPost, Host: r.Host, URL: r.URL, Header: http.Header{"Sec-Fetch-Site": {site}, "Origin": {origin}}}
	return crossOrigin.Check(asWrite) != nil
}

// isBrowser goes by two headers that a page can't remove. PowerShell says Mozilla too, but names no language.
func isBrowser(w exchange) bool {
	return w.HasRequestHeader("Accept-Language") && strings.HasPrefix(w.RequestHeader("User-Agent"), "Mozilla/")
}

// knowsHost reports false for the name of a page that has pointed that name at loopback.
func (a *API) knowsHost(hostPort string) bool {
	if strings.HasPrefix(hostPort, "127.0.0.1:") { // as most are
		return true
	}
	host := strings.TrimSuffix((&url.URL{Host: hostPort}).Hostname(), ".")
	same := func(name string) bool { return strings.EqualFold(name, host) }
	if host == "" || same("localhost") || slices.ContainsFunc(a.AllowedHosts, same) { // no browser leaves Host out
		return true
	}
	_, err := netip.ParseAddr(host)
	return err == nil
}
