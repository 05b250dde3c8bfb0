// Package fleet makes many instances one cache. Valkey holds the entries, and
// each instance's own cache is a near copy of those that it uses.
//
// Every change is one Lua script, which also appends to a log. Each instance
// polls the log, and drops the near copies that it names. A poll that was sent at
// t, once applied, is a lease: the near copy may be used until t plus a second.
// So an instance that is paused or cut off stops trusting its copy by itself,
// and no writer ever waits for another instance.
package fleet

import (
	"context"
	"math/rand/v2"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"github.com/valkey-io/valkey-go"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/transit"
)

const (
	// lease is how far out of date a read may be.
	lease = time.Second
	// firstTry is how long Open waits for Valkey.
	firstTry = time.Second
)

// Options configure a Store.
type Options struct {
	URL, Namespace string
	MaxValue       int
	LoadTimeout    time.Duration // the longest wait for another instance's load
	Budget         *transit.Budget
	Log            zerolog.Logger
}

// Store has the methods of a cache.Cache that the API and the loader use, for the
// whole fleet. It is safe for concurrent use.
type Store struct {
	opts    Options
	server  valkey.ClientOption
	prefix  string // of every key in Valkey
	scripts scripts
	near    *near

	partitions     atomic.Pointer[[]*partition]
	calls, streams chan struct{} // hold a token for each one under way
	// author marks this instance's changes in the log, so that it can skip them.
	author atomic.Uint64
	sweeps chan sweep
	claims sync.Map // the token of each *cache.Ticket whose load the fleet waits for

	nearHits, sharedHits atomic.Uint64

	failures zerolog.Logger
	reports  sync.Mutex
	reported *bool // whether the log last said that Valkey is in reach
	tried    chan struct{}
	stop     context.CancelFunc
}

// Open returns a Store around local, after a first try of Valkey. It fails only
// on a bad URL: while Valkey is out of reach, the Store keeps trying.
func Open(local *cache.Cache, opts Options) (*Store, error) {
	server, err := parseURL(opts.URL)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Store{
		opts: opts, server: server, prefix: "nexcached:" + url.QueryEscape(opts.Namespace) + ":",
		scripts: newScripts(), near: &near{Cache: local},
		calls: make(chan struct{}, maxCalls), streams: make(chan struct{}, maxStreams),
		sweeps:   make(chan sweep, clusterPartitions),
		failures: opts.Log.Sample(&zerolog.BurstSampler{Burst: 5, Period: 10 * time.Second}),
		tried:    make(chan struct{}), stop: stop,
	}
	s.author.Store(rand.Uint64())
	s.partitions.Store(&[]*partition{newPartition(nil, "")})
	go s.run(ctx)
	select {
	case <-s.tried:
	case <-time.After(firstTry):
	}
	return s, nil
}

// Close stops following the fleet. It does not wait for Valkey.
func (s *Store) Close() { s.stop() }

// Reach fails with cache.ErrUnreachable unless all of Valkey is in reach.
func (s *Store) Reach() error {
	for _, p := range *s.partitions.Load() {
		if p.reach.Load() == nil {
			return cache.ErrUnreachable
		}
	}
	return nil
}

// Stats are one instance's figures.
type Stats struct {
	Reachable  bool   `json:"reachable"`
	NearHits   uint64 `json:"near_hits"`
	SharedHits uint64 `json:"shared_hits"`
}

// Stats returns the current figures.
func (s *Store) Stats() Stats {
	return Stats{Reachable: s.Reach() == nil, NearHits: s.nearHits.Load(), SharedHits: s.sharedHits.Load()}
}

// report logs a change of reach. Cause is why a poll failed, or nil after one that worked.
func (s *Store) report(cause error) {
	s.reports.Lock()
	defer s.reports.Unlock()
	reachable := cause == nil
	if reachable && s.Reach() != nil || s.reported != nil && *s.reported == reachable {
		return
	}
	if reachable {
		s.opts.Log.Info().Msg("Valkey is in reach")
	} else {
		s.opts.Log.Warn().Str("cause", s.redact(cause)).Msg("Valkey is out of reach; writes fail and reads go to the loader until it is back")
	}
	if s.reported == nil {
		close(s.tried)
	}
	s.reported = &reachable
}
