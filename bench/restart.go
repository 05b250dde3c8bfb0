package main

import (
	"fmt"
	"syscall"
	"time"
)

func restarts(values series, entries, memory int) func(*rig) ([]result, error) {
	return func(r *rig) ([]result, error) {
		fill := func(s *server) error { return s.fill(values.items(0, entries)) }
		lost := map[string]float64{}
		results, err := r.interleaved(setup{cpus: *serverCPU + "," + *clientCPU, memory: memory}, fill, func(s *server, _ int) ([]float64, error) {
			// A write, so that the last dump can't be kept as it is.
			if err := s.fill(values.items(entries-1, 1)); err != nil {
				return nil, err
			}
			stop, start, missing, err := r.restart(s)
			lost[s.name] += float64(missing)
			return []float64{1000 * (stop + start).Seconds(), 1000 * stop.Seconds(), 1000 * start.Seconds()}, err
		}, valkey)
		for n, res := range results {
			results[n].details = append(res.details, lost[res.server])
		}
		return results, err
	}
}

// restart times SIGTERM until the exit, and the start until the server is ready with its entries back.
func (r *rig) restart(s *server) (stop, start time.Duration, lost int, err error) {
	before, err := s.countersAtRest()
	if err != nil {
		return 0, 0, 0, err
	}
	s.client.hangUp()
	began := time.Now()
	if err := s.process.Signal(syscall.SIGTERM); err != nil {
		return 0, 0, 0, err
	}
	if status := s.process.Wait(); status != 0 {
		return 0, 0, 0, fmt.Errorf("exit status %d:\n%s", status, s.process.Log())
	}
	stop = time.Since(began)
	if err := r.launch(s); err != nil {
		return 0, 0, 0, err
	}
	start = time.Since(began) - stop
	after, err := s.counters()
	lost = before.Entries - after.Entries
	if err == nil && lost > before.Entries/100 {
		err = fmt.Errorf("%d of %d entries came back", after.Entries, before.Entries)
	}
	return stop, start, lost, err
}

// countersAtRest waits for the compressor, which may still work after the last write.
func (s *server) countersAtRest() (counters, error) {
	for earlier := (counters{}); ; time.Sleep(50 * time.Millisecond) {
		now, err := s.counters()
		if err != nil || now == earlier {
			return now, err
		}
		earlier = now
	}
}
