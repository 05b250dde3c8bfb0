package main

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"sync/atomic"
	"time"
)

// A sickness is how an origin fails: it sends a piece of an endless body after each pause, or with no piece, nothing.
type sickness struct {
	piece int
	pause time.Duration
}

const (
	// Misses come at this pace and in this number, which is more than a sidecar has connections.
	missInterval = 2 * time.Millisecond
	sickMisses   = 1500
	// A client that leaves does so when this many more have come.
	leaveAfter = 50

	probedKeys    = 100 // few, so that all stay recently used
	probeInterval = time.Millisecond
)

func (s sickness) measure(r *rig) ([]result, error) {
	listener, err := r.listen()
	if err != nil {
		return nil, err
	}
	var calls atomic.Int64
	origin := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		calls.Add(1)
		s.serve(w, req)
	})}
	go origin.Serve(listener) //nolint:errcheck // It ends when the rig closes the listener.
	withLoader := setup{memory: sidecarMemory, settings: []string{"LOADER_URL=http://" + listener.Addr().String() + "/{key}"}}
	return r.inTurn(withLoader, func(cache *server) ([]float64, error) {
		calls.Store(0)
		if err := cache.fill(series(probed).items(0, probedKeys)); err != nil {
			return nil, err
		}
		sent := make(chan error, 1)
		go func() { sent <- r.sendMisses(cache) }()
		latencies, err := probe(cache.client, sent)
		if err != nil {
			return nil, err
		}
		if calls.Load() == 0 {
			return nil, errors.New("no miss reached the origin")
		}
		return []float64{quantile(latencies, 0.99), quantile(latencies, 0.5)}, nil
	})
}

// probed are the items whose hits are timed.
func probed(n int) item { return text(101)(10*million + n%probedKeys) }

// probe times a hit every probeInterval, in milliseconds, until the other work is done. A slow hit also stands for those
// that were due while it was under way; otherwise a long stall would count as a single slow reply.
func probe(c *client, done <-chan error) (latencies []float64, err error) {
	for n, tick := 0, time.Tick(probeInterval); ; n++ {
		sent := time.Now()
		if err := c.do(getByKey(probed(n))); err != nil {
			return nil, errors.Join(err, <-done)
		}
		latency := time.Since(sent)
		latencies = append(latencies, 1000*latency.Seconds())
		for latency -= probeInterval; latency > probeInterval; latency -= probeInterval {
			latencies = append(latencies, 1000*latency.Seconds())
		}
		select {
		case err := <-done:
			return latencies, err
		case <-tick:
		}
	}
}

// serve returns when nexcached hangs up.
func (s sickness) serve(w http.ResponseWriter, req *http.Request) {
	for s.piece > 0 && req.Context().Err() == nil {
		_, _ = io.WriteString(w, filler[:s.piece]) // A failed write ends the context.
		_ = http.NewResponseController(w).Flush()
		time.Sleep(s.pause)
	}
	<-req.Context().Done()
}

// sendMisses opens a connection for each miss. Half the clients leave soon, and the others stay without reading.
// One in fifty asks for a whole batch.
func (r *rig) sendMisses(s *server) error {
	clients := r.clients(s.client.endpoint, sickMisses)
	began := time.Now()
	for n, c := range clients {
		time.Sleep(time.Until(began.Add(time.Duration(n) * missInterval)))
		missing := slices.Collect(text(256).items(n*100, 100))
		miss := s.get(missing[0])
		if n%50 == 1 {
			miss = s.batchGet(missing)
		}
		if err := c.write(c.encode(miss)); err != nil {
			return err
		}
		if n >= leaveAfter && n%2 == 0 {
			clients[n-leaveAfter].hangUp()
		}
	}
	// A client that comes now must be served too.
	return r.client(s.client.endpoint).do(getByKey(probed(0)))
}
