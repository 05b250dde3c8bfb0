package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// Traffic is what one round sends: requests that are built beforehand and sent in a circle.
type traffic struct {
	to          endpoint
	connections int
	requests    [][]byte
	counting    *item // if set, the one request is for this item, and its number goes up each time
}

// An outcome is a round as its client saw it.
type outcome struct {
	requests, bytes    int
	elapsed, clientCPU time.Duration // clientCPU includes the origin's
	p50, p99           time.Duration
}

// A driver gets traffic ready, and returns a function that sends it for the length of a round.
// A reply with an error status fails the round.
type driver func(*rig, traffic) (func() (outcome, error), error)

func driveWrk(r *rig, t traffic) (func() (outcome, error), error) {
	script, err := r.render("replay.lua", confValues{})
	if err != nil {
		return nil, err
	}
	var requests []byte
	for _, request := range t.requests {
		requests = fmt.Appendf(requests, "%d\n%s", len(request), request)
	}
	file := filepath.Join(r.memory, "requests")
	args := []string{"-t1", "--timeout", "30", fmt.Sprint("-c", t.connections), fmt.Sprint("-d", r.seconds), "-s", script, "http://" + t.to.address, "--", file}
	if t.counting != nil {
		key := t.counting.key()
		digits := bytes.Index(t.requests[0], []byte(key)) + len(key) - 8
		args = append(args, strconv.Itoa(digits), strconv.Itoa(t.counting.number))
	}
	return func() (outcome, error) { return r.runWrk(args) }, os.WriteFile(file, requests, 0o600)
}

// runWrk reads the report of replay.lua. wrk inherits the client's core from this process.
func (r *rig) runWrk(args []string) (o outcome, err error) {
	var report strings.Builder
	cmd := exec.CommandContext(r.ctx, "wrk", args...)
	cmd.Stdout, cmd.Stderr = io.Discard, &report
	ownCPU, err := ownCPUDuring(cmd.Run)
	if err != nil {
		return o, fmt.Errorf("wrk: %w %s", err, report.String())
	}
	var refused, broken int
	if _, err := fmt.Sscan(report.String(), &o.requests, &o.bytes, &refused, &broken, &o.elapsed, &o.clientCPU, &o.p50, &o.p99); err != nil {
		return o, fmt.Errorf("wrk: %w: %s", err, report.String())
	}
	if refused+broken > 0 {
		return o, fmt.Errorf("%d error statuses and %d socket errors or timeouts in %d requests", refused, broken, o.requests)
	}
	for _, micros := range []*time.Duration{&o.elapsed, &o.clientCPU, &o.p50, &o.p99} {
		*micros *= time.Microsecond
	}
	o.clientCPU += ownCPU
	return o, nil
}

// driveClients stands in for wrk, which can't dial a Unix socket, nor shake hands before it starts to measure.
func driveClients(r *rig, t traffic) (func() (outcome, error), error) {
	clients := make([]*client, t.connections)
	for n := range clients {
		clients[n] = r.client(t.to)
		if _, err := clients[n].send(t.requests[0]); err != nil {
			return nil, err
		}
		clients[n].received = 0
	}
	return func() (outcome, error) { return r.runClients(clients, t.requests) }, nil
}

func (r *rig) runClients(clients []*client, requests [][]byte) (o outcome, err error) {
	latencies := make([][]time.Duration, len(clients))
	began := time.Now()
	var group errgroup.Group
	for n, c := range clients {
		group.Go(func() error {
			defer c.hangUp()
			for next := n; time.Since(began) < r.roundLength(); next += len(clients) {
				sent := time.Now()
				if _, err := c.send(requests[next%len(requests)]); err != nil {
					return err
				}
				latencies[n] = append(latencies[n], time.Since(sent))
			}
			return nil
		})
	}
	if o.clientCPU, err = ownCPUDuring(group.Wait); err != nil {
		return o, err
	}
	o.elapsed = time.Since(began)
	for _, c := range clients {
		o.bytes += c.received
	}
	all := slices.Concat(latencies...)
	o.requests, o.p50, o.p99 = len(all), quantile(all, 0.5), quantile(all, 0.99)
	return o, nil
}

func ownCPUDuring(work func() error) (time.Duration, error) {
	before, err := cpuClock(os.Getpid())
	if err != nil {
		return 0, err
	}
	if err := work(); err != nil {
		return 0, err
	}
	after, err := cpuClock(os.Getpid())
	return after - before, err
}
