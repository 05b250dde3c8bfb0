package main

import (
	"cmp"
	"fmt"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/nexcached/nexcached/e2e/launch"
)

// launch runs a server on its cores until the rig closes, and waits until it answers.
func (r *rig) launch(s *server) (err error) {
	c := s.command
	c.Args = append([]string{"taskset", "-c", cmp.Or(s.cpus, *serverCPU)}, c.Args...)
	c.Group = true // nginx and Varnish have children
	if s.process, err = c.Start(r.ctx); err != nil {
		return err
	}
	r.onClose(s.process.Kill)
	return s.process.Await(r.ctx, s.ready)
}

// family returns the ids of a process and its descendants. A nil process has none.
func family(p *launch.Process) ([]int, error) {
	if p == nil {
		return nil, nil
	}
	procs, err := procfs.AllProcs()
	if err != nil {
		return nil, err
	}
	children := map[int][]int{}
	for _, proc := range procs {
		if stat, err := proc.Stat(); err == nil { // Others' processes come and go meanwhile.
			children[stat.PPID] = append(children[stat.PPID], stat.PID)
		}
	}
	pids := []int{p.PID()}
	for n := 0; n < len(pids); n++ {
		pids = append(pids, children[pids[n]]...)
	}
	return pids, nil
}

// sumOverFamily adds up a reading of a process and its descendants.
func sumOverFamily[T float64 | time.Duration](p *launch.Process, read func(pid int) (T, error)) (total T, err error) {
	pids, err := family(p)
	for _, pid := range pids {
		reading, err := read(pid)
		if err != nil {
			return 0, fmt.Errorf("process %d has gone: %w", pid, err)
		}
		total += reading
	}
	return total, err
}

// peakMiB returns the most memory that a process has had resident.
func peakMiB(pid int) (float64, error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return 0, err
	}
	status, err := proc.NewStatus()
	return float64(status.VmHWM) / mib, err
}

// cpuClock reads the scheduler's count of nanoseconds for all threads of a process, past ones included.
// The clock's id is the one that clock_getcpuclockid(3) computes; /proc/PID/stat has only hundredths of a second.
func cpuClock(pid int) (time.Duration, error) {
	var now unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|2), &now)
	return time.Duration(now.Nano()), err
}
