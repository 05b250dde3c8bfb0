package main

import "time"

// A row is one comparison, on servers of its own. nexcached's result comes first.
type row struct {
	name    string
	table   *table
	measure func(*rig) ([]result, error)
}

var (
	heldTable    = &table{figure: "Entries", moreIsBetter: true, details: []string{"Mean value B", "Peak MiB"}}
	roomTable    = &table{figure: "Values MiB", moreIsBetter: true, details: []string{"max_bytes MiB", "Peak MiB"}}
	traceTable   = &table{figure: "Origin calls", details: []string{"Hits %", "Peak MiB"}}
	loadTable    = &table{figure: "CPU µs", details: []string{"Requests/s"}}
	sickTable    = &table{figure: "Hit p99 ms", details: []string{"Hit p50 ms"}}
	restartTable = &table{figure: "Total ms", details: []string{"Stop ms", "Start ms", "Lost"}}
)

func rows() []row {
	return []row{
		{"held/once-go", heldTable, toolchainHeldOnce},
		{"held/once", heldTable, func(r *rig) ([]result, error) { return heldOnce(r, r.kinds) }},
		{"held/repeated", heldTable, heldRepeated},
		{"held/through", heldTable, heldThrough(validatorHeaders)},
		{"held/through-helmet", heldTable, heldThrough(helmetHeaders)},
		{"room/108MiB", roomTable, measureRoom},
		{"trace/web12", traceTable, measureTrace},

		{"hit/256B", loadTable, hits(256, 10_000).beside(nginx, varnish, webdis)},
		{"hit/16KiB", loadTable, hits(16*kib, 2000).beside(nginx, varnish, webdis)},
		{"hit/16KiB-compressed", loadTable, compressedHits(16*kib, 2000).beside()},
		{"hit/1MiB", loadTable, hits(mib, 64).beside(nginx, varnish)},
		{"hit/tls", loadTable, tlsHits().beside(nginx)},
		{"hit/valkey-get", loadTable, hits(256, 10_000).fromGoClients().beside(valkey)},
		{"miss/256B", loadTable, misses(256).beside(nginx, varnish)},
		{"miss/16KiB", loadTable, misses(16*kib).beside(nginx, varnish)},

		{"put/100B", loadTable, puts(100, 10_000).beside(webdis)},
		{"put/1KiB", loadTable, puts(kib, 5000).beside(webdis)},
		{"put/16KiB", loadTable, puts(16*kib, 2000).beside(webdis)},
		{"put/100B-evicting", loadTable, evictingPuts(100).beside(webdis)},
		{"put/16KiB-evicting", loadTable, evictingPuts(16 * kib).beside(webdis)},

		{"through/hit-256B", loadTable, throughHits("").beside(nginx, varnish)},
		{"through/hit-variant", loadTable, throughHits(variantHeaders).beside(nginx)},
		{"through/miss-256B", loadTable, throughMisses().beside(nginx, varnish)},
		{"through/write", loadTable, throughWrites().beside(nginx)},
		{"through/stream-1GiB", loadTable, throughStreams().beside(nginx)},

		{"batch/get-100", loadTable, batchGets(100).beside(webdis)},
		{"batch/get-raw-100", loadTable, batchGets(100).raw().beside(webdis)},
		{"batch/put-100", loadTable, batchPuts(100).beside(webdis)},
		{"batch/get-1000", loadTable, batchGets(1000).beside(webdis)},
		{"batch/get-raw-1000", loadTable, batchGets(1000).raw().beside(webdis)},
		{"batch/put-1000", loadTable, batchPuts(1000).beside(webdis)},

		{"fleet/near-hit", loadTable, hits(256, 10_000).fromNearCopy().beside()},
		{"fleet/shared-hit", loadTable, hits(256, 10_000).fromValkey(1).beside()},
		{"fleet/batch-get-100", loadTable, fleetBatchGets(100).beside()},
		{"fleet/write", loadTable, puts(256, 10_000).inFleet().beside()},

		{"sick/origin-hangs", sickTable, sickness{}.measure},
		{"sick/origin-floods", sickTable, sickness{piece: 16 * kib, pause: 10 * time.Millisecond}.measure},
		{"restart/1.35M", restartTable, restarts(text(100), 1_350_000, 2*memoryLimit)},
		{"restart/1.5M-hex", restartTable, restarts(hexDigits(100), 1_500_000, memoryLimit)},
	}
}
