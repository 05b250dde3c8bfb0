package main

import (
	"encoding/hex"
	"fmt"
	"io/fs"
	"os"
	"time"
)

var restartColumns = line{"Server", "Entries", "Lost", "File MiB", "Stop ms", "Start ms", "Total ms", "Ratio"}

type restart struct {
	stop, start         time.Duration
	entries, lost, file int
}

func restartRows() []row {
	sidecar := func(documents func(*rig) *corpus) func(*rig) ([]line, error) {
		return needing(nexcached.needs, func(r *rig) ([]line, error) { return r.restartSidecar(documents(r)) })
	}
	return []row{
		{"1.35M", "stop and start with 1.35 million entries of 100 B, on two cores", restartMany(text(100), 1_350_000, 2*memoryLimit)},
		{"1.5M-hex", "the same with 256 MiB full of 1.5 million values of 100 hex digits", restartMany(hexDigits(100), 1_500_000, memoryLimit)},
		{"sidecar-mix", "the same with 108 MiB full of the mix of documents", sidecar((*rig).mix)},
		{"sidecar-short", "the same with 108 MiB full of the shortest documents", sidecar(func(r *rig) *corpus { return r.kinds[0] })},
	}
}

func (r *rig) bothCores() string { return r.serverCPU + "," + r.clientCPU }

// hexDigits gives values that the compressor tries, and that don't shrink.
func hexDigits(size int) series {
	content := func(i item) string { return hex.EncodeToString([]byte(randomValue(i)))[:size] }
	return func(number int) item { return item{size: size, number: number, content: content} }
}

func restartMany(values series, entries, memory int) func(*rig) ([]line, error) {
	return func(r *rig) ([]line, error) {
		servers, err := r.startAll(setup{cpus: r.bothCores(), memory: memory}, nexcached, baseline, valkey)
		if err != nil {
			return nil, err
		}
		for _, s := range servers {
			if err := s.fill(values.items(0, entries)); err != nil {
				return nil, err
			}
		}
		return r.compareRestarts(servers, values, entries)
	}
}

func (r *rig) restartSidecar(documents *corpus) ([]line, error) {
	s, err := nexcached.run(r, setup{cpus: r.bothCores(), memory: sidecarMemory})
	if err != nil {
		return nil, err
	}
	f, err := s.fillToEviction(documents.item)
	if err != nil {
		return nil, err
	}
	lines, err := r.compareRestarts([]*server{s}, documents.item, f.next)
	if err != nil {
		return nil, err
	}
	if f.counters, err = s.counters(); err != nil {
		return nil, err
	}
	return lines, s.checkHeld(documents.item, f)
}

// compareRestarts takes servers that have been given so many items.
func (r *rig) compareRestarts(servers []*server, values series, written int) ([]line, error) {
	results, err := interleave(r, servers, func(s *server, _ int) (restart, error) {
		// A write, so that the last dump can't be kept as it is.
		if err := s.fill(values.items(written-1, 1)); err != nil {
			return restart{}, err
		}
		return r.restart(s)
	})
	if err != nil {
		return nil, err
	}
	total := func(r restart) float64 { return millis(r.stop + r.start) }
	var lines []line
	for _, s := range servers {
		rounds, lost := results[s], 0
		for _, round := range rounds {
			lost += round.lost
		}
		lines = append(lines, line{
			s.name, count(rounds[0].entries), count(lost), mebibytes(rounds[0].file),
			figure(median(rounds, func(r restart) float64 { return millis(r.stop) })),
			figure(median(rounds, func(r restart) float64 { return millis(r.start) })),
			figure(median(rounds, total)), ratio(results, s, total),
		})
	}
	return lines, nil
}

// restart times SIGTERM until the exit, and the start until the server is ready with its entries back.
func (r *rig) restart(s *server) (result restart, err error) {
	before, err := s.countersAtRest()
	if err != nil {
		return result, err
	}
	s.client.hangUp()
	began := time.Now()
	if err := terminate(s.process); err != nil {
		return result, err
	}
	result.stop = time.Since(began)
	if result.file, err = largestFile(s.command.Dir); err != nil {
		return result, err
	}
	began = time.Now()
	if err := r.launch(s); err != nil {
		return result, err
	}
	result.start = time.Since(began)
	after, err := s.counters()
	result.entries, result.lost = before.Entries, before.Entries-after.Entries
	if err == nil && result.lost > before.Entries/100 {
		err = fmt.Errorf("%d of %d entries came back", after.Entries, before.Entries)
	}
	return result, err
}

// countersAtRest waits for the compressor, which may still evict after the last write.
func (s *server) countersAtRest() (counters, error) {
	for earlier := (counters{}); ; time.Sleep(50 * time.Millisecond) {
		now, err := s.counters()
		if err != nil || now == earlier {
			return now, err
		}
		earlier = now
	}
}

func largestFile(dir string) (size int, err error) {
	err = fs.WalkDir(os.DirFS(dir), ".", func(_ string, file fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := file.Info()
		if err == nil {
			size = max(size, int(info.Size()))
		}
		return err
	})
	return size, err
}
