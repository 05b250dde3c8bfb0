package main

import (
	"fmt"
	"slices"
)

// A section is one table of results.
type section struct {
	name    string
	columns line // after the row's name
	omitted line // columns that are printed, but not published
	rows    []row
}

// A row is one comparison, on servers of its own. It gives a line for each, or none if it can't run.
type row struct {
	name, about string
	measure     func(*rig) ([]line, error)
}

func (s section) nameOf(r row) string { return s.name + "/" + r.name }

// needing skips a row unless -servers names these programs.
func needing(programs []string, measure func(*rig) ([]line, error)) func(*rig) ([]line, error) {
	return func(r *rig) ([]line, error) {
		if !r.picked(programs...) {
			return nil, nil
		}
		return measure(r)
	}
}

// detailsExcept returns the columns of a load that only serve to judge a run, less those that a section is about.
func detailsExcept(kept ...string) line {
	details := line{"Rate ratio", "p50 µs", "Backend µs", "Range µs", "Server busy", "Client busy"}
	return slices.DeleteFunc(details, func(title string) bool { return slices.Contains(kept, title) })
}

// sections are in the order in which they run: the headlines first, and the slowest last.
func sections() []section {
	return []section{
		{"hit", loadColumns, detailsExcept(), slices.Concat(
			[]row{hitRow(100, 1000), hitRow(256, 10_000), hitRow(kib, 5000), hitRow(16*kib, 2000)}, valkeyHitRows(),
		)},
		{"documents", documentColumns, nil, documentRows()},
		{"through", loadColumns, detailsExcept(), append(throughRows(), sdkRows()...)},
		{"miss", loadColumns, detailsExcept(), []row{missRow(256), missRow(16 * kib)}},
		{"large", loadColumns, detailsExcept("Rate ratio"), []row{
			hitRow(64*kib, 500), hitRow(mib, 64),
			{"1MiB-churned", "GET hit, 64 keys, after nexcached alone has turned its memory over five times", churned(hits(mib, 64)).measure},
		}},
		{"put", loadColumns, detailsExcept(), []row{
			putRow(100, 10_000), putRow(kib, 5000), putRow(16*kib, 2000), evictingRow(100), evictingRow(kib), evictingRow(16 * kib),
		}},
		{"api", loadColumns, detailsExcept(), apiRows()},
		{"compression", compressionColumns, detailsExcept(), compressionRows()},
		{"latency", latencyColumns, nil, latencyRows()},
		{"connection", loadColumns, detailsExcept("p50 µs"), connectionRows()},
		{"restart", restartColumns, nil, restartRows()},
		{"fleet", loadColumns, detailsExcept("Backend µs"), fleetRows()},
		{"fleet-distant", distantColumns, nil, each([]int{kib, 4 * kib, 16 * kib, 17 * kib, 64 * kib, 256 * kib, mib}, distantRow)},
		{"fleet-delay", delayColumns, nil, []row{
			{"invalidation", "from a write's acknowledgement until another instance serves it", needing(fleet.needs, measureDelay)},
		}},
		{"fleet-valkey", valkeyColumns, nil, valkeyLoadRows()},
		{"room", roomColumns, nil, []row{roomRow(smallSidecarMemory), roomRow(sidecarMemory), roomRow(1024 * mib)}},
		{"memory", memoryColumns, nil, []row{
			{"100B-text", "entries that fit in 108 MiB: 16-byte keys, 100 bytes of text, a lifetime", entriesThatFit(text(100), sidecarMemory)},
			{"100B-random", "the same with random bytes", entriesThatFit(randomBytes(100), sidecarMemory)},
		}},
		{"trace", traceColumns, nil, []row{
			{"web12", "a shop's real requests through 54 MiB, with the longest documents as values", needing(nexcached.needs, measureTrace)},
		}},
		{"scale", loadColumns, detailsExcept(), []row{
			scaleRow("10k", 10_000, nexcached, baseline), scaleRow("1M", million, nexcached, baseline), scaleRow("10M", 10*million, nexcached),
		}},
		{"million", walkColumns, line{"Server"}, []row{
			{"walks", "hits are timed while a million entries are left alone, listed and dumped", walks([]contender{nexcached, baseline}, nothing, listAll, dump)},
			{"purges", "the same while ten or all are purged", walks([]contender{nexcached, baseline}, purgeRareTag, purgeRarePrefix, purgeWidePrefix)},
		}},
		{"fleet-million", walkColumns, line{"Server"}, []row{
			{"purges", "purges of ten entries among a million in Valkey", walks([]contender{fleet}, purgeRareTag, purgeRarePrefix)},
		}},
	}
}

func sizeName(size int) string {
	switch {
	case size >= 1024*mib:
		return fmt.Sprint(size/(1024*mib), "GiB")
	case size >= mib:
		return fmt.Sprint(size/mib, "MiB")
	case size >= kib:
		return fmt.Sprint(size/kib, "KiB")
	}
	return fmt.Sprint(size, "B")
}
