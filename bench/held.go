package main

import (
	"errors"
	"iter"
	"slices"
)

// This file has the rows that count what fits in a sidecar's memory.

var sidecar = setup{memory: sidecarMemory}

// unlimitedValkey never evicts, which is its best case. See [valkeyHolds].
var unlimitedValkey = contender{valkey.name, func(r *rig, _ setup) (*server, error) { return valkey.start(r, setup{memory: 4 * sidecarMemory}) }}

// measureRoom gives the memory that random values fill, and the room that nexcached reports.
func measureRoom(r *rig) ([]result, error) {
	const size = 4 * kib
	return r.inTurn(sidecar, func(s *server) ([]float64, error) {
		c, err := r.fillAndCheck(s, randomBytes(size), evicted)
		peak, peakErr := peakMiB(s.process.PID())
		return []float64{float64(c.Entries*size) / mib, float64(c.MaxBytes) / mib, peak}, errors.Join(err, peakErr)
	})
}

// fillAndCheck fills an LRU cache, and reads back about 500 entries from all over it.
// It leaves out the oldest hundredth, which may be evicted meanwhile.
func (r *rig) fillAndCheck(s *server, values series, done func(counters, int) bool) (counters, error) {
	c, written, err := s.fillUntil(values, done)
	if err != nil {
		return c, err
	}
	var held []item
	for age := 0; age < c.Entries*99/100; age += c.Entries/500 + 1 {
		held = append(held, values(written-1-age))
	}
	return c, r.readHits(s, held)
}

// documentsHeld makes a row of nexcached's count and Valkey's. Valkey doesn't compress, so repeats don't help it.
func (r *rig) documentsHeld(documents corpus, count func(*server) (int, error)) ([]result, error) {
	return r.inTurn(sidecar, func(s *server) ([]float64, error) {
		if s.name == valkey.name {
			entries, err := valkeyHolds(s, documents)
			return heldFigures(s, entries, documents, err)
		}
		entries, err := count(s)
		return heldFigures(s, entries, documents, err)
	}, unlimitedValkey)
}

func heldFigures(s *server, entries int, documents corpus, countErr error) ([]float64, error) {
	peak, err := sumOverFamily(s.process, peakMiB)
	return []float64{float64(entries), float64(documents.meanSize()), peak}, errors.Join(countErr, err)
}

// valkeyHolds counts the documents that Valkey has when its resident memory reaches the sidecar's limit.
func valkeyHolds(s *server, documents corpus) (int, error) {
	c, _, err := s.fillUntil(documents.item, func(counters, int) bool {
		peak, err := peakMiB(s.process.PID())
		return err != nil || peak*mib >= sidecarMemory // The caller reads the peak again, and reports an error.
	})
	return c.Entries, errors.Join(err, s.read(series(documents.item).items(0, sampleCalls)))
}

// heldRepeated writes twice as many documents as the cache then holds, so that none of its first filling is left.
func heldRepeated(r *rig) ([]result, error) {
	documents := mix(r.kinds)
	return r.documentsHeld(documents, func(s *server) (int, error) {
		c, err := r.fillAndCheck(s, documents.item, func(c counters, written int) bool { return c.Evictions > 0 && written >= 2*c.Entries })
		return c.Entries, err
	})
}

func toolchainHeldOnce(r *rig) ([]result, error) {
	kinds, err := readKinds(r.ctx, "")
	if err != nil {
		return nil, err
	}
	return heldOnce(r, kinds)
}

// heldOnce writes each document once, which is too few to fill the cache, and so works out how many such would fit.
// The first half is for the dictionaries to learn from. What deleting the second half frees is the cost of that half.
func heldOnce(r *rig, kinds []corpus) ([]result, error) {
	all := distinct(kinds).shuffled()
	if len(all) < 2 {
		return nil, errors.New("it needs at least two documents that are not arrays")
	}
	half := len(all) / 2
	counted := slices.Collect(series(all.item).items(half, len(all)-half))
	return r.documentsHeld(all[half:], func(s *server) (int, error) {
		if err := s.fillCompressed(series(all.item).items(0, len(all))); err != nil {
			return 0, err
		}
		before, err := s.countersAtRest()
		if err != nil {
			return 0, err
		}
		for _, i := range counted {
			if err := errors.Join(s.client.do(s.get(i)), s.client.do(call{method: "DELETE", path: "/keys/" + i.key()})); err != nil {
				return 0, err
			}
		}
		after, err := s.countersAtRest()
		return len(counted) * before.MaxBytes / max(1, before.Bytes-after.Bytes), err
	})
}

// fillCompressed writes items between random values: enough before them to fill the cache, since only a full one
// compresses, and enough after them that they are not among the newest, which stay plain.
func (s *server) fillCompressed(items iter.Seq[item]) error {
	ballast := randomBytes(64 * kib)
	_, written, err := s.fillUntil(ballast, evicted)
	if err != nil {
		return err
	}
	return errors.Join(s.fill(items), s.fill(ballast.items(written, 32)))
}

// heldThrough counts the replies with these headers that each cache holds when it first evicts.
func heldThrough(headers func(number int) []header) func(*rig) ([]result, error) {
	return func(r *rig) ([]result, error) {
		documents := shortest(r.kinds, 440)
		r.origin.content.Store(&content{documents.item, headers})
		return r.inTurn(setup{memory: sidecarMemory, through: true}, func(s *server) ([]float64, error) {
			s.fill = s.read
			s.get = func(i item) call {
				c := getThrough(i)
				// A cache may have an ETag of its own, and nexcached leaves out what is about the origin's host.
				c.wantHeaders = slices.DeleteFunc(headers(i.number), func(h header) bool { return h.name == "Etag" || h.name == "Strict-Transport-Security" })
				return c
			}
			c, err := r.fillAndCheck(s, documents.item, evicted)
			return heldFigures(s, c.Entries, documents, err)
		}, varnish)
	}
}
