// Package readthrough owns reads, and the calls to origins. It answers a read from the
// store, and fills a miss from the key's origin, or hands the caller a lease to do so.
//
// Concurrent misses on an entry share one load, which goes on if they leave. A write beats
// a load. Stale values stand in within their windows. Each loader has its own calls
// and memory to wait for, so an origin that fails hurts only its own keys.
//
//	get.go    the one path of a read; lease.go ends it with a lease
//	share.go  a miss joins the entry's load, which waits for a slot (loader.go)
//	load.go   the load makes a call, and gives the store its reply
//	call.go   a call's reply is held or streamed, as its head decides
//	pass.go   a read that can share nothing makes a call of its own
//	write.go  so does a write, and drops what it has outdated
//	batch.go  many reads, side by side
package readthrough

import (
	"context"
	"errors"
	"io"
	"iter"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/graphql"
	"github.com/nexcached/nexcached/internal/memory"
	"github.com/nexcached/nexcached/internal/origin"
)

// What a read can fail with, beside the errors of the store and the origin.
var (
	ErrNotFound = errors.New("the loader says that the key does not exist")
	ErrNoLoader = errors.New("load=always needs a loader, and NEXCACHED_LOADER_URL has none for this key")
)

// IsMiss reports whether a read's error says that the key has no value, and not that the read failed.
func IsMiss(err error) bool {
	return errors.Is(err, entry.ErrAbsent) || errors.Is(err, entry.ErrExpired) || errors.Is(err, ErrNotFound) || errors.Is(err, entry.ErrLeased)
}

// Store is what reads need of the cache, or of the fleet. See cache.Cache for each method.
type Store interface {
	Get(ctx context.Context, name string, how cache.Read) (*cache.Item, error)
	Lease(ctx context.Context, key string, life time.Duration, wait bool) (token string, err error)
	Invalidate(ctx context.Context, paths []string, groups entry.Selector) error

	Guard(name string) *cache.Guard
	GuardAlone(name string) *cache.Guard
	Shareable(g *cache.Guard) (ok, tagsPurged bool)
	Claim(ctx context.Context, g *cache.Guard, force bool) error
	Commit(g *cache.Guard, e *entry.Entry) error
	Discard(g *cache.Guard, tags entry.Tags) error
	Renew(g *cache.Guard, m *entry.Meta, etag uint64) error
	Release(g *cache.Guard)
}

// A Meter hears of the calls to origins. A loader is its place in Options.Loaders.
type Meter interface {
	// Load counts a call, or a wait for one that timed out. Failure is nil unless the loader is at fault.
	Load(loader int, outcome string, took time.Duration, failure error)
	// Variant is told what set a variant apart, when that had to be loaded.
	Variant(loader int, key string, identity iter.Seq2[string, string])
}

// Options configure a Reader. With no Loaders it only reads the store.
type Options struct {
	Loaders  []Loader // the longest prefix first
	MaxValue int
	// Memory is for the reads of a batch that wait for a fleet's Valkey.
	Memory *memory.Class
	// Crowded reports whether there is memory for only a few more requests. A loader that has
	// stalled then gets no more reads to wait for it, or hits would queue behind them.
	Crowded func() bool
	Meter   Meter
	Log     zerolog.Logger
}

// Reader is safe for concurrent use.
type Reader struct {
	opts      Options
	store     Store
	loaders   []*loader
	pauses    pauses
	oversized oversized

	mu    sync.Mutex
	loads map[string]*load // the latest of each entry that is being loaded
}

// New returns a Reader of store.
func New(store Store, opts Options) *Reader {
	return &Reader{opts: opts, store: store, loaders: newLoaders(opts), loads: map[string]*load{}}
}

// Mode says when a read calls the loader.
type Mode int

// The modes.
const (
	OnMiss Mode = iota
	Never
	Always
)

// Request is one read. Its strings may be borrowed.
type Request struct {
	// Name is the entry's: its key or, with a Relay, that of a variant.
	Name  string
	Mode  Mode
	Touch time.Duration
	// Lease, if above zero, asks for a lease of that length in place of a load.
	Lease time.Duration
	// Consistent has a fleet ask Valkey.
	Consistent bool

	// With no Relay, the trace is all that an origin learns of the caller.
	TraceParent, TraceState string
	Relay                   *Relay

	batch *batchRead // if the read is one of many
	local bool       // it fails with errWouldWait where it would wait for an origin or for Valkey
	again bool       // the request has looked for this entry before
}

// Relay is a request whose caller is to get the origin's own answer.
type Relay struct {
	origin.Request
	// Range has the caller's Range and its conditions, for a body that is too large to store.
	Range origin.Fields
	// The reply to a graphql.Query is not stored if it lists errors.
	GraphQL graphql.Kind
}

// Result is a read's value and how it came about, in the terms of RFC 9211. It
// is filled in as far as it is known after an error too.
type Result struct {
	// Item is valid until Release. With an error it is nil, or the origin's own answer.
	Item *cache.Item
	// Rest is what follows Item's bytes, if the answer to a Relay is streamed. Length is
	// then that of both together, or negative if it is not known.
	Rest   origin.Body
	Length int64
	// Cookies are those that the origin has set for this request.
	Cookies []string
	// Untyped has the answer sent with no Content-Type, as the origin did. An SDK may decode by it.
	Untyped bool

	Cached bool // the answer is the store's, not a loader's
	Stale  bool // the store's entry is past its lifetime
	// TTL is what is left of that lifetime, if Cached or Stale. It may be duration.Never.
	TTL time.Duration

	Forward       string // why the loader was asked, if it was
	ForwardStatus int
	Stored        bool
	Collapsed     bool
	Detail        string
	Lease         string // the token, if the caller got one
}

// Size is the length of the answer's body, or negative if that is not known.
func (r *Result) Size() int64 {
	if r.Rest != nil {
		return r.Length
	}
	return int64(r.Item.Size)
}

// WriteBody writes the answer's body, and lets go of the Item before it streams the Rest.
func (r *Result) WriteBody(ctx context.Context, to io.Writer, flusher interface{ Flush() }) error {
	if _, err := r.Item.WriteTo(to); err != nil || r.Rest == nil {
		return err
	}
	r.releaseItem()
	return r.Rest.Stream(ctx, to, flusher.Flush)
}

// Release lets go of the answer, if there is one.
func (r *Result) Release() {
	r.releaseItem()
	if r.Rest != nil {
		_ = r.Rest.Close()
		r.Rest = nil
	}
}

func (r *Result) releaseItem() {
	if r.Item != nil {
		_ = r.Item.Close()
		r.Item = nil
	}
}

// LoaderOf returns the settings of key's loader, or nil.
func (r *Reader) LoaderOf(key string) *origin.Loader {
	if l := r.loaderOf(key); l != nil {
		return l.Settings
	}
	return nil
}
