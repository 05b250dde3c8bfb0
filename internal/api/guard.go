package api

import (
	"net/http"

	"github.com/nexcached/nexcached/internal/access"
)

var errToken = refusal{http.StatusUnauthorized,
	"the token is missing or wrong; send NEXCACHED_TOKEN, or one from NEXCACHED_TOKENS_FILE, as a Bearer token, as the Basic password, or in Nexcached-Token"}

// handle makes a route of a handler. It is the only way to make one, so no request reaches
// a handler unless it has what the rule demands.
func (a *API) handle(demand rule, h handler) http.HandlerFunc {
	return func(writer http.ResponseWriter, r *http.Request) {
		w := writer.(exchange)
		err := a.admit(w, r, demand)
		if err == nil {
			err = h(w, r)
		}
		if err != nil {
			a.fail(w, err)
		}
	}
}

func (a *API) admit(w exchange, r *http.Request, demand rule) error {
	token := a.token(w)
	if token.Right == access.Admin && isRead(r.Method) && r.URL.RawQuery == "" {
		return nil // no rule could refuse it, and this spares most hits the asking
	}
	n := demand(r)
	switch {
	case (n.right == access.Write || !isRead(r.Method)) && fromOtherOrigin(w, r):
		return errOrigin
	case token == access.Nothing && n.right != access.None:
		return errToken
	case n.hasKey:
		if err := token.Cover(n.key); err != nil {
			return err
		}
	}
	return token.Allow(n.right, n.action)
}

// token returns the request's token. One that has been revoked since the request was
// admitted may do nothing more.
func (a *API) token(w exchange) *access.Token {
	tokens := *a.Tokens.Load()
	if tokens == nil {
		return access.Everything
	}
	if secret := w.RequestHeader(access.Header); secret != "" {
		return tokens.Find(secret)
	}
	return tokens.FindAuthorization(w.RequestHeader("Authorization"))
}

// ownsAuthorization reports whether an admitted request's Authorization holds one of the
// cache's tokens, which no origin may be sent.
func (a *API) ownsAuthorization(w exchange) bool {
	tokens := *a.Tokens.Load()
	if tokens == nil {
		return false
	}
	// With no other token, that one admitted the request, even if it has been revoked since.
	return w.RequestHeader(access.Header) == "" || tokens.AppearIn(w.RequestHeader("Authorization"))
}
