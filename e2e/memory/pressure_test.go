package memory

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
)

// wantRefusal expects a 503 that came only after a wait, and says what to do.
func wantRefusal(t *testing.T, reply harness.Reply, asked time.Time, setting string) {
	t.Helper()
	reply.WantProblem(http.StatusServiceUnavailable, setting)
	if seconds, err := strconv.Atoi(reply.Header.Get("Retry-After")); err != nil || seconds < 1 {
		t.Errorf("Retry-After is %q, want a number of seconds", reply.Header.Get("Retry-After"))
	}
	if waited := time.Since(asked); waited < time.Second {
		t.Errorf("refused after %v, without waiting for room", waited)
	}
}

// exhaust starts one transfer after another, each once the last holds its memory, until one is
// refused. Small requests must be served throughout. It returns the transfers that are still open.
func exhaust(t *testing.T, in *harness.Instance, held func(harness.Stats) int, start func(i int) *harness.Conn) (open []*harness.Conn) {
	t.Helper()
	for {
		before, asked := held(in.Stats()), time.Now()
		conn := start(len(open))
		var stats harness.Stats
		harness.Eventually(t, "room or a refusal", func() bool {
			in.Put("/keys/small", "served")
			in.Get("/keys/small").WantValue("served")
			stats = in.Stats()
			return held(stats) >= before+mib || stats.Refusals > 0
		})
		if stats.Refusals > 0 {
			wantRefusal(t, conn.Reply(), asked, "MAX_MEMORY")
			return open
		}
		open = append(open, conn)
	}
}

func TestUploadsThatFindNoRoom(t *testing.T) {
	t.Parallel()
	in := harness.Start(t, harness.Env{"MAX_MEMORY": "64MiB"})
	value := strings.Repeat("v", mib)
	stalled := exhaust(t, in, func(s harness.Stats) int { return s.TransitBytes }, func(i int) *harness.Conn {
		conn := in.Dial().Begin(http.MethodPut, "/keys/"+strconv.Itoa(i), "Content-Length: "+strconv.Itoa(mib))
		go func() { _, _ = io.WriteString(conn, value[1:]) }() // which fails if it is refused
		return conn
	})
	refused := "/keys/" + strconv.Itoa(len(stalled))
	in.Get(refused).Want(http.StatusNotFound)

	retry := in.Go(http.MethodPut, refused, value)
	for _, conn := range stalled {
		conn.Send("v").Reply().Want(http.StatusCreated)
	}
	(<-retry).Want(http.StatusCreated)
}

func TestReadersThatFindNoRoom(t *testing.T) {
	t.Parallel()
	const size = 4 * mib
	in := harness.Start(t, harness.Env{"MAX_MEMORY": "64MiB", "COMPRESSION": "false"})
	value := func(i int) string { return strings.Repeat(strconv.Itoa(i%10), size) }
	values := in.Stats().MaxBytes/size - 2 // an upload borrows the room of one
	for i := range values {
		in.Put("/keys/"+strconv.Itoa(i), value(i)).Want(http.StatusCreated)
	}
	slow := exhaust(t, in, func(s harness.Stats) int { return s.PinnedBytes }, func(i int) *harness.Conn {
		return in.Dial().Begin(http.MethodGet, "/keys/"+strconv.Itoa(i))
	})

	// What they are being sent outlives its entry.
	in.Delete("/keys?all=true").Want(http.StatusOK)
	for i := range 2 * values {
		in.Put("/keys/over/"+strconv.Itoa(i), strings.Repeat("x", size)).Want(http.StatusCreated)
	}
	for i, conn := range slow {
		conn.Reply().WantValue(value(i))
	}
	harness.Eventually(t, "the pins to go", func() bool { return in.Stats().PinnedBytes == 0 })
}

func TestTheLongestIdleConnectionMakesWay(t *testing.T) {
	t.Parallel()
	in := harness.Start(t, harness.Env{"MAX_CONNECTIONS": "3"})
	use := func(conns ...*harness.Conn) {
		for _, conn := range conns {
			conn.Begin(http.MethodGet, "/healthz").Reply().Want(http.StatusOK)
		}
	}
	first, second, third := in.Dial(), in.Dial(), in.Dial()
	use(first, second, third)
	for range 20 { // the second is surely at rest by the last round
		use(first, third)
	}
	use(in.Dial())
	if rest := second.Rest(); rest != "" {
		t.Errorf("the idle connection was sent %q", rest)
	}
	use(first, third)
}

func TestANewcomerWaitsForBusyConnections(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		env  harness.Env
		most int
	}{
		{harness.Env{"MAX_CONNECTIONS": "3"}, 3},
		{harness.Env{"MAX_MEMORY": "32MiB"}, 128},
		{harness.Env{"MAX_MEMORY": "100MiB"}, 512},
	} {
		t.Run(fmt.Sprint(c.most), func(t *testing.T) {
			t.Parallel()
			c.env["ADMIN_ADDR"] = "127.0.0.1:0"
			in := harness.Start(t, c.env)
			busy := make([]*harness.Conn, c.most)
			for i := range busy {
				busy[i] = in.Dial().Begin(http.MethodPut, "/keys/"+strconv.Itoa(i), "Content-Length: 1", "Expect: 100-continue")
				busy[i].Reply().Want(http.StatusContinue)
			}
			asked := time.Now()
			wantRefusal(t, in.Get("/healthz"), asked, "MAX_CONNECTIONS")
			if metrics := in.Admin().Get("/metrics"); !strings.Contains(metrics.Body, `refusals_total{reason="connections"} 1`) {
				t.Errorf("%v, want the refusal counted", metrics)
			}

			newcomer := in.Dial().Begin(http.MethodGet, "/healthz")
			for _, conn := range busy {
				conn.Send("v").Reply().Want(http.StatusCreated)
			}
			newcomer.Reply().Want(http.StatusOK)
		})
	}
}

func TestStalledUploadsKeepNoShortOneOut(t *testing.T) {
	t.Parallel()
	const size = 6 * mib
	in := harness.Start(t, harness.Env{"MAX_MEMORY": "108MiB"})
	for i := range 2 {
		conn := in.Dial().Begin(http.MethodPut, "/keys/"+strconv.Itoa(i), "Content-Length: "+strconv.Itoa(size))
		go func() { _, _ = conn.Write(make([]byte, size-1)) }() // which fails if it is refused
	}
	harness.Eventually(t, "an upload to stall", func() bool { return in.Stats().TransitBytes >= size })
	in.Put("/keys/short", strings.Repeat("v", 100_000)).Want(http.StatusCreated)
}

func TestConnectionsAreLimitedToWhatTheDescriptorsAllow(t *testing.T) {
	t.Parallel()
	in := harness.New(t, harness.Env{"MAX_MEMORY": "1GiB", "ADMIN_ADDR": "127.0.0.1:0"})
	limited := in.WriteFile("limited", "#!/bin/sh\nulimit -n 1024 && exec "+harness.PlainBinary(t)+"\n")
	harness.Check(t, os.Chmod(limited, 0o700))
	harness.Program(limited)(in)
	in.Start()
	in.AwaitLog("ulimit -n")
	for range 1030 {
		in.Dial().Begin(http.MethodGet, "/healthz").Reply().Want(http.StatusOK)
	}
	in.Admin().Get("/healthz").Want(http.StatusOK)
	in.Put("/keys/k", "v").Want(http.StatusCreated)
	in.Post("/dump", "").Want(http.StatusOK)
}
