package main

import (
	"fmt"
	"time"
)

var (
	memoryColumns  = line{"Server", "Entries", "Peak resident MiB", "Resident bytes an entry"}
	restartColumns = line{"Server", "Entries", "Stop ms", "Start ms", "Total ms", "Ratio"}
)

// measureMemory writes more than fits and counts what stayed.
func measureMemory(r *rig) ([]line, error) {
	servers, err := r.startAll(setup{}, nexcached, valkey)
	if err != nil {
		return nil, err
	}
	var lines []line
	for _, s := range servers {
		if err := s.fill(items(100, 0, 2*million)); err != nil {
			return nil, err
		}
		c, err := s.counters()
		if err != nil {
			return nil, err
		}
		if c.Evictions == 0 {
			return nil, fmt.Errorf("%s is not full at %d entries", s.name, c.Entries)
		}
		peak, err := s.process.peakMemory()
		if err != nil {
			return nil, err
		}
		lines = append(lines, line{s.name, figure(float64(c.Entries)), figure(peak / mib), figure(peak / float64(c.Entries))})
	}
	return lines, nil
}

type restart struct{ stop, start time.Duration }

func measureRestart(r *rig) ([]line, error) {
	servers, err := r.startAll(setup{cpus: r.serverCPU + "," + r.clientCPU}, nexcached)
	if err != nil {
		return nil, err
	}
	// Valkey gets as many entries as nexcached kept, and room for them all.
	entries := 1_350_000
	for _, s := range servers {
		if entries, err = fillAndCount(s, entries); err != nil {
			return nil, err
		}
	}
	peers, err := r.startAll(setup{cpus: r.serverCPU + "," + r.clientCPU, memory: 2 * memoryLimit}, valkey)
	if err != nil {
		return nil, err
	}
	for _, s := range peers {
		if err := s.fill(items(100, 0, entries)); err != nil {
			return nil, err
		}
	}
	servers = append(servers, peers...)
	results, err := interleave(r, servers, func(s *server, _ int) (restart, error) { return r.restart(s, entries) })
	if err != nil {
		return nil, err
	}
	total := func(r restart) float64 { return millis(r.stop + r.start) }
	var lines []line
	for _, s := range servers {
		ratio := ""
		if s != servers[0] {
			ratio = times(median(results[s], total) / median(results[servers[0]], total))
		}
		lines = append(lines, line{
			s.name, figure(float64(entries)),
			figure(median(results[s], func(r restart) float64 { return millis(r.stop) })),
			figure(median(results[s], func(r restart) float64 { return millis(r.start) })),
			figure(median(results[s], total)), ratio,
		})
	}
	return lines, nil
}

func fillAndCount(s *server, entries int) (int, error) {
	if err := s.fill(items(100, 0, entries)); err != nil {
		return 0, err
	}
	c, err := s.counters()
	return c.Entries, err
}

// restart times SIGTERM until the exit, and the start until the server is ready with its entries back.
func (r *rig) restart(s *server, entries int) (result restart, err error) {
	// A write, so that the last dump can't be kept as it is.
	if err := s.fill(items(100, entries-1, 1)); err != nil {
		return result, err
	}
	s.client.hangUp()
	began := time.Now()
	if err := s.process.terminate(); err != nil {
		return result, err
	}
	result.stop = time.Since(began)
	if err := r.launch(s); err != nil {
		return result, err
	}
	result.start = time.Since(began) - result.stop
	c, err := s.counters()
	if err == nil && c.Entries < entries-entries/1000 {
		err = fmt.Errorf("%d of %d entries came back", c.Entries, entries)
	}
	return result, err
}
