// Package fleet makes many instances one cache. Valkey holds the entries, and each
// instance's own cache is a near copy of those that it uses.
//
// Every change is one Lua script, which also appends to a log. Each instance polls the
// log, and drops the near copies that it names. Once a poll that was sent at t has been
// applied, the near copy is trusted until just before t plus a second. So an instance that
// is paused or cut off stops using its copy by itself, and no writer waits for another
// instance. What may have been computed from such a copy is kept no longer than the copy;
// see lua/lib/removals.lua.
//
// A restart or a failover may bring back older data. The poll detects that, and begins
// a new epoch, in which the partition is empty. All other calls go only over a connection
// on which a poll has succeeded, so none of them can reach such data first.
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
	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/memory"
)

const (
	// maxLag is how far out of date a read may be.
	maxLag = time.Second
	// A near copy is trusted for a margin less than that; removals.lua says why.
	margin      = 100 * time.Millisecond
	trustPeriod = maxLag - margin
	// firstTry is how long Open waits for Valkey.
	firstTry = time.Second
)

const (
	// Memory is the heap that a Store uses and does not reserve, mostly for polls.
	Memory = 256 << 10
	// HeapShare is what it reserves for one server's connection and light traffic.
	HeapShare = connectionMemory + 384<<10
)

// Options configure a Store.
type Options struct {
	URL, Namespace string
	MaxValue       int
	// Calls is for connections and round trips. Values is for long values on their way from
	// Valkey and for pages of listings, whose holders go on to wait for Calls.
	Calls, Values *memory.Class
	Log           zerolog.Logger
}

// Store has the methods of a cache.Cache that serve requests, for the whole fleet. It
// is safe for concurrent use.
type Store struct {
	opts   Options
	server valkey.ClientOption
	prefix string // of every key in Valkey
	near   *cache.Cache
	timing
	streams chan struct{} // holds a token for each one under way

	partitions atomic.Pointer[[]*partition]
	// author marks this instance's changes in the log, so that it can skip them.
	author  atomic.Uint64
	imports atomic.Int64 // under way
	sweeps  chan sweep
	claims  sync.Map // the *claim of each *cache.Guard whose load has asked for one
	queues  leaseQueues
	backlog backlog

	status
	stop context.CancelFunc
}

// timing is what the tests control.
type timing struct {
	now          func() clock.Instant // for the trust in the near copy
	pollInterval time.Duration
}

// Open returns a Store around local, after a first try of Valkey. It fails only
// on a bad URL: while Valkey is out of reach, the Store keeps trying.
func Open(local *cache.Cache, opts Options) (*Store, error) {
	return open(local, opts, timing{now: clock.Now, pollInterval: maxLag / 4})
}

func open(local *cache.Cache, opts Options, timing timing) (*Store, error) {
	server, err := parseURL(opts.URL)
	if err != nil {
		return nil, err
	}
	streams := min(max(opts.Calls.Size()/3/connectionMemory, 2), maxStreams)
	server.BlockingPoolSize = streams
	ctx, stop := context.WithCancel(context.Background())
	s := &Store{
		opts: opts, server: server, prefix: "nexcached:" + url.QueryEscape(opts.Namespace) + ":", near: local, timing: timing,
		streams: make(chan struct{}, streams),
		sweeps:  make(chan sweep, clusterPartitions), stop: stop,
	}
	s.sampledLog = opts.Log.Sample(&zerolog.BurstSampler{Burst: 5, Period: 10 * time.Second})
	s.resetLog = opts.Log.Sample(&zerolog.BurstSampler{Burst: clusterPartitions, Period: 10 * time.Second})
	s.tried = make(chan struct{})
	s.author.Store(rand.Uint64())
	s.partitions.Store(&[]*partition{newPartition("")})
	go s.run(ctx)
	select {
	case <-s.tried:
	case <-time.After(firstTry):
	}
	return s, nil
}

// Close stops following the fleet. It does not wait for Valkey.
func (s *Store) Close() { s.stop() }

// Ping fails with entry.ErrUnreachable unless all of Valkey is in reach.
func (s *Store) Ping() error {
	for _, p := range *s.partitions.Load() {
		if p.node.Load() == nil {
			return entry.ErrUnreachable
		}
	}
	return nil
}
