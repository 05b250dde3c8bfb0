// Package readthrough owns reads. It answers them from the store, and fills a miss
// from the key's origin, or hands the caller a lease to do so.
//
// Concurrent misses on a key share one load, which goes on if they leave. A write beats
// a load. Stale values stand in within their windows. Each loader has its own calls
// and memory to wait for, so an origin that fails hurts only its own keys.
package readthrough

import (
	"context"
	"errors"
	"hash/maphash"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/entry"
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
	return errors.Is(err, entry.ErrAbsent) || errors.Is(err, entry.ErrExpired) || errors.Is(err, ErrNotFound)
}

// Store is what reads need of the cache, or of the fleet. See cache.Cache for each method.
type Store interface {
	Get(ctx context.Context, key string, how cache.Read) (*cache.Item, error)
	GetMany(ctx context.Context, keys []string, yield func(*cache.Item, error) bool)
	Lease(ctx context.Context, key string, life time.Duration, wait bool) (token string, err error)

	Guard(key string) *cache.Guard
	GuardAlone(key string) *cache.Guard
	Shareable(g *cache.Guard) (ok, tagsPurged bool)
	Claim(ctx context.Context, g *cache.Guard, force bool) error
	Commit(g *cache.Guard, e *entry.Entry) error
	Discard(g *cache.Guard, tags entry.Tags) error
	Renew(g *cache.Guard, m *entry.Meta, etag uint64) error
	Release(g *cache.Guard)
}

// Options configure a Reader. With no Loaders it only reads the store.
type Options struct {
	Loaders  []Loader // the longest prefix first
	MaxValue int
	Memory   *memory.Class
	Log      zerolog.Logger
	// Observe is called for each call to an origin, or wait for one that timed out.
	// Failure is nil unless the loader is at fault.
	Observe func(loader int, outcome string, took time.Duration, failure error)
}

// Reader is safe for concurrent use.
type Reader struct {
	opts    Options
	store   Store
	loaders []*loader
	backoff backoff
	idle    chan *load // goroutines that have finished a load wait here

	mu    sync.Mutex
	loads map[string]*load // the latest of each key that is being loaded
}

// New returns a Reader of store.
func New(store Store, opts Options) *Reader {
	r := &Reader{opts: opts, store: store, loaders: newLoaders(opts), idle: make(chan *load), loads: map[string]*load{}}
	r.backoff.seed = maphash.MakeSeed()
	return r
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
	Key   string
	Mode  Mode
	Touch time.Duration
	// Lease, if above zero, asks for a lease of that length in place of a load.
	Lease time.Duration
	Trace origin.Trace

	// keepReply has a load answer from its reply, and not from the store.
	keepReply bool
	// ahead says that a batch is starting the read before its turn.
	ahead bool
}

// Result is a read's value and how it came about, in the terms of RFC 9211. It
// is filled in as far as it is known after an error too.
type Result struct {
	// Item is valid until Release. With an error it is nil, or the origin's own answer.
	Item *cache.Item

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

// Release lets go of the Item, if there is one.
func (r *Result) Release() {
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
