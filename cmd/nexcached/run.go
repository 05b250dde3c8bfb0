package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"sync"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/rs/zerolog"

	"github.com/nexcached/nexcached/internal/config"
	"github.com/nexcached/nexcached/internal/memory"
	"github.com/nexcached/nexcached/internal/server"
)

const adminConnections = 16

// run serves until ctx ends.
func run(ctx context.Context, cfg *config.Config, log zerolog.Logger) error {
	in := &instance{cfg: cfg, log: log}
	if err := in.wire(); err != nil {
		return err
	}
	if in.dump != nil {
		defer in.dump.Close()
	}
	if in.fleet != nil {
		defer in.fleet.Close()
	}
	adminServer := in.newServer(adminConnections, in.classes.admin, in.classes.admin, in.classes.admin)
	defer adminServer.Shutdown(0)
	admin, err := listen(adminServer, cfg.AdminAddr, in.api.AdminHandler, nil)
	if err == nil && in.dump != nil {
		err = in.restore(ctx)
	}
	if ctx.Err() != nil {
		return nil
	}
	if err != nil {
		return err
	}
	in.api.Ready.Store(true)
	bound, err := listen(in.server, cfg.Addr, in.api.Handler, in.tls)
	if err != nil {
		return err
	}
	var background sync.WaitGroup
	background.Go(func() { in.cache.Run(ctx, time.Duration(cfg.CleanupInterval)) })
	background.Go(func() { cfg.Secrets.Run(ctx, log) })
	background.Go(func() { in.account.Run(ctx) })
	if in.dump != nil {
		background.Go(func() { in.dump.SaveEvery(ctx, time.Duration(cfg.DumpInterval)) })
	}
	started := log.Info().Str("version", version).Strs("addr", bound)
	if len(admin) > 0 {
		started.Str("admin_addr", admin[0])
	}
	started.Int("max_memory", int(cfg.MaxMemory)).Str("dump", cmp.Or(cfg.DumpPath, "off")).Msg("listening")
	background.Wait()
	return in.stop()
}

func (in *instance) restore(ctx context.Context) error {
	account := memory.NewAccount(memory.Options{Own: in.cfg.Memory.Restore, Lender: in.cache})
	defer account.Trim()
	return in.dump.Restore(ctx, in.dumpReader(account.Class(memory.Limits{Max: int(in.cfg.MaxMemory), Source: memory.Spare})))
}

func (in *instance) stop() error {
	in.api.Ready.Store(false)
	in.log.Info().Msg("shutting down")
	if open := in.server.Shutdown(time.Duration(in.cfg.DrainTimeout)); open > 0 {
		in.log.Warn().Int("connections", open).Msg("the drain timed out")
	}
	if in.dump == nil {
		return nil
	}
	if err := in.dump.SaveLast(); err != nil {
		return fmt.Errorf("could not write the dump: %w", err)
	}
	return nil
}

// listen has srv serve each address, and returns them as they were bound.
func listen(srv *server.Server, addrs config.Addresses, handler func(local bool) *chi.Mux, secure *tls.Config) (bound []string, err error) {
	for _, addr := range addrs {
		ln, err := server.Listen(addr.Network, addr.Address)
		if err != nil {
			return nil, fmt.Errorf("%w; check NEXCACHED_ADDR and NEXCACHED_ADMIN_ADDR", err)
		}
		h := handler(addr.Loopback())
		if addr.Network == "unix" {
			srv.Serve(ln, h, nil)
			bound = append(bound, "unix:"+addr.Address)
		} else {
			srv.Serve(ln, h, secure)
			bound = append(bound, ln.Addr().String())
		}
	}
	return bound, nil
}
