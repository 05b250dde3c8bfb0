package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/nexcached/nexcached/e2e/launch"
)

// wrkTick is how often wrk looks whether it should stop.
const wrkTick = 100 * time.Millisecond

// driveWrk is the usual [driver]. conf/replay.lua is its other half.
func driveWrk(r *rig, t traffic) (func() (outcome, error), error) {
	script, err := r.render("replay.lua", confValues{})
	if err != nil {
		return nil, err
	}
	var requests []byte
	for _, request := range t.requests {
		requests = append(fmt.Appendln(requests, len(request)), request...)
	}
	file := filepath.Join(r.memory, "requests")
	args := []string{"wrk", "-t1", "--timeout", "30", fmt.Sprint("-c", t.connections), "-d1h", "-s", script, "http://" + t.to.address, "--", file}
	if t.newKeys {
		key := t.items[0].key()
		digits := bytes.Index(t.requests[0], []byte(key)) + len(key) - 8
		args = append(args, strconv.Itoa(digits), strconv.Itoa(t.items[0].number))
	}
	return func() (outcome, error) { return r.runWrk(args) }, os.WriteFile(file, requests, 0o600)
}

// runWrk ends the round with SIGINT, since wrk's own duration is in whole seconds.
// wrk inherits the client's core from this process.
func (r *rig) runWrk(args []string) (o outcome, err error) {
	wrk, err := launch.Command{Args: args}.Start(r.ctx)
	if err != nil {
		return o, err
	}
	defer wrk.Kill()
	if err := wrk.Await(r.ctx, func() error { return printed(wrk, "requests loaded") }); err != nil {
		return o, err
	}
	time.Sleep(*roundLength - wrkTick/2)
	if err := wrk.Signal(os.Interrupt); err != nil {
		return o, fmt.Errorf("wrk: %w: %s", err, wrk.Log())
	}
	wrk.Wait()
	_, report, _ := strings.Cut(wrk.Log(), "report: ")
	var refused, broken int
	if _, err := fmt.Sscan(report, &o.requests, &o.bytes, &refused, &broken, &o.elapsed); err != nil {
		return o, fmt.Errorf("wrk: %w: %s", err, wrk.Log())
	}
	if refused+broken > 0 {
		return o, fmt.Errorf("%d error statuses and %d socket errors or timeouts in %d requests", refused, broken, o.requests)
	}
	o.elapsed *= time.Microsecond
	return o, nil
}

func printed(p *launch.Process, words string) error {
	if !strings.Contains(p.Log(), words) {
		return fmt.Errorf("it has not printed %q", words)
	}
	return nil
}
