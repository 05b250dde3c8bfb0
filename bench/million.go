package main

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"time"
)

var walkColumns = line{"Operation", "Takes ms", "Hits timed", "Hit p50 ms", "Hit p99 ms", "Slowest hit ms"}

const (
	million = 1_000_000

	walkedSize    = 100 // of the million's values
	probedSize    = 101 // of the values that are read meanwhile, which share no prefix or tag with those
	probedKeys    = 1000
	probeInterval = time.Millisecond
)

// A walk is an operation on a cache of a million entries, each with a tag that nine others share.
type walk struct {
	name, about string
	most        int // repeats in a round, if its length allows them
	removes     int // entries that each repeat removes, from the lowest numbers up
	run         func(c *client, repeat int) error
}

var (
	nothing = walk{"nothing", "no operation, for the hits' usual latency", 100, 0, func(*client, int) error {
		time.Sleep(100 * time.Millisecond)
		return nil
	}}
	purgeRareTag = walk{"purge-tag", "purge ten entries by their tag", 2000, groupSize, func(c *client, repeat int) error {
		return purge(c, "tag="+item{number: repeat * groupSize}.tag(), groupSize)
	}}
	purgeRarePrefix = walk{"purge-prefix", "purge ten entries by their prefix", 2000, groupSize, func(c *client, repeat int) error {
		return purge(c, "prefix="+strings.TrimSuffix(item{walkedSize, repeat * groupSize}.key(), "0"), groupSize)
	}}
	purgeWidePrefix = walk{"purge-prefix-all", "purge the whole million by its prefix", 1, million, func(c *client, _ int) error {
		prefix, _, _ := strings.Cut(item{size: walkedSize}.key(), "-")
		return purge(c, "prefix="+prefix, million)
	}}
	listAll = walk{"list", "list every key, 1,000 to a page", 100, 0, listEveryKey}
	dump    = walk{"dump", "write the dump file", 100, 0, func(c *client, _ int) error {
		return c.do(call{method: "POST", path: "/dump", accepts: reports("entries", million+probedKeys)})
	}}
)

func purge(c *client, selector string, entries int) error {
	return c.do(call{method: "DELETE", path: "/keys?" + selector, accepts: reports("deleted", entries)})
}

// listEveryKey only scans the pages: decoding them would hold up the hits that are timed on the same core.
func listEveryKey(c *client, _ int) error {
	listed := 0
	for path := "/keys"; ; {
		page, err := c.send(c.encode(call{method: "GET", path: path}))
		if err != nil {
			return err
		}
		listed += keysListed(page)
		_, rest, more := bytes.Cut(page, []byte(`"cursor":"`))
		if !more {
			break
		}
		cursor, _, _ := bytes.Cut(rest, []byte(`"`))
		path = "/keys?cursor=" + string(cursor)
	}
	if listed < million {
		return fmt.Errorf("only %d keys were listed", listed)
	}
	return nil
}

func walkRow(w walk) row {
	return row{w.name, "among a million entries, while hits are timed: " + w.about, walks(nexcached, w)}
}

// walks measures operations one after the other on one server, and gives a line for each.
func walks(c contender, operations ...walk) func(*rig) ([]line, error) {
	return func(r *rig) ([]line, error) {
		servers, err := r.startAll(setup{memory: 1024 * mib, tagged: true}, c)
		if len(servers) == 0 {
			return nil, err
		}
		s := servers[0]
		if err := s.fill(items(probedSize, million, probedKeys)); err != nil {
			return nil, err
		}
		var lines []line
		missing := million
		for _, w := range operations {
			var durations, latencies []time.Duration
			for range r.rounds {
				if err := refill(s, missing); err != nil {
					return nil, err
				}
				took, hits, err := w.round(r, s)
				if err != nil {
					return nil, err
				}
				durations, latencies, missing = append(durations, took...), append(latencies, hits...), len(took)*w.removes
			}
			lines = append(lines, line{
				w.about, figure(millis(quantile(durations, 0.5))), figure(float64(len(latencies))),
				figure(millis(quantile(latencies, 0.5))), figure(millis(quantile(latencies, 0.99))), figure(millis(quantile(latencies, 1))),
			})
		}
		return lines, nil
	}
}

func refill(s *server, missing int) error {
	if missing > 0 {
		if err := s.fill(items(walkedSize, 0, missing)); err != nil {
			return err
		}
	}
	return s.read(items(probedSize, million, probedKeys))
}

// round repeats the operation, and returns how long each repeat took and how long the hits did meanwhile.
func (w walk) round(r *rig, s *server) (durations, latencies []time.Duration, err error) {
	prober := r.client(s.client.endpoint)
	if err := prober.do(getByKey(item{probedSize, million})); err != nil {
		return nil, nil, err
	}
	stop, probed := make(chan struct{}), make(chan error)
	go func() {
		var err error
		latencies, err = probe(prober, stop)
		probed <- err
	}()
	for began := time.Now(); err == nil && len(durations) < w.most && time.Since(began) < r.roundLength(); {
		started := time.Now()
		err = w.run(s.client, len(durations))
		durations = append(durations, time.Since(started))
	}
	close(stop)
	err = errors.Join(err, <-probed)
	return durations, latencies, err
}

// probe times a hit every probeInterval. A slow hit also stands for those that were due while it
// was under way; otherwise a long stall would count as a single slow reply.
func probe(c *client, stop <-chan struct{}) ([]time.Duration, error) {
	ticker := time.NewTicker(probeInterval)
	defer ticker.Stop()
	var latencies []time.Duration
	for n := 0; ; n++ {
		sent := time.Now()
		if err := c.do(getByKey(item{probedSize, million + n%probedKeys})); err != nil {
			return nil, err
		}
		latency := time.Since(sent)
		latencies = append(latencies, latency)
		for latency -= probeInterval; latency > probeInterval; latency -= probeInterval {
			latencies = append(latencies, latency)
		}
		select {
		case <-stop:
			return latencies, nil
		case <-ticker.C:
		}
	}
}
