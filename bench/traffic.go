package main

import (
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// Traffic is what one round sends: requests that are built beforehand and sent in a circle.
type traffic struct {
	to          endpoint
	connections int
	items       []item
	requests    [][]byte // one for each item
	newKeys     bool     // the number in the key goes up with each request, from that of the first item
}

// An outcome is a round as its client saw it.
type outcome struct {
	requests, bytes int
	elapsed         time.Duration
}

// A driver gets traffic ready, and returns a function that sends it for the length of a round.
// A reply with an error status fails the round.
type driver func(*rig, traffic) (func() (outcome, error), error)

// An exchange is the nth request of a round and its reply, on one of its connections.
type exchange func(c *client, n int) error

// driveClients stands in for wrk, which can't speak to Valkey, nor shake hands before it starts to measure.
func driveClients(r *rig, t traffic) (func() (outcome, error), error) {
	next := func(c *client, n int) error {
		_, err := c.send(t.requests[n%len(t.requests)])
		return err
	}
	clients := r.clients(t.to, t.connections)
	for _, c := range clients {
		if err := next(c, 0); err != nil {
			return nil, err
		}
		c.received = 0
	}
	return func() (outcome, error) { return runClients(clients, next) }, nil
}

func (r *rig) clients(e endpoint, count int) []*client {
	return each(make([]*client, count), func(*client) *client { return r.client(e) })
}

// runClients has each client begin one exchange after another until the round is over.
func runClients(clients []*client, next exchange) (outcome, error) {
	var requests, bytes atomic.Int64
	var group errgroup.Group
	began := time.Now()
	for first, c := range clients {
		group.Go(func() error {
			defer c.hangUp()
			for n := first; time.Since(began) < *roundLength; n += len(clients) {
				if err := next(c, n); err != nil {
					return err
				}
				requests.Add(1)
			}
			bytes.Add(int64(c.received))
			return nil
		})
	}
	err := group.Wait()
	return outcome{int(requests.Load()), int(bytes.Load()), time.Since(began)}, err
}
