package main

import (
	"github.com/nexcached/nexcached/internal/api"
	"github.com/nexcached/nexcached/internal/config"
	"github.com/nexcached/nexcached/internal/memory"
	"github.com/nexcached/nexcached/internal/persist"
	"github.com/nexcached/nexcached/internal/server"
)

const kib = 1 << 10

// classes are the kinds of traffic that share the memory account. Work that holds memory
// of one class waits only for classes further down, so each floor guarantees progress.
type classes struct {
	admin                        *memory.Class // all that ADMIN_ADDR's server holds
	connections, workers, extras *memory.Class
	uploads                      *memory.Class // the bodies of writes and batches
	queries                      *memory.Class // the bodies of POSTs that wait for an origin
	batches, waitingBatches      *memory.Class
	walks, scrapes               *memory.Class
	loaders                      []*memory.Class
	fleetValues, fleetCalls      *memory.Class
	reads, pins, leases          *memory.Class
	spare                        *memory.Class // dictionaries, and the long entries of an import
}

// newClasses gives each class a floor that serves one ordinary request of its kind, and a
// maximum that leaves the others room for their longest.
func newClasses(account *memory.Account, cfg *config.Config) (c classes) {
	total, loan := cfg.Memory.Account.Total(), cfg.Memory.Account.MaxLoan
	value := int(cfg.MaxValue) + memory.Headroom
	connections := int(cfg.MaxConnections) * server.ConnectionMemory(cfg.TLSCertFile != "")
	worker := server.WorkerMemory + deeperStack(cfg)
	c.connections = account.Class(memory.Limits{Floor: connections, Max: connections})
	c.spare = account.Class(memory.Limits{Max: int(cfg.MaxMemory), Source: memory.Spare})

	table := map[**memory.Class]memory.Limits{
		&c.workers:        {Floor: 24 * worker, Max: total},
		&c.extras:         {Floor: 96 * kib, Max: total},
		&c.uploads:        {Floor: loan / 15, Max: max(value+total/12, total/3)},
		&c.queries:        {Floor: 32 * kib, Max: max(total/8, 1024*kib+memory.Headroom)},
		&c.batches:        {Floor: max(total/100, 80*kib), Max: max(total/8, 1024*kib)},
		&c.waitingBatches: {Floor: 320 * kib, Max: total / 6},
		&c.walks:          {Floor: api.WalkCost, Max: max(total/8, 2*persist.ReaderMemory)},
		&c.scrapes:        {Floor: api.ScrapeCost, Max: 2 * api.ScrapeCost},
		&c.reads:          {Floor: max(total/256, 48*kib), Max: total / 2},
		&c.leases:         {Floor: 32 * kib, Max: total / 2},
		&c.pins:           {Floor: max(total/16-384*kib, 64*kib), Max: max(value, min(total/2, loan)), Source: memory.Pinned},
	}
	if len(cfg.AdminAddr) > 0 {
		table[&c.admin] = memory.Limits{Floor: 3 * (server.ConnectionMemory(false) + worker), Max: total / 8}
	}
	c.loaders = make([]*memory.Class, len(cfg.Loaders))
	for i := range c.loaders {
		calls := cfg.Loaders[i].Concurrency * 64 * kib // each with a batch's read that runs ahead
		table[&c.loaders[i]] = memory.Limits{Floor: max(total/64, 480*kib) / max(len(c.loaders), 2), Max: max(value+total/12, calls)}
	}
	if cfg.ValkeyURL != "" {
		table[&c.fleetValues] = memory.Limits{Floor: 96 * kib, Max: value + total/12}
		table[&c.fleetCalls] = memory.Limits{Floor: 512 * kib, Max: max(total/6, 2048*kib)}
	}

	// Floors shrink where they would leave no room for the longest value, beside the dictionaries.
	wanted, available := 0, max(total-connections-value-loan/8, 0)
	for _, limits := range table {
		wanted += limits.Floor
	}
	for class, limits := range table {
		limits.Floor = limits.Floor * min(available, wanted) / wanted
		*class = account.Class(limits)
	}
	return c
}

// deeperStack is what a request's stack grows by in a fleet, through its calls to Valkey.
func deeperStack(cfg *config.Config) int {
	if cfg.ValkeyURL == "" {
		return 0
	}
	return 8 * kib
}

func (c *classes) crowded() bool {
	const headroom = 32 * server.WorkerMemory
	if !c.workers.TryReserve(headroom) {
		return true
	}
	c.workers.Release(headroom)
	return false
}
