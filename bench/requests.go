package main

import (
	"errors"
	"slices"
)

// This file has the loads of /keys/ and /batch/.

func get(s *server, i item) call { return s.get(i) }
func put(s *server, i item) call { return s.put(i) }

func hits(size, keys int) load {
	l := load{setup: setup{size: size}, values: text(size), keys: keys, call: get}
	l.prepare = func(s *server) error { return s.fill(text(size).items(0, keys)) }
	return l
}

func compressedHits(size, keys int) load {
	l := hits(size, keys)
	l.memory = sidecarMemory
	l.prepare = func(s *server) error {
		fillErr := s.fillCompressed(text(size).items(0, keys))
		c, err := s.countersAtRest()
		if c.ValueBytes <= c.Bytes {
			return errors.Join(fillErr, err, errors.New("nothing was compressed"))
		}
		return errors.Join(fillErr, err)
	}
	return l
}

func tlsHits() load {
	l := hits(256, 1000).fromGoClients()
	l.tls = true
	return l
}

func misses(size int) load {
	return load{setup: setup{size: size, loader: true, misses: true}, values: text(size), call: get, stores: true}
}

func puts(size, keys int) load { return load{values: text(size), keys: keys, call: put, stores: true} }

// evictingPuts reads nothing back, since Redis evicts by sampling, at times what was just written.
func evictingPuts(size int) load {
	l := load{setup: setup{memory: sidecarMemory}, values: text(size), call: put}
	l.prepare = func(s *server) error {
		_, _, err := s.fillUntil(text(size), evicted)
		return err
	}
	// One entry that was not yet compressed makes room for several that are.
	l.counter, l.perRequest = func(c counters) int { return c.Evictions }, 0.1
	return l
}

// Batches are cut from so many values of 256 B. An item of their load stands for the batch with its number.
const batchedValues = 10_000

func batchOf(i item, size int) []item { return slices.Collect(text(256).items(i.number*size, size)) }

func batchGets(size int) load {
	l := load{values: text(256), keys: batchedValues / size, prepare: hits(256, batchedValues).prepare}
	l.call = func(s *server, i item) call { return s.batchGet(batchOf(i, size)) }
	return l
}

// fleetBatchGets has few connections, or much of a round's CPU would go to batches that are still under way at its end.
func fleetBatchGets(size int) load {
	l := batchGets(size).fromValkey(float64(size))
	l.connections = 8
	return l
}

func batchPuts(size int) load {
	return load{values: text(256), keys: batchedValues / size, call: func(s *server, i item) call { return s.batchPut(batchOf(i, size)) }}
}

func (l load) fromGoClients() load {
	l.drive = driveClients
	return l
}

func (l load) raw() load {
	l.rawBatch = true
	return l
}

func (l load) inFleet() load {
	l.fleet = true
	return l
}

func (l load) fromNearCopy() load {
	l.counter, l.perRequest = func(c counters) int { return c.Fleet.NearHits }, 0.999
	return l.inFleet()
}

// fromValkey is for requests of so many keys. The keys come in a circle, so each has left the near copy by its next turn.
func (l load) fromValkey(keys float64) load {
	l.settings = []string{"CAPACITY=10"}
	l.counter, l.perRequest = func(c counters) int { return c.Fleet.SharedHits }, 0.99*keys
	return l.inFleet()
}
