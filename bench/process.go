package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// A command is how to start a server, and to start it again.
type command struct {
	cpus, dir string
	args, env []string
}

// A process is a running server. It leads a process group, which holds its children too.
type process struct {
	name  string
	pid   int
	ended chan struct{}
	log   strings.Builder // read only once ended is closed, as is err
	err   error
}

func (r *rig) start(c command) (*process, error) {
	if _, err := exec.LookPath(c.args[0]); err != nil {
		return nil, fmt.Errorf("%w; %s says what to install", err, pagePath)
	}
	ctx, kill := context.WithCancel(r.ctx)
	p := &process{name: filepath.Base(c.args[0]), ended: make(chan struct{})}
	cmd := exec.CommandContext(ctx, "taskset", append([]string{"-c", c.cpus}, c.args...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = c.dir, &p.log, &p.log
	// The caller's own settings would skew the figures, or point at a real Valkey.
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "NEXCACHED_") }), c.env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	if err := cmd.Start(); err != nil {
		kill()
		return nil, err
	}
	p.pid = cmd.Process.Pid
	go func() {
		p.err = cmd.Wait()
		close(p.ended)
	}()
	r.onClose(func() {
		kill()
		<-p.ended
	})
	return p, nil
}

// terminate asks for an orderly stop and waits for it.
func (p *process) terminate() error {
	if err := syscall.Kill(p.pid, syscall.SIGTERM); err != nil {
		return err
	}
	<-p.ended
	if p.err != nil {
		return fmt.Errorf("%s: %w\n%s", p.name, p.err, p.log.String())
	}
	return nil
}

// peakMemory returns the most bytes that the process has had resident.
func (p *process) peakMemory() (float64, error) {
	proc, err := procfs.NewProc(p.pid)
	if err != nil {
		return 0, err
	}
	status, err := proc.NewStatus()
	return float64(status.VmHWM), err
}

// cpu returns the time that the process and its descendants have run for. A nil process has used none.
func (p *process) cpu() (time.Duration, error) {
	if p == nil {
		return 0, nil
	}
	procs, err := procfs.AllProcs()
	if err != nil {
		return 0, err
	}
	children := map[int][]int{}
	for _, proc := range procs {
		if stat, err := proc.Stat(); err == nil { // Others' processes come and go meanwhile.
			children[stat.PPID] = append(children[stat.PPID], stat.PID)
		}
	}
	var total time.Duration
	for family := []int{p.pid}; len(family) > 0; family = append(family[1:], children[family[0]]...) {
		used, err := cpuClock(family[0])
		if err != nil {
			return 0, fmt.Errorf("%s has lost a process: %w", p.name, err)
		}
		total += used
	}
	return total, nil
}

// cpuClock reads the scheduler's count of nanoseconds for all threads of a process, past ones included.
// The clock's id is the one that clock_getcpuclockid(3) computes; /proc/PID/stat has only hundredths of a second.
func cpuClock(pid int) (time.Duration, error) {
	var now unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|2), &now)
	return time.Duration(now.Nano()), err
}
