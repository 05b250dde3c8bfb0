// Bench measures nexcached beside nginx, Varnish, Webdis and Valkey, on loopback.
// docs/performance.md names the rows and gives the method.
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

	"github.com/nexcached/nexcached/e2e/launch"
)

var (
	wantedRows     = flag.String("rows", "", "run only the rows whose name matches this `regexp`")
	withPeers      = flag.Bool("peers", true, "run nginx, Varnish, Webdis and Valkey beside nexcached")
	rounds         = flag.Int("rounds", 3, "rounds for each server in a row")
	roundLength    = flag.Duration("round", 500*time.Millisecond, "length of a round")
	rowTimeout     = flag.Duration("timeout", 5*time.Minute, "fail a row that takes longer")
	binaryFile     = flag.String("binary", "", "measure this nexcached `file` instead of building one")
	baselineFile   = flag.String("baseline", "", "also run this nexcached `file`, such as the last release; its lines are not published")
	documentFolder = flag.String("documents", "", "`folder` with a .jsonl or .jsonl.gz file for each kind of document (default: JSON from the Go toolchain)")
	traceFolder    = flag.String("traces", "", "`folder` that holds "+traceFile+"; without it the trace is not replayed")
	tmpfs          = flag.String("tmpfs", "/dev/shm", "memory-backed `folder` for the files of nginx and Varnish; it must allow execution")
	serverCPU      = flag.String("server-cpu", "0", "`core` for the servers")
	clientCPU      = flag.String("client-cpu", "1", "`core` for the clients and the origin")
	writePage      = flag.Bool("write", false, "put the results into "+pagePath+" and redraw "+chartPath)
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// Unless SIGPIPE is caught, a closed standard output ends this process and leaves its servers running.
	// It must not end the run either: once it is caught, a write to a closed socket raises it too.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	err := run(ctx)
	stop()
	if err != nil {
		log.Fatal("bench: ", err)
	}
}

func run(ctx context.Context) error {
	wanted, err := regexp.Compile(*wantedRows)
	if err != nil {
		return fmt.Errorf("-rows: %w", err)
	}
	chosen := slices.DeleteFunc(rows(), func(r row) bool { return !wanted.MatchString(r.name) })
	switch {
	case len(chosen) == 0:
		return fmt.Errorf("-rows matches none of %s", each(rows(), func(r row) string { return r.name }))
	case *rounds < 1 || *roundLength < wrkTick:
		return fmt.Errorf("-rounds must be at least 1, and -round at least %v", wrkTick)
	case *writePage && !*withPeers:
		return errors.New("-write publishes whole rows, so it needs the peers")
	}
	kinds, err := readKinds(ctx, *documentFolder)
	if err != nil {
		return fmt.Errorf("-documents: %w", err)
	}
	if *binaryFile == "" {
		dir, err := os.MkdirTemp("", "nexcached-bench-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		*binaryFile = filepath.Join(dir, "nexcached")
		if err := launch.Build(ctx, *binaryFile); err != nil {
			return err
		}
	}
	if *writePage {
		if err := publishMachine(ctx); err != nil {
			return err
		}
	}
	if _, err := output(ctx, "taskset", "-a", "-c", "-p", *clientCPU, strconv.Itoa(os.Getpid())); err != nil {
		return err
	}
	runtime.GOMAXPROCS(1)
	return measureAll(ctx, chosen, kinds)
}

// measureAll prints and publishes each row as it ends, so that a later failure loses nothing.
func measureAll(ctx context.Context, chosen []row, kinds []corpus) error {
	var failures []error
	var summary strings.Builder
	for n, r := range chosen {
		if n == 0 || r.table != chosen[n-1].table {
			fmt.Print("\n", r.table.header())
		}
		results, err := r.run(ctx, kinds)
		if ctx.Err() != nil {
			return errors.New("interrupted")
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", r.name, err))
			results = []result{{server: "failed"}}
		}
		fmt.Print(r.lines(results))
		summary.WriteString(r.againstBaseline(results))
		if *writePage && len(results) > 0 {
			failures = append(failures, publish(r.name, r.lines(slices.DeleteFunc(results, isBaseline))))
		}
	}
	if summary.Len() > 0 {
		fmt.Print("\nAgainst the baseline (under 1 is worse), with the range of the rounds:\n", summary.String())
	}
	return errors.Join(failures...)
}

// output runs a program to its end and returns all that it printed.
func output(ctx context.Context, name string, args ...string) (string, error) {
	text, err := exec.CommandContext(ctx, name, args...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", name, err, text)
	}
	return string(text), err
}
