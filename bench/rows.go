package main

import (
	"bytes"
	"fmt"
	"slices"
)

// A section is one table of results.
type section struct {
	name    string
	columns line // after the row's name
	rows    []row
}

// A row is one comparison, on servers of its own. It gives a line for each.
type row struct {
	name, about string
	measure     func(*rig) ([]line, error)
}

func (s section) nameOf(r row) string { return s.name + "/" + r.name }

func sections() []section {
	return []section{
		{"hit", loadColumns, []row{
			hitRow(100, 1000), hitRow(256, 10_000), hitRow(kib, 5000), hitRow(16*kib, 2000), hitRow(64*kib, 500), hitRow(mib, 64),
			{"1MiB-churned", "GET hit, 64 keys, after nexcached alone has turned its memory over five times", churned(hits(mib, 64)).measure},
		}},
		{"put", loadColumns, []row{
			putRow(100, 10_000), putRow(kib, 5000), putRow(16*kib, 2000), evictingRow(100), evictingRow(kib), evictingRow(16 * kib),
		}},
		{"miss", loadColumns, []row{missRow(256), missRow(16 * kib)}},
		{"api", loadColumns, apiRows()},
		{"connection", loadColumns, connectionRows()},
		{"scale", loadColumns, []row{scaleRow("10k", 10_000), scaleRow("1M", million), scaleRow("10M", 10*million)}},
		{"memory", memoryColumns, []row{{"256MiB", "entries that fit: 16-byte keys, 100-byte values, a lifetime", measureMemory}}},
		{"restart", restartColumns, []row{{"full", "stop and start with 1.35 million such entries, on two cores", measureRestart}}},
		{"million", walkColumns, []row{
			walkRow(nothing), walkRow(purgeRareTag), walkRow(purgeRarePrefix), walkRow(purgeWidePrefix), walkRow(listAll), walkRow(dump),
		}},
		{"fleet", loadColumns, fleetRows()},
		{"fleet-million", walkColumns, []row{{"purge", "purges of ten entries among a million, by tag and by prefix", walks(fleet, purgeRareTag, purgeRarePrefix)}}},
		{"fleet-delay", delayColumns, []row{{"invalidation", "from a write's acknowledgement until another instance serves it", measureDelay}}},
		{"fleet-valkey", valkeyColumns, []row{
			{"alone", "Valkey's load with no instance", valkeyLoad{}.measure},
			{"1-idle", "the same with one idle instance", valkeyLoad{idle: 1}.measure},
			{"1-busy", "with one that serves 10,000 requests a second: 90% near hits, 5% shared hits, 5% writes", valkeyLoad{busy: true}.measure},
			{"1-busy-9-idle", "with nine more, which follow its writes", valkeyLoad{busy: true, idle: 9}.measure},
		}},
	}
}

func sizeName(size int) string {
	switch {
	case size >= mib:
		return fmt.Sprint(size/mib, "MiB")
	case size >= kib:
		return fmt.Sprint(size/kib, "KiB")
	}
	return fmt.Sprint(size, "B")
}

func get(s *server, i item) call { return s.get(i) }
func put(s *server, i item) call { return s.put(i) }

func filling(size, first, count int) func(*server) error {
	return func(s *server) error { return s.fill(items(size, first, count)) }
}

// hits is against the given contenders, or else all that can serve them.
func hits(size, keys int, contenders ...contender) load {
	if contenders == nil {
		if contenders = []contender{nexcached, nginx, varnish}; size < mib { // Webdis fails a round of larger ones.
			contenders = append(contenders, webdis)
		}
	}
	return load{setup: setup{size: size}, contenders: contenders, keys: keys, prepare: filling(size, 0, keys), call: get}
}

func puts(size, keys int, contenders ...contender) load {
	return load{setup: setup{size: size}, contenders: contenders, keys: keys, call: put, stores: true}
}

// churned spares the peers, for which a fresh start is the best case.
func churned(l load) load {
	fill := l.prepare
	l.prepare = func(s *server) error {
		if s.name == nexcached.name {
			if err := s.fill(churn); err != nil {
				return err
			}
		}
		return fill(s)
	}
	return l
}

