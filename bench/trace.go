package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
)

// traceFile has the requests to a shop's product pages, a number on each line.
// It is the web12 trace by Jens Wilke, headissue GmbH (CC BY 4.0), and is not part of the repository.
const traceFile = "web12.txt.gz"

// measureTrace replays the trace through each cache, from empty, with the longest documents as values.
// The peers may store as much as nexcached's whole process took, and their own overhead comes on top.
func measureTrace(r *rig) ([]result, error) {
	if *traceFolder == "" {
		return nil, nil
	}
	documents := r.kinds[len(r.kinds)-1]
	requests, err := readTrace(filepath.Join(*traceFolder, traceFile), documents.item)
	if err != nil {
		return nil, err
	}
	r.origin.content.Store(&content{documents.item, func(int) []header { return nil }})
	ourPeak := 0
	inOurPeak := func(peer contender) contender {
		return contender{peer.name, func(r *rig, _ setup) (*server, error) { return peer.start(r, setup{memory: ourPeak}) }}
	}
	return r.inTurn(setup{memory: smallSidecarMemory, loader: true}, func(s *server) ([]float64, error) {
		calls, replayErr := r.replay(s, requests)
		peak, err := sumOverFamily(s.process, peakMiB)
		if s.name == nexcached.name {
			ourPeak = int(peak * mib)
		}
		return []float64{float64(calls), 100 - 100*float64(calls)/float64(len(requests)), peak}, errors.Join(replayErr, err)
	}, inOurPeak(valkey), inOurPeak(varnish))
}

func readTrace(path string, values series) ([]item, error) {
	lines, err := readLines(path)
	requests := make([]item, len(lines))
	for n, l := range lines {
		number, err := strconv.ParseUint(l, 10, 24)
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, n+1, err)
		}
		requests[n] = values(int(number))
	}
	return requests, err
}

// replay reads each item in turn, checks its length, and returns how many calls reached the origin.
// For Valkey, which has no loader, it makes that call and stores the value itself.
func (r *rig) replay(s *server, requests []item) (calls int, err error) {
	origin := r.client(endpoint{address: r.origin.address})
	before := r.origin.requests.Load()
	for _, i := range requests {
		read := s.get(i)
		read.accepts = func(body []byte) bool { return len(body) == i.size }
		err := s.client.do(read)
		if s.client.resp && errors.Is(err, errNotFound) {
			err = errors.Join(origin.do(getByKey(i)), s.fill(slices.Values([]item{i})))
		}
		if err != nil {
			return 0, err
		}
	}
	return int(r.origin.requests.Load() - before), nil
}
