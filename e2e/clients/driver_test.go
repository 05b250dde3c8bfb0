package clients

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
)

// A driver is a process that holds one client. Its argument is a config. It reads a command from each line of its
// input, runs the commands side by side, and prints an event for each result. Durations are in milliseconds.

type config struct {
	URL     string `json:"url"`
	Token   string `json:"token,omitempty"`
	CA      string `json:"ca,omitempty"`
	Timeout int    `json:"timeout"`
}

type command struct {
	// Op is a client's method, or "finish" or "fail", which end the load function of the command with this ID.
	Op     string            `json:"op"`
	ID     int               `json:"id"`
	Key    string            `json:"key"`
	Keys   []string          `json:"keys,omitempty"`
	Value  string            `json:"value"`
	Values map[string]string `json:"values,omitempty"`
	Tags   []string          `json:"tags,omitempty"`
	Tag    string            `json:"tag,omitempty"`
	Prefix *string           `json:"prefix,omitempty"`
	By     int               `json:"by,omitempty"`
	TTL    int               `json:"ttl,omitempty"` // for get, the new lifetime
	Stale  int               `json:"stale,omitempty"`
	Lease  int               `json:"lease,omitempty"`

	Consistent bool `json:"consistent,omitempty"`
	// Derive takes the lifetime and the tag from each value: "90" lives for 90 seconds, and has the tag 90.
	Derive bool `json:"derive,omitempty"`
	// Nested makes the load function call getOrLoad for its own key.
	Nested bool `json:"nested,omitempty"`
}

type event struct {
	// Kind is "result", "error", "unavailable", or "loading" when a load function has started.
	Kind  string          `json:"kind"`
	ID    int             `json:"id"`
	Value json.RawMessage `json:"value"` // for an error, its text; for getOrLoadMany's load, the keys

	from *driver
}

// buildDir takes the Go client's driver.
var buildDir string

func TestMain(m *testing.M) {
	var err error
	buildDir, err = os.MkdirTemp("", "nexcached-driver")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(buildDir)
	harness.Main(m)
}

// goCommand returns a command for the Go client's module, with the race detector if these tests have it.
func goCommand(ctx context.Context, verb string, args ...string) *exec.Cmd {
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	return exec.CommandContext(ctx, "go", append([]string{verb, "-C", Path("go"), "-buildvcs=false", fmt.Sprint("-race=", race)}, args...)...)
}

var buildGoDriver = sync.OnceValues(func() ([]byte, error) {
	return goCommand(context.Background(), "build", "-o", buildDir, "./internal/driver").CombinedOutput()
})

// A language starts the drivers of one client.
type language func(t *testing.T, config string) *exec.Cmd

var languages = map[string]language{
	"go": func(t *testing.T, config string) *exec.Cmd {
		watch(t, "go")
		out, err := buildGoDriver()
		if err != nil {
			t.Fatalf("building the driver: %v\n%s", err, out)
		}
		return exec.CommandContext(t.Context(), filepath.Join(buildDir, "driver"), config)
	},
	"js": func(t *testing.T, config string) *exec.Cmd {
		return Node(t, Path("js/test/driver.js"), config)
	},
	"python": func(t *testing.T, config string) *exec.Cmd {
		return Python(t, Path("python/tests/driver.py"), config, "threads")
	},
	"asyncio": func(t *testing.T, config string) *exec.Cmd {
		return Python(t, Path("python/tests/driver.py"), config, "asyncio")
	},
}

// An app is any number of drivers of one language, with their events in one stream.
type app struct {
	t        *testing.T
	language language
	events   chan event
	exited   chan struct{} // gets a value when a driver has ended before its test
	lastID   int
}

func newApp(t *testing.T, language language) *app {
	return &app{t: t, language: language, events: make(chan event, 2000), exited: make(chan struct{}, 1)}
}

func eachClient(t *testing.T, test func(*testing.T, *app)) {
	t.Parallel()
	for name, language := range languages {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newApp(t, language))
		})
	}
}

type driver struct {
	*app
	process *os.Process
	killed  atomic.Bool
	input   io.Writer
	log     string // the file that takes its warnings
}

// connect starts a driver whose timeout is too long for a busy machine to reach.
func (a *app) connect(url string) *driver { return a.start(config{URL: url, Timeout: 20_000}) }

