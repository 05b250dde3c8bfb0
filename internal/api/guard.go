package api

import (
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

var (
	errToken  = refusal{http.StatusUnauthorized, "the token is missing or wrong; send NEXCACHED_TOKEN as a Bearer token, or as the Basic password"}
	errHost   = refusal{http.StatusForbidden, "the Host is not localhost or an IP address; add it to NEXCACHED_ALLOWED_HOSTS, or set NEXCACHED_TOKEN"}
	errOrigin = refusal{http.StatusForbidden, "a web page of another origin may not write here; call nexcached from a server"}

	crossOrigin = http.NewCrossOriginProtection()
)

// guard returns the checks that come before any route.
func (a *API) guard(local bool) func(*http.Request) error {
	checkHost := a.adminGuard(local)
	return func(r *http.Request) error {
		if crossOrigin.Check(r) != nil {
			return errOrigin
		}
		if a.Token != "" && !a.hasToken(r) && r.URL.Path != "/healthz" && r.URL.Path != "/readyz" {
			return errToken
		}
		return checkHost(r)
	}
}

// adminGuard stops a web page that has pointed its own name at loopback. A token
// does that job where there is one.
func (a *API) adminGuard(local bool) func(*http.Request) error {
	return func(r *http.Request) error {
		if local && a.Token == "" && !a.knowsHost(r.Host) {
			return errHost
		}
		return nil
	}
}

func (a *API) knowsHost(hostPort string) bool {
	host := strings.TrimSuffix((&url.URL{Host: hostPort}).Hostname(), ".")
	same := func(name string) bool { return strings.EqualFold(name, host) }
	if host == "" || same("localhost") || slices.ContainsFunc(a.AllowedHosts, same) { // no browser leaves Host out
		return true
	}
	_, err := netip.ParseAddr(host)
	return err == nil
}

func (a *API) hasToken(r *http.Request) bool {
	scheme, token, _ := strings.Cut(header(r, "Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		_, token, _ = r.BasicAuth()
	}
	return subtle.ConstantTimeCompare([]byte(strings.TrimLeft(token, " ")), []byte(a.Token)) == 1
}
