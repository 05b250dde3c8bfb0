// Bench measures nexcached beside nginx, Varnish, Webdis and Valkey, on loopback.
// docs/performance.md gives the method; -list names the rows.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

type options struct {
	rows, servers        string
	rounds, seconds      int
	binary, tmpfs        string
	serverCPU, clientCPU string
	list, write          bool
}

var programs = []string{"nexcached", "nginx", "varnish", "webdis", "valkey"}

func main() {
	log.SetFlags(0)
	var o options
	flag.StringVar(&o.rows, "rows", "", "run only the rows whose name matches this `regexp`")
	flag.StringVar(&o.servers, "servers", strings.Join(programs, ","), "run only these servers; fleet rows need nexcached and valkey")
	flag.IntVar(&o.rounds, "rounds", 3, "rounds for each server in a row")
	flag.IntVar(&o.seconds, "seconds", 1, "length of a round")
	flag.StringVar(&o.binary, "binary", "", "measure this nexcached `file` instead of building one")
	flag.StringVar(&o.tmpfs, "tmpfs", "/dev/shm", "memory-backed `folder` for the files of nginx and Varnish")
	flag.StringVar(&o.serverCPU, "server-cpu", "0", "`core` for the servers")
	flag.StringVar(&o.clientCPU, "client-cpu", "1", "`core` for the clients and the origin")
	flag.BoolVar(&o.list, "list", false, "list the rows and exit")
	flag.BoolVar(&o.write, "write", false, "put the results into "+pagePath+" and redraw "+chartPath)
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	err := run(ctx, o)
	stop()
	if err != nil {
		log.Fatal("bench: ", err)
	}
}

func run(ctx context.Context, o options) error {
	chosen, err := o.choose()
	if err != nil {
		return err
	}
	if o.list {
		for _, s := range chosen {
			for _, r := range s.rows {
				fmt.Printf("%-28s %s\n", s.nameOf(r), r.about)
			}
		}
		return nil
	}
	if runtime.GOOS != "linux" {
		return errors.New("pinning and CPU accounting need Linux")
	}
	dir, err := os.MkdirTemp("", "nexcached-bench-")
	if err != nil {
		return err
	}
	defer remove(dir)
	if o.binary == "" && o.picked("nexcached") {
		o.binary = filepath.Join(dir, "nexcached")
		if _, err := output(ctx, "env", "CGO_ENABLED=0", "go", "build", "-o", o.binary, "github.com/nexcached/nexcached/cmd/nexcached"); err != nil {
			return err
		}
	}
	if o.binary, err = filepath.Abs(o.binary); err != nil {
		return err
	}
	if _, err := output(ctx, "taskset", "-a", "-c", "-p", o.clientCPU, strconv.Itoa(os.Getpid())); err != nil {
		return err
	}
	runtime.GOMAXPROCS(1)
	return measureAll(ctx, o, chosen)
}

// choose checks the options and returns the sections with only the rows asked for.
func (o options) choose() ([]section, error) {
	pattern, err := regexp.Compile(o.rows)
	if err != nil {
		return nil, fmt.Errorf("-rows: %w", err)
	}
	if o.rounds < 1 || o.seconds < 1 {
		return nil, errors.New("-rounds and -seconds must be at least 1")
	}
	for name := range strings.SplitSeq(o.servers, ",") {
		if !slices.Contains(programs, name) {
			return nil, fmt.Errorf("-servers: %q is none of %s", name, strings.Join(programs, ", "))
		}
	}
	if o.write && !o.picked(programs...) {
		return nil, errors.New("-write publishes whole rows, so it can't be used with -servers")
	}
	var chosen []section
	for _, s := range sections() {
		s.rows = slices.DeleteFunc(s.rows, func(r row) bool { return !pattern.MatchString(s.nameOf(r)) })
		if len(s.rows) > 0 {
			chosen = append(chosen, s)
		}
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("-rows: no row matches %q; see -list", o.rows)
	}
	return chosen, nil
}

// picked reports whether -servers names all of these programs.
func (o options) picked(names ...string) bool {
	servers := strings.Split(o.servers, ",")
	return !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(servers, name) })
}

func (o options) roundLength() time.Duration { return time.Duration(o.seconds) * time.Second }

// measureAll prints, and with -write publishes, each section as it ends, so that a later failure loses nothing.
func measureAll(ctx context.Context, o options, chosen []section) error {
	var failures []error
	for _, s := range chosen {
		var lines []line
		for _, r := range s.rows {
			began := time.Now()
			results, err := measure(ctx, o, r)
			if ctx.Err() != nil {
				return errors.New("interrupted")
			}
			if err != nil {
				failures = append(failures, fmt.Errorf("%s: %w", s.nameOf(r), err))
				log.Printf("%s FAILED: %v", s.nameOf(r), err)
				results = []line{{"failed"}}
			} else if len(results) > 0 {
				log.Printf("%s took %.0f s", s.nameOf(r), time.Since(began).Seconds())
			}
			for _, result := range results {
				lines = append(lines, append(line{s.nameOf(r)}, result...))
			}
		}
		if len(lines) == 0 {
			continue
		}
		fmt.Printf("\n%s\n", formatTable(s.columns, lines))
		if o.write {
			failures = append(failures, publish(ctx, o, s.name, lines))
		}
	}
	return errors.Join(failures...)
}

func measure(ctx context.Context, o options, r row) ([]line, error) {
	rig, err := newRig(ctx, o)
	if err != nil {
		return nil, err
	}
	defer rig.close()
	return r.measure(rig)
}

// output runs a program to its end and returns all that it printed.
func output(ctx context.Context, name string, args ...string) (string, error) {
	text, err := exec.CommandContext(ctx, name, args...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", name, err, text)
	}
	return string(text), err
}

func remove(dir string) {
	if err := os.RemoveAll(dir); err != nil {
		log.Print(err)
	}
}
