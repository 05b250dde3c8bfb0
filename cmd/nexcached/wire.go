package main

import (
	"crypto/tls"
	"fmt"
	"time"

	"github.com/rs/zerolog"

	"github.com/nexcached/nexcached/internal/api"
	"github.com/nexcached/nexcached/internal/batch"
	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/config"
	"github.com/nexcached/nexcached/internal/fleet"
	"github.com/nexcached/nexcached/internal/memory"
	"github.com/nexcached/nexcached/internal/origin"
	"github.com/nexcached/nexcached/internal/persist"
	"github.com/nexcached/nexcached/internal/readthrough"
	"github.com/nexcached/nexcached/internal/server"
	"github.com/nexcached/nexcached/internal/stats"
)

// An instance is the parts, wired.
type instance struct {
	cfg      *config.Config
	log      zerolog.Logger
	tls      *tls.Config
	cache    *cache.Cache
	heap     *memory.Heap
	requests *memory.Class
	transit  *memory.Pool
	dump     *persist.File // nil if there is none
	fleet    *fleet.Store  // nil outside fleet mode
	api      *api.API
	server   *server.Server
}

// A store is the cache, or the fleet around it.
type store interface {
	api.Store
	batch.Store
	readthrough.Store
}

func (in *instance) wire() (err error) {
	cfg := in.cfg
	if cfg.TLSCertFile != "" {
		if in.tls, err = server.TLSConfig(cfg.TLSCertFile, cfg.TLSKeyFile, in.log); err != nil {
			return fmt.Errorf("NEXCACHED_TLS_CERT_FILE and NEXCACHED_TLS_KEY_FILE must be a PEM certificate and its key: %w", err)
		}
	}
	usage, options := stats.NewUsage(), cfg.Memory.Cache
	options.Evicted = usage.Evicted
	if in.cache, err = cache.New(options); err != nil {
		return fmt.Errorf("NEXCACHED_MAX_MEMORY: %w", err)
	}
	in.heap = memory.NewHeap(cfg.Memory.Runtime, cfg.Memory.Heap, lender{in.cache, func() { in.transit.TrimToUse() }})
	in.transit = memory.NewPool(cfg.Memory.Transit, in.longestBody(), lender{in.cache, in.heap.Trim})
	in.requests = in.transit.Class(in.heap, int(cfg.MaxMemory), memory.Urgent)
	in.cache.UseMemory(in.requests)
	if cfg.DumpPath != "" {
		if in.dump, err = persist.Open(cfg.DumpPath, in.cache, in.log); err != nil {
			return fmt.Errorf("NEXCACHED_DUMP_PATH: %w; use a writable file of this instance's own, or off", err)
		}
	}
	store, err := in.openStore()
	if err != nil {
		return err
	}
	in.server = in.newServer(int(cfg.MaxConnections))
	in.api = in.newAPI(store, stats.New(stats.Sources{
		Version: version, MaxMemory: int(cfg.MaxMemory), MaxValue: int(cfg.MaxValue), Compression: bool(cfg.Compression),
		Room: cfg.Room, Loaders: cfg.Loaders,
		Cache: in.cache, Transit: in.transit.Used, Server: in.server, Dump: in.dump, Fleet: in.fleet, Usage: usage,
	}))
	return nil
}

// A lender is the cache as one of its two borrowers sees it. Before it refuses a loan, it
// has the other give back what that does not need now.
type lender struct {
	*cache.Cache
	trimOther func()
}

func (l lender) Lend(n int, priority memory.Priority) bool {
	if l.Cache.Lend(n, priority) {
		return true
	}
	l.trimOther()
	return l.Cache.Lend(n, priority)
}

func (in *instance) openStore() (_ store, err error) {
	cfg := in.cfg
	if cfg.ValkeyURL == "" {
		return in.cache, nil
	}
	in.fleet, err = fleet.Open(in.cache, fleet.Options{
		URL: cfg.ValkeyURL, Namespace: cfg.ValkeyNamespace, MaxValue: int(cfg.MaxValue),
		Calls: in.bodies(8), Values: in.bodies(4), Log: in.log,
	})
	if err != nil {
		return nil, fmt.Errorf("NEXCACHED_VALKEY_URL: %w", err)
	}
	return in.fleet, nil
}

func (in *instance) newAPI(store store, meter *stats.Meter) *api.API {
	cfg := in.cfg
	maxValue, ttl := int(cfg.MaxValue), time.Duration(cfg.TTL)
	reads := readthrough.New(store, readthrough.Options{
		Loaders: in.loaders(), MaxValue: maxValue, Memory: in.requests, Log: in.log, Meter: meter,
	})
	return api.New(api.Options{
		Store: store, Reads: reads, Imports: in.dumpReader(in.transit), Dump: in.dump, Meter: meter, Log: in.log,
		Tokens: cfg.Tokens, AllowedHosts: cfg.AllowedHosts, MaxValue: maxValue, TTL: ttl,
		Uploads: in.bodies(6), Walks: in.quota(8), Scrapes: in.transit.Class(in.heap, 2*api.ScrapeCost, memory.Bulk),
		Batches: &batch.Runner{
			Store: store, Reads: reads, MaxValue: maxValue, TTL: ttl, Prefetch: in.cache.Prefetch,
			Bodies: in.bodies(8), Running: in.quota(16), Waiting: in.quota(16),
		},
	})
}

func (in *instance) loaders() (loaders []readthrough.Loader) {
	for i := range in.cfg.Loaders {
		settings, class := &in.cfg.Loaders[i], in.bodies(3*len(in.cfg.Loaders))
		client := origin.NewClient(settings, class)
		loaders = append(loaders, readthrough.Loader{Settings: settings, Origin: client, Memory: class})
	}
	return loaders
}

func (in *instance) newServer(connections int) *server.Server {
	return server.New(server.Options{
		MaxConnections: connections, StallTimeout: server.StallTimeout, Connections: in.requests, Workers: in.requests,
		Extras: in.quota(4), ConnContext: api.ConnContext, Log: in.log, LoggedHeader: "Cache-Status",
	})
}

// dumpReader evicts nothing, even for its own buffer.
func (in *instance) dumpReader(pool *memory.Pool) persist.Reader {
	class := pool.Class(in.heap, in.longestBody()+in.share(16), memory.Spare)
	return persist.Reader{MaxValue: int(in.cfg.MaxValue), TTL: time.Duration(in.cfg.TTL), Memory: class, Heap: in.requests}
}

func (in *instance) longestBody() int { return persist.LongestEntry(int(in.cfg.MaxValue)) }

// share caps one kind of traffic at a part of the room for entries, which it borrows from.
func (in *instance) share(parts int) int { return max(in.cfg.Memory.Cache.Room()/parts, 1<<20) }

func (in *instance) quota(parts int) *memory.Class {
	return in.transit.Class(in.heap, in.share(parts), memory.Bulk)
}

// bodies is a share that holds the longest value, and short bodies beside it.
func (in *instance) bodies(parts int) *memory.Class {
	longest := int(in.cfg.MaxValue)
	return in.transit.Class(in.heap, max(in.share(parts), longest+longest/16+128<<10), memory.Bulk)
}
