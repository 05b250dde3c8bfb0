package stats

import (
	"cmp"
	"net/http"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Metrics returns the handler of /metrics. Figures are read when it is called,
// so a request pays nothing for them.
func (m *Meter) Metrics() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		prometheus.CollectorFunc(func(out chan<- prometheus.Metric) { collect(m.Snapshot(), out) }),
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	// A compressor would take a megabyte to save a few kilobytes.
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true})
}

type emitter chan<- prometheus.Metric

// emit sends one sample; labels holds its labels' names, and then their values.
func (out emitter) emit(kind prometheus.ValueType, name, help string, value float64, labels []string) {
	half := len(labels) / 2
	out <- prometheus.MustNewConstMetric(prometheus.NewDesc("nexcached_"+name, help, labels[:half], nil), kind, value, labels[half:]...)
}

func (out emitter) counter(name, help string, value uint64, labels ...string) {
	out.emit(prometheus.CounterValue, name+"_total", help, float64(value), labels)
}

func (out emitter) gauge(name, help string, value float64, labels ...string) {
	out.emit(prometheus.GaugeValue, name, help, value, labels)
}

func (out emitter) flag(name, help string, set bool) {
	var value float64
	if set {
		value = 1
	}
	out.gauge(name, help, value)
}

// latency sends the histogram of the calls of some loaders together.
func (out emitter) latency(name, help string, labels prometheus.Labels, loaders ...Loader) {
	var calls uint64
	var seconds float64
	cumulative := map[float64]uint64{}
	for i, bound := range latencyBounds {
		for _, l := range loaders {
			calls += l.Latency[i].Calls
		}
		cumulative[bound] = calls
	}
	for _, l := range loaders {
		calls += l.Latency[len(latencyBounds)].Calls
		seconds += l.LoadSeconds
	}
	out <- prometheus.MustNewConstHistogram(prometheus.NewDesc("nexcached_"+name, help, nil, labels), calls, seconds, cumulative)
}

func collect(s *Snapshot, out emitter) {
	out.gauge("build_info", "Always 1; the label gives the version.", 1, "version", s.Version)
	out.counter("requests", "HTTP requests received.", s.Requests)
	out.counter("hits", "Reads that the cache answered, stale ones included.", s.Hits)
	out.counter("stale_hits", "Reads that were given a stale value.", s.StaleHits)
	out.counter("misses", "Reads that the cache could not answer by itself.", s.Misses)
	out.counter("evictions", "Entries removed to make room.", s.Evictions)
	out.counter("expirations", "Entries removed after their lifetime.", s.Expirations)
	out.counter("loads", "Calls to the loader.", s.Loads)
	out.counter("load_errors", "Calls to the loader that failed or timed out.", s.LoadErrors)
	collectLoaders(s.Loaders, out)
	for status, count := range s.errorReplies {
		out.counter("error_replies", "Replies with a 4xx or 5xx status.", count, "status", strconv.Itoa(status))
	}
	const refusals = "Requests answered with 503 for want of room."
	out.counter("refusals", refusals, s.memoryRefusals, "reason", "memory")
	out.counter("refusals", refusals, s.Refusals-s.memoryRefusals, "reason", "connections")
	out.gauge("entries", "Entries in the cache.", float64(s.Entries))
	out.gauge("entry_bytes", "Memory that entries hold.", float64(s.Bytes))
	out.gauge("compressed_entries", "Entries that are held compressed.", float64(s.CompressedEntries))
	out.gauge("value_bytes", "Memory that the values would take uncompressed.", float64(s.ValueBytes))
	out.gauge("lent_bytes", "Room for entries that connections and bodies have borrowed.", float64(s.LentBytes))
	out.gauge("leases", "Open leases.", float64(s.Leases))
	out.gauge("entry_limit_bytes", "Room for entries.", float64(s.MaxBytes))
	out.gauge("memory_limit_bytes", "The bound on the process's resident memory.", float64(s.MaxMemory))
	out.gauge("pinned_bytes", "Values that are being sent, and so can't be freed.", float64(s.PinnedBytes))
	out.gauge("transit_bytes", "Memory that uploads, loads and batches hold.", float64(s.TransitBytes))
	out.gauge("connections", "Open connections.", float64(s.Connections))
	for _, at := range s.Sizing {
		out.gauge("sizing_hit_ratio", "Estimated hit ratio with a multiple of the room.", at.HitRatio,
			"factor", strconv.FormatFloat(at.Factor, 'g', -1, 64))
	}
	if fleet := s.Fleet; fleet != nil {
		out.flag("fleet_reachable", "1 while Valkey is in reach.", fleet.Reachable)
		out.counter("fleet_near_hits", "Entries read from this instance's memory.", fleet.NearHits)
		out.counter("fleet_shared_hits", "Entries read from Valkey.", fleet.SharedHits)
		out.counter("fleet_resets", "Times that a partition of the fleet was seen to lose its entries.", fleet.Resets)
		out.gauge("fleet_warnings", "Things that the Valkey server lacks, or is set to do; /stats names them.", float64(len(fleet.Warnings)))
	}
	if dump := s.Dump; dump != nil {
		out.gauge("dump_age_seconds", "Time since the last good dump, or since the start.", cmp.Or(dump.AgeSeconds, s.UptimeSeconds))
		out.gauge("dump_duration_seconds", "Time that the last good dump took.", dump.DurationSeconds)
		out.counter("dump_failures", "Dumps that could not be written.", uint64(dump.Failures))
		out.flag("dump_failing", "1 if the last try at a dump failed.", dump.Error != "")
	}
}

// collectLoaders labels loaders by name, since a prefix is part of a key.
func collectLoaders(loaders []Loader, out emitter) {
	out.latency("load_duration_seconds", "Time that loads took, their wait for a slot included.", nil, loaders...)
	for _, l := range loaders {
		out.latency("loader_duration_seconds", "Time that loads took, by loader.", prometheus.Labels{"loader": l.Name}, l)
		out.counter("loader_hits", "Reads of a loader's keys that the cache answered.", l.Hits, "loader", l.Name)
		out.counter("loader_misses", "Reads of a loader's keys that the cache could not answer by itself.", l.Misses, "loader", l.Name)
		out.counter("loader_spared_calls", "Reads that caused no call: fresh hits, and misses that shared a call.", l.SparedCalls, "loader", l.Name)
		out.emit(prometheus.CounterValue, "loader_spared_seconds_total", "Waiting that hits were spared, by the mean time of stored calls.",
			l.SparedSeconds, []string{"loader", l.Name})
		out.counter("loader_failures", "Calls that failed or timed out, by loader.", l.Failures, "loader", l.Name)
		for outcome, count := range l.Outcomes {
			out.counter("loader_calls", "Calls, by loader and outcome.", count, "loader", "outcome", l.Name, outcome)
		}
	}
}