func (a *app) start(c config) *driver {
	t := a.t
	cmd := a.language(t, toJSON(t, c))
	input, err := cmd.StdinPipe()
	harness.Check(t, err)
	output, err := cmd.StdoutPipe()
	harness.Check(t, err)
	log, err := os.CreateTemp(t.TempDir(), "log")
	harness.Check(t, err)
	defer log.Close()
	cmd.Stderr = log
	harness.Check(t, cmd.Start())

	d := &driver{app: a, process: cmd.Process, input: input, log: log.Name()}
	var reader sync.WaitGroup
	reader.Go(func() { d.readEvents(output) })
	t.Cleanup(func() {
		_ = cmd.Wait() // the test's context has killed it
		reader.Wait()
		if t.Failed() || strings.Contains(d.warnings(), "DATA RACE") {
			t.Errorf("the driver's log:\n%.4000s", d.warnings())
		}
	})
	return d
}

// readEvents passes on a driver's events. If they end before the test does, it fails the test.
func (d *driver) readEvents(output io.Reader) {
	ctx := d.t.Context()
	for decoder := json.NewDecoder(output); ; {
		e := event{from: d}
		if err := decoder.Decode(&e); err != nil {
			if ctx.Err() == nil && !d.killed.Load() {
				d.t.Errorf("a driver has exited, or printed what is no event: %v", err)
				select {
				case d.exited <- struct{}{}:
				default:
				}
			}
			return
		}
		select {
		case d.events <- e:
		case <-ctx.Done():
			return
		}
	}
}

// kill ends a driver without failing the test.
func (d *driver) kill() {
	d.killed.Store(true)
	harness.Check(d.t, d.process.Kill())
}

// eventually is harness.Eventually that gives up once the test has failed, as it does when a process exits.
func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	harness.Eventually(t, what, func() bool {
		if t.Failed() {
			t.Fatalf("stopped waiting for %s", what)
		}
		return condition()
	})
}

func (d *driver) warnings() string {
	text, err := os.ReadFile(d.log)
	harness.Check(d.t, err)
	return string(text)
}

// send starts a command, and does not wait for it.
func (d *driver) send(c command) {
	if c.ID == 0 {
		d.lastID++
		c.ID = d.lastID
	}
	_, err := io.WriteString(d.input, toJSON(d.t, c)+"\n")
	harness.Check(d.t, err)
}

// do sends a command, and returns the next event.
func (d *driver) do(c command) event {
	d.t.Helper()
	d.send(c)
	return d.next()
}

func (a *app) next() event {
	a.t.Helper()
	select {
	case e := <-a.events:
		return e
	case <-a.exited:
		a.t.Fatal("stopped waiting for an event")
	case <-time.After(harness.Patience):
		a.t.Fatal("no event from any driver")
	}
	return event{}
}

// nextOf passes over events until one of this kind.
func (a *app) nextOf(kind string) event {
	a.t.Helper()
	for {
		if e := a.next(); e.Kind == kind {
			return e
		}
	}
}

// want checks an event's kind, and that its value holds the given texts.
func (e event) want(kind string, texts ...string) event {
	t := e.from.t
	t.Helper()
	if e.Kind != kind {
		t.Fatalf("got %s %.300s, want %s", e.Kind, e.Value, kind)
	}
	harness.WantText(t, string(e.Value), texts...)
	return e
}

func (e event) wantResult(want any) {
	t := e.from.t
	t.Helper()
	var got any
	harness.Check(t, json.Unmarshal(e.want("result").Value, &got))
	if toJSON(t, got) != toJSON(t, want) {
		t.Fatalf("got %.300s, want %.300s", e.Value, toJSON(t, want))
	}
}

// finish makes a load function return the value, and returns the next event.
func (e event) finish(value string) event {
	e.from.t.Helper()
	return e.want("loading").from.do(command{Op: "finish", ID: e.ID, Value: value})
}

// finishMany makes getOrLoadMany's load function return the values, and returns the next event.
func (e event) finishMany(values map[string]string) event {
	e.from.t.Helper()
	return e.want("loading").from.do(command{Op: "finish", ID: e.ID, Values: values})
}

// wantLoading checks that getOrLoadMany's load function was called with just these keys.
func (e event) wantLoading(keys ...string) event {
	t := e.from.t
	t.Helper()
	var got []string
	harness.Check(t, json.Unmarshal(e.want("loading").Value, &got))
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(keys))) {
		t.Fatalf("loading %.300q, want %.300q", got, keys)
	}
	return e
}

// settle makes a round trip, by which the commands that were sent before have all but surely started to wait.
func (d *driver) settle() {
	d.t.Helper()
	d.do(command{Op: "get", Key: "absent"}).wantResult(nil)
}

func toJSON(t *testing.T, value any) string {
	text, err := json.Marshal(value)
	harness.Check(t, err)
	return string(text)
}
