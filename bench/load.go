package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

var loadColumns = line{"Server", "CPU µs", "Ratio", "Range µs", "Backend µs", "Requests/s", "p50 µs", "p99 µs", "Server busy", "Client busy"}

const (
	// mostPerSecond is more requests than one core serves.
	mostPerSecond = 300_000
	// sampleCalls are made before each round, and their replies checked byte for byte.
	sampleCalls = 50
)

// A load is a row that repeats one kind of request as fast as each server answers.
type load struct {
	setup
	contenders  []contender // ratios are to the first
	keys        int         // requests go to this many keys, or with 0 to a new key each
	connections int         // 0 means 64
	drive       driver      // nil means wrk
	prepare     func(*server) error
	call        func(*server, item) call
	stores      bool                            // the call leaves its item in the cache
	expect      func(*server, usage, int) error // checks what a round of so many requests did; may be nil
}

// usage is what a server has done so far, or between two readings.
type usage struct {
	cpu, backendCPU                        time.Duration // cpu includes backendCPU
	loads, evictions, nearHits, sharedHits int
}

func (r *rig) usage(s *server) (usage, error) {
	c, countersErr := s.counters()
	own, ownErr := s.process.cpu()
	backend, backendErr := s.backend.cpu()
	return usage{own + backend, backend, int(r.origin.requests.Load()), c.Evictions, c.Fleet.NearHits, c.Fleet.SharedHits},
		errors.Join(countersErr, ownErr, backendErr)
}

func (r *rig) usageDuring(s *server, work func() error) (usage, error) {
	a, err := r.usage(s)
	if err != nil {
		return a, err
	}
	if err := work(); err != nil {
		return a, err
	}
	b, err := r.usage(s)
	return usage{
		b.cpu - a.cpu, b.backendCPU - a.backendCPU,
		b.loads - a.loads, b.evictions - a.evictions, b.nearHits - a.nearHits, b.sharedHits - a.sharedHits,
	}, err
}

type loadRound struct {
	outcome
	usage
}

func (l loadRound) microsEach(total time.Duration) float64 {
	return micros(total) / float64(l.requests)
}

func (l load) measure(r *rig) ([]line, error) {
	servers, err := r.startAll(l.setup, l.contenders...)
	if err != nil {
		return nil, err
	}
	for _, s := range servers {
		if err := l.warm(r, s); err != nil {
			return nil, fmt.Errorf("%s: %w", s.name, err)
		}
	}
	results, err := interleave(r, servers, func(s *server, round int) (loadRound, error) { return l.round(r, s, round) })
	if err != nil {
		return nil, err
	}
	cost := func(l loadRound) float64 { return l.microsEach(l.cpu) }
	var lines []line
	for _, s := range servers {
		rounds, ratio, backend := results[s], "", ""
		if s != servers[0] && servers[0].name == l.contenders[0].name {
			ratio = times(median(rounds, cost) / median(results[servers[0]], cost))
		}
		if s.backend != nil {
			backend = figure(median(rounds, func(l loadRound) float64 { return l.microsEach(l.backendCPU) }))
		}
		costs := each(rounds, cost)
		lines = append(lines, line{
			s.name, figure(median(rounds, cost)), ratio, figure(slices.Min(costs)) + "–" + figure(slices.Max(costs)), backend,
			figure(median(rounds, func(l loadRound) float64 { return float64(l.requests) / l.elapsed.Seconds() })),
			figure(median(rounds, func(l loadRound) float64 { return micros(l.p50) })),
			figure(median(rounds, func(l loadRound) float64 { return micros(l.p99) })),
			percent(median(rounds, func(l loadRound) float64 { return l.cpu.Seconds() / l.elapsed.Seconds() })),
			percent(median(rounds, func(l loadRound) float64 { return l.clientCPU.Seconds() / l.elapsed.Seconds() })),
		})
	}
	return lines, nil
}

// warm prepares a server and makes the row's call once for each key, up to 10,000.
func (l load) warm(r *rig, s *server) error {
	if l.prepare != nil {
		if err := l.prepare(s); err != nil {
			return err
		}
	}
	_, err := l.sample(r, s, slices.Collect(items(l.size, 0, min(l.keys, 10_000))))
	return err
}

func (l load) round(r *rig, s *server, round int) (result loadRound, err error) {
	t := traffic{to: s.client.endpoint, connections: cmp.Or(l.connections, 64)}
	var samples, sent []item
	if l.keys == 0 {
		samples = slices.Collect(items(l.size, (round+1)*(r.seconds+1)*mostPerSecond, sampleCalls))
		t.counting = &item{l.size, samples[0].number + sampleCalls}
		sent = []item{*t.counting}
	} else {
		// Every server gets the same keys in the same order, and of many keys each round gets others.
		numbers := rand.New(rand.NewPCG(3, uint64(round))).Perm(l.keys)
		for _, number := range numbers[:min(l.keys, r.seconds*mostPerSecond)] {
			sent = append(sent, item{l.size, number})
		}
		samples = sent[max(0, len(sent)-sampleCalls):]
	}
	for _, i := range sent {
		t.requests = append(t.requests, t.to.encode(l.call(s, i)))
	}
	replySize, err := l.sample(r, s, samples)
	if err != nil {
		return result, err
	}
	drive := l.drive
	if drive == nil {
		drive = driveWrk
	}
	send, err := drive(r, t)
	if err != nil {
		return result, err
	}
	result.usage, err = r.usageDuring(s, func() (err error) {
		result.outcome, err = send()
		return err
	})
	if err == nil {
		err = result.check(replySize, t.connections, l.misses)
	}
	if err == nil && l.expect != nil {
		err = l.expect(s, result.usage, result.requests)
	}
	return result, err
}

// sample makes the row's call for some items, checks the replies, and returns their mean size on the wire.
func (l load) sample(r *rig, s *server, samples []item) (float64, error) {
	before := s.client.received
	for _, i := range samples {
		if err := s.client.do(l.call(s, i)); err != nil {
			return 0, err
		}
	}
	size := float64(s.client.received-before) / float64(len(samples))
	if !l.stores {
		return size, nil
	}
	loads := r.origin.requests.Load()
	if err := s.read(slices.Values(samples)); err != nil {
		return 0, err
	}
	if r.origin.requests.Load() != loads {
		return 0, errors.New("what was loaded was not stored")
	}
	return size, nil
}

// check holds a round against the sampled replies and the origin's count.
// When a round ends, each connection may have one request under way.
func (l loadRound) check(replySize float64, connections int, misses bool) error {
	if l.requests == 0 {
		return errors.New("no request was answered")
	}
	size := float64(l.bytes) / float64(l.requests)
	// Ages, ids, counts and timestamps vary by a few digits.
	if slack := 12 + replySize*(0.01+float64(connections)/float64(l.requests)); math.Abs(size-replySize) > slack {
		return fmt.Errorf("replies had %.0f bytes on average, but the checked ones had %.0f", size, replySize)
	}
	least, most := 0, 0
	if misses {
		least, most = l.requests, l.requests+connections
	}
	if l.loads < least || l.loads > most {
		return fmt.Errorf("%d of %d requests reached the origin; want %d", l.loads, l.requests, least)
	}
	return nil
}

// mostly checks that at least this share of a round's requests had some effect.
func mostly(share float64, effect string, count, requests int) error {
	if float64(count) < share*float64(requests) {
		return fmt.Errorf("only %d %s in %d requests", count, effect, requests)
	}
	return nil
}
