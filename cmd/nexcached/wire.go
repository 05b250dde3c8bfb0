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
	cfg     *config.Config
	log     zerolog.Logger
	tls     *tls.Config
	cache   *cache.Cache
	account *memory.Account
	classes classes
	dump    *persist.File // nil if there is none
	fleet   *fleet.Store  // nil outside fleet mode
	api     *api.API
	server  *server.Server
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
	cfg.Memory.Account.Lender = in.cache
	in.account = memory.NewAccount(cfg.Memory.Account)
	in.classes = newClasses(in.account, cfg)
	in.cache.UseMemory(cache.Memory{Reads: in.classes.reads, Pins: in.classes.pins, Leases: in.classes.leases, Compression: in.classes.spare})
	if cfg.DumpPath != "" {
		if in.dump, err = persist.Open(cfg.DumpPath, in.cache, in.log); err != nil {
			return fmt.Errorf("NEXCACHED_DUMP_PATH: %w; use a writable file of this instance's own, or off", err)
		}
	}
	store, err := in.openStore()
	if err != nil {
		return err
	}
	in.server = in.newServer(in.connections(), in.classes.connections, in.classes.workers, in.classes.extras)
	in.api = in.newAPI(store, stats.New(stats.Sources{
		Version: version, MaxMemory: int(cfg.MaxMemory), MaxValue: int(cfg.MaxValue),
		Room: cfg.Room, Loaders: cfg.Loaders,
		Cache: in.cache, Transit: in.account.Buffered, Server: in.server, Dump: in.dump, Fleet: in.fleet, Usage: usage,
	}))
	return nil
}

func (in *instance) openStore() (_ store, err error) {
	cfg := in.cfg
	if cfg.ValkeyURL == "" {
		return in.cache, nil
	}
	in.fleet, err = fleet.Open(in.cache, fleet.Options{
		URL: cfg.ValkeyURL, Namespace: cfg.ValkeyNamespace, MaxValue: int(cfg.MaxValue),
		Calls: in.classes.fleetCalls, Values: in.classes.fleetValues, Log: in.log,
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
		Loaders: in.loaders(), MaxValue: maxValue, Memory: in.classes.batches, Crowded: in.classes.crowded, Log: in.log, Meter: meter,
	})
	return api.New(api.Options{
		Store: store, Reads: reads, Imports: in.dumpReader(in.classes.spare), Dump: in.dump, Meter: meter, Log: in.log,
		Tokens: cfg.Tokens, AllowedHosts: cfg.AllowedHosts, MaxValue: maxValue, TTL: ttl,
		Uploads: in.classes.uploads, Queries: in.classes.queries, Walks: in.classes.walks, Scrapes: in.classes.scrapes,
		Batches: &batch.Runner{
			Store: store, Reads: reads, MaxValue: maxValue, TTL: ttl, Prefetch: in.cache.Prefetch,
			Bodies: in.classes.uploads, Running: in.classes.batches, Waiting: in.classes.waitingBatches,
		},
	})
}

func (in *instance) loaders() (loaders []readthrough.Loader) {
	for i := range in.cfg.Loaders {
		settings, class := &in.cfg.Loaders[i], in.classes.loaders[i]
		client := origin.NewClient(settings, class)
		loaders = append(loaders, readthrough.Loader{Settings: settings, Origin: client, Memory: class})
	}
	return loaders
}

func (in *instance) newServer(slots int, connections, workers, extras *memory.Class) *server.Server {
	return server.New(server.Options{
		MaxConnections: slots, StallTimeout: server.StallTimeout, Connections: connections, Workers: workers, Extras: extras,
		ConnContext: api.ConnContext, DeeperStack: deeperStack(in.cfg), Log: in.log, LoggedHeader: "Cache-Status",
	})
}

// dumpReader evicts nothing, even for its own buffer.
func (in *instance) dumpReader(spare *memory.Class) persist.Reader {
	return persist.Reader{MaxValue: int(in.cfg.MaxValue), TTL: time.Duration(in.cfg.TTL), Memory: spare}
}
