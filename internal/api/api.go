// Package api is nexcached's HTTP interface: chi routes, for package server to serve.
// It alone knows the status codes.
package api

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/rs/zerolog"

	"github.com/nexcached/nexcached/internal/access"
	"github.com/nexcached/nexcached/internal/batch"
	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/memory"
	"github.com/nexcached/nexcached/internal/persist"
	"github.com/nexcached/nexcached/internal/readthrough"
	"github.com/nexcached/nexcached/internal/secret"
	"github.com/nexcached/nexcached/internal/server"
	"github.com/nexcached/nexcached/internal/stats"
)

// Store is what writes, walks and peeks need of the cache, or of the fleet; reads go through
// a readthrough.Reader. See cache.Cache for each method.
type Store interface {
	persist.Importer
	Get(ctx context.Context, key string, how cache.Read) (*cache.Item, error)
	Put(ctx context.Context, e *entry.Entry, cond entry.Condition) (cache.Written, error)
	Check(ctx context.Context, m *entry.Meta, cond entry.Condition) error
	Incr(ctx context.Context, key string, by int64, expires clock.Instant) (int64, error)
	Delete(ctx context.Context, key string, cond entry.Condition) (bool, error)
	ExtendLease(ctx context.Context, key, token string, life time.Duration) error
	EndLease(ctx context.Context, key, token string) error
	Purge(ctx context.Context, sel entry.Selector) (int, error)
	List(ctx context.Context, sel entry.Selector, cursor string, limit int) (cache.Page, error)
	Walk(ctx context.Context, yield func(*cache.Item) error) error
	Ping() error
}

// Options are the parts that the API serves, and its settings.
type Options struct {
	Store   Store
	Reads   *readthrough.Reader
	Batches *batch.Runner
	Imports persist.Reader
	Dump    *persist.File // nil if there is none
	Meter   *stats.Meter
	Log     zerolog.Logger

	Tokens       *secret.Value[access.Tokens]
	AllowedHosts []string
	MaxValue     int
	TTL          time.Duration

	// Queries holds the bodies of POSTs that are reads, which wait for an origin. Uploads holds all others.
	Uploads, Queries *memory.Class
	// Walks bounds what listings and dump streams hold together, and Scrapes what /metrics does.
	Walks, Scrapes *memory.Class
}

// API holds the handlers.
type API struct {
	Options
	// Ready is what /readyz reports.
	Ready atomic.Bool

	metrics http.Handler
}

// New returns an API that is not yet Ready.
func New(opts Options) *API { return &API{Options: opts, metrics: opts.Meter.Metrics()} }

// An exchange writes a reply, and reads its request's headers.
type exchange = server.ResponseWriter

// Handler returns the whole API. Local says that its listener is TCP on loopback.
func (a *API) Handler(local bool) *chi.Mux {
	r := a.router(local, anyToken, admin)
	r.Get("/keys/*", a.handle(readKey, a.get))
	r.Put("/keys/*", a.handle(writeKey, a.put))
	r.Delete("/keys/*", a.handle(writeKey, a.delete))
	r.Get(throughRoute+"*", a.handle(throughLoader, a.through))
	r.Post("/incr/*", a.handle(writeKey, a.incr))
	r.Get("/keys", a.handle(anyToken, a.list))
	r.Delete("/keys", a.handle(writeKeys, a.purge))
	r.Post("/batch/get", a.handle(readKeys, a.batchGet))
	r.Post("/batch/put", a.handle(writeKeys, a.batchPut))
	r.Post("/batch/delete", a.handle(writeKeys, a.batchDelete))
	r.Get("/dump", a.handle(admin, a.exportDump))
	r.Put("/dump", a.handle(admin, a.importDump))
	r.Post("/dump", a.handle(admin, a.saveDump))
	r.Get("/stats", a.handle(admin, figures(a.Meter.Snapshot)))
	r.Get("/stats/prefixes", a.handle(admin, a.prefixes))
	r.Get("/stats/keys", a.handle(admin, figures(a.Meter.Keys)))
	r.Get("/stats/value", a.handle(admin, a.peek))
	r.Get("/openapi.yaml", a.handle(anyToken, spec))
	r.Get("/", a.handle(admin, statusPage))
	return r
}

// AdminHandler returns the probes and the metrics alone, with no token.
func (a *API) AdminHandler(local bool) *chi.Mux { return a.router(local, anyone, anyone) }

// ConnContext returns a context for many requests, one at a time. It carries chi's
// routing state, which chi would otherwise allocate for each.
func ConnContext() context.Context {
	return context.WithValue(context.Background(), chi.RouteCtxKey, chi.NewRouteContext())
}

// A handler returns its failure, for fail to answer.
type handler func(exchange, *http.Request) error

// router returns a router with what every listener has, given its rules for unknown routes and for /metrics.
func (a *API) router(local bool, unknown, metrics rule) *chi.Mux {
	// Tokens keep out a page that has pointed its own name at loopback. Without them, the Host must.
	checksHost := local && *a.Tokens.Load() == nil
	r := chi.NewRouter()
	r.Use(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(writer http.ResponseWriter, req *http.Request) {
			route := chi.RouteContext(req.Context())
			route.Reset()
			// The server drops the body of a HEAD. /through/ takes any method, also one that chi does not know.
			if req.Method == http.MethodHead || strings.HasPrefix(req.URL.Path, throughRoute) {
				route.RouteMethod = http.MethodGet
			}
			w := writer.(exchange)
			w.AddValidHeader("X-Content-Type-Options", "nosniff")
			switch {
			case hasBadEscape(req.URL):
				a.fail(w, errEscape)
			case checksHost && !a.knowsHost(req.Host):
				a.fail(w, errHost)
			default:
				next.ServeHTTP(writer, req)
			}
		})
	})
	r.NotFound(a.handle(unknown, noRoute))
	r.MethodNotAllowed(a.handle(unknown, func(w exchange, req *http.Request) error { return wrongMethod(r, w, req) }))
	r.Get("/healthz", a.handle(anyone, alive))
	r.Get("/readyz", a.handle(anyone, a.ready))
	r.Get("/metrics", a.handle(metrics, a.scrape))
	return r
}

var errEscape = refusal{http.StatusBadRequest, "the URL is not valid; write a percent sign in a key as %25"}

// hasBadEscape reports a path that the server could not decode, unless it is not to be decoded.
func hasBadEscape(u *url.URL) bool {
	if !strings.Contains(u.RawPath, "%") || strings.HasPrefix(u.RawPath, throughRoute) {
		return false
	}
	_, err := url.PathUnescape(u.RawPath)
	return err != nil
}

func noRoute(exchange, *http.Request) error {
	return refusal{http.StatusNotFound, "there is no such route here; values are at /keys/{key}, and /openapi.yaml lists the rest"}
}

func wrongMethod(router *chi.Mux, w exchange, r *http.Request) error {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPut, http.MethodPost, http.MethodDelete} {
		if router.Match(chi.NewRouteContext(), method, r.URL.EscapedPath()) {
			allowed = append(allowed, strings.Replace(method, http.MethodGet, "GET, HEAD", 1))
		}
	}
	if len(allowed) == 0 {
		return noRoute(w, r)
	}
	list := strings.Join(allowed, ", ")
	w.AddHeader("Allow", list)
	return refusal{http.StatusMethodNotAllowed, fmt.Sprintf("this route does not take %.20s; use %s", r.Method, list)}
}
