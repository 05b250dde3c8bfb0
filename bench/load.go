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

const (
	// mostPerSecond is more requests than one core serves.
	mostPerSecond = 300_000
	// sampleCalls are made before each round, and their replies checked byte for byte.
	sampleCalls = 50
	// Where each request needs a new key, the keys are numbered from firstNewKey, and take newValues values in turn.
	firstNewKey, newValues = 20 * million, 2000
)

// A load repeats one kind of request as fast as each server answers.
type load struct {
	setup
	values      series
	keys        int                      // requests go to this many keys, or with 0 to a new key each
	connections int                      // 0 means 64
	drive       driver                   // nil means wrk
	prepare     func(*server) error      // may be nil
	call        func(*server, item) call // the request for an item
	exchange    exchange                 // in place of call, for a reply too long to hold
	stores      bool                     // the call leaves its item in the cache

	// A round must raise this counter, if there is one, by so much for each request.
	counter    func(counters) int
	perRequest float64
}

// beside makes a row of the load.
func (l load) beside(peers ...contender) func(*rig) ([]result, error) {
	return func(r *rig) ([]result, error) {
		warm := func(s *server) error {
			if l.prepare != nil {
				if err := l.prepare(s); err != nil {
					return err
				}
			}
			_, err := l.sample(r, s, slices.Collect(l.values.items(0, l.keys)))
			return err
		}
		return r.interleaved(l.setup, warm, func(s *server, round int) ([]float64, error) { return l.round(r, s, round) }, peers...)
	}
}

// draw returns the items of a round's checked calls, and of its traffic. Every server gets the same keys in the same order.
func (l load) draw(round int) (samples, sent []item) {
	if l.keys == 0 {
		most := int((*roundLength + wrkTick).Seconds() * mostPerSecond)
		all := slices.Collect(l.values.items(firstNewKey+round*most, sampleCalls+min(newValues, 32*mib/l.values(0).size)))
		return all[:sampleCalls], all[sampleCalls:]
	}
	sent = each(rand.New(rand.NewPCG(3, uint64(round))).Perm(l.keys), l.values)
	return sent[max(0, len(sent)-sampleCalls):], sent
}

// round returns the server's CPU microseconds for a request, and its rate.
func (l load) round(r *rig, s *server, round int) ([]float64, error) {
	samples, sent := l.draw(round)
	replySize, err := l.sample(r, s, samples)
	if err != nil {
		return nil, err
	}
	t := traffic{to: s.client.endpoint, connections: cmp.Or(l.connections, 64), items: sent, newKeys: l.keys == 0}
	send, err := l.ready(r, s, t)
	if err != nil {
		return nil, err
	}
	before, beforeErr := l.usage(r, s)
	o, sendErr := send()
	after, afterErr := l.usage(r, s)
	if err := errors.Join(beforeErr, sendErr, afterErr); err != nil {
		return nil, err
	}
	used := usage{after.cpu - before.cpu, after.loads - before.loads, after.counted - before.counted}
	requests := float64(o.requests)
	return []float64{1e6 * used.cpu.Seconds() / requests, requests / o.elapsed.Seconds()}, l.check(o, used, replySize, t.connections)
}

// ready hands the traffic to the load's [driver].
func (l load) ready(r *rig, s *server, t traffic) (func() (outcome, error), error) {
	if l.exchange != nil {
		return func() (outcome, error) { return runClients(r.clients(t.to, t.connections), l.exchange) }, nil
	}
	t.requests = each(t.items, func(i item) []byte { return t.to.encode(l.call(s, i)) })
	if l.drive != nil {
		return l.drive(r, t)
	}
	return driveWrk(r, t)
}

// usage is what a server has done so far, or in a round.
type usage struct {
	cpu            time.Duration // with its backend's
	loads, counted int           // the origin's requests, and the load's counter
}

func (l load) usage(r *rig, s *server) (u usage, err error) {
	if l.counter != nil {
		c, err := s.counters()
		if err != nil {
			return u, err
		}
		u.counted = l.counter(c)
	}
	own, ownErr := sumOverFamily(s.process, cpuClock)
	backend, backendErr := sumOverFamily(s.backend, cpuClock)
	u.cpu, u.loads = own+backend, int(r.origin.requests.Load())
	return u, errors.Join(ownErr, backendErr)
}

// sample makes the load's call for some items, checks the replies, and returns their mean size on the wire.
func (l load) sample(r *rig, s *server, samples []item) (size float64, err error) {
	before := s.client.received
	for n, i := range samples {
		if l.exchange != nil {
			err = l.exchange(s.client, n)
		} else {
			err = s.client.do(l.call(s, i))
		}
		if err != nil {
			return 0, err
		}
	}
	size = float64(s.client.received-before) / float64(len(samples))
	if l.stores {
		err = r.readHits(s, samples)
	}
	return size, err
}

// readHits checks the items' bytes, and that none came from the origin.
func (r *rig) readHits(s *server, items []item) error {
	loads := r.origin.requests.Load()
	err := s.read(slices.Values(items))
	if err == nil && r.origin.requests.Load() != loads {
		return errors.New("what should be held was loaded again")
	}
	return err
}

// check holds a round against the sampled replies, the origin's count and the server's own.
// When a round ends, each connection may have one request under way.
func (l load) check(o outcome, used usage, replySize float64, connections int) error {
	if o.requests == 0 {
		return errors.New("no request was answered")
	}
	size := float64(o.bytes) / float64(o.requests)
	// Ages, ids, counts and timestamps vary by a few digits.
	if slack := 12 + replySize*(0.01+float64(connections)/float64(o.requests)); math.Abs(size-replySize) > slack {
		return fmt.Errorf("replies had %.0f bytes on average, but the checked ones had %.0f", size, replySize)
	}
	least, most := 0, 0
	if l.misses {
		least, most = o.requests, o.requests+connections
	}
	if used.loads < least || used.loads > most {
		return fmt.Errorf("%d of %d requests reached the origin; want %d", used.loads, o.requests, least)
	}
	if want := l.perRequest * float64(o.requests); float64(used.counted) < want {
		return fmt.Errorf("the server counted %d of the evictions or hits that the row is about; want %.0f", used.counted, want)
	}
	return nil
}