func hitRow(size, keys int) row {
	return row{sizeName(size), fmt.Sprintf("GET hit, %s keys", figure(float64(keys))), hits(size, keys).measure}
}

func putRow(size, keys int) row {
	return row{sizeName(size), fmt.Sprintf("PUT that replaces, %s keys", figure(float64(keys))), puts(size, keys, nexcached, webdis).measure}
}

func evictingRow(size int) row {
	l := puts(size, 0, nexcached, webdis)
	l.prepare = filling(size, 90*million, memoryLimit/(size+40)) // No server spends under 40 bytes on key and bookkeeping.
	l.stores = false                                             // Redis evicts by sampling, at times what was just written.
	l.expect = func(_ *server, u usage, requests int) error { return mostly(0.5, "evictions", u.evictions, requests) }
	return row{sizeName(size) + "-evicting", "PUT of a new key into a full cache", l.measure}
}

func missRow(size int) row {
	l := load{setup: setup{size: size, misses: true}, contenders: []contender{nexcached, nginx, varnish}, call: get, stores: true}
	return row{sizeName(size), "GET of a new key, fetched from the origin and stored", l.measure}
}

func scaleRow(name string, entries int) row {
	l := hits(100, entries, nexcached)
	l.memory = 3072 * mib
	return row{name, fmt.Sprintf("GET hit of 100 B among %s entries, at random", figure(float64(entries))), l.measure}
}

func apiRows() []row {
	const size, batches = 256, 100
	batch := func(i item) []item { return slices.Collect(items(size, i.number*batchSize, batchSize)) }
	of := func(keys int, prepare func(*server) error, call func(*server, item) call, contenders ...contender) func(*rig) ([]line, error) {
		return load{setup: setup{size: size}, contenders: contenders, keys: keys, prepare: prepare, call: call}.measure
	}
	fill := filling(size, 0, batches*batchSize)
	batchGet := func(s *server, i item) call { return s.batchGet(batch(i)) }
	batchPut := func(s *server, i item) call { return s.batchPut(batch(i)) }
	incr := func(s *server, i item) call { return s.incr(i) }
	list := func(*server, item) call {
		return call{method: "GET", path: "/keys?limit=100", accepts: func(body []byte) bool { return keysListed(body) == 100 }}
	}
	return []row{
		{"batch-get", "100 values of 256 B; Webdis's MGET as JSON, and in Redis's own format", of(batches, fill, batchGet, nexcached, webdis, webdisRaw)},
		{"batch-put", "100 values of 256 B; Webdis's MSET, which sets no lifetime", of(batches, nil, batchPut, nexcached, webdis)},
		{"incr", "increments of 1,000 counters", of(1000, nil, incr, nexcached, webdis)},
		{"list", "a page of 100 keys among 10,000", of(1, fill, list, nexcached)},
	}
}

func keysListed(page []byte) int { return bytes.Count(page, []byte(`"key":`)) }

func connectionRows() []row {
	const size, keys = 256, 1000
	tcp := hits(size, keys, nexcached, nginx, varnish)
	tcp.drive = driveClients
	unix := tcp
	unix.unix = true
	tls := hits(size, keys, nexcached, nginx)
	tls.tls, tls.drive = true, driveClients
	fresh, single := hits(size, keys), hits(size, keys)
	fresh.closing = true
	single.connections = 1
	return []row{
		{"unix", "GET hit of 256 B over a Unix socket, from a Go client", unix.measure},
		{"tcp", "the same client over TCP, to compare with", tcp.measure},
		{"tls", "the same client over TLS 1.3, once the handshakes are done", tls.measure},
		{"token", "GET hit of 256 B without and with a bearer token", hits(size, keys, nexcached, nexcachedWithToken).measure},
		{"new", "GET hit of 256 B on a new connection each time", fresh.measure},
		{"one-client", "GET hit of 256 B over one connection, for its latency", single.measure},
	}
}
