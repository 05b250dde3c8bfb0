package through

import (
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net/http"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/nexcached/nexcached/e2e/harness"
)

const mib = 1 << 20

// drip sends the first part of a body, and the rest when the channel is closed.
func drip(first string, more <-chan struct{}, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		harness.Respond(200, first, headers...)(w, r)
		w.(http.Flusher).Flush()
		select {
		case <-more:
			fmt.Fprint(w, "rest")
		case <-r.Context().Done():
		}
	}
}

// open makes a request, and returns the reply's body once it has begun with the text.
func open(t *testing.T, in *harness.Instance, method, target, first string) io.ReadCloser {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, in.URL+target, nil)
	harness.Check(t, err)
	resp, err := in.HTTP.Do(req)
	harness.Check(t, err)
	got := make([]byte, len(first))
	if _, err := io.ReadFull(resp.Body, got); err != nil || string(got) != first {
		t.Fatalf("%s %.50s began with %d %.200q: %v", method, target, resp.StatusCode, got, err)
	}
	return resp.Body
}

func TestWhatCannotBeStoredIsStreamed(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		const timeout = 2 * time.Second
		in, origin := start(t, b, env{
			"MAX_VALUE": "1MiB", "LOADER_CONCURRENCY": "1", "LOADER_TIMEOUT": timeout.String(), "LOADER_WRITES": "true",
		}, nil)
		more, long := make(chan struct{}), strings.Repeat("x", mib+1)
		var bodies []io.ReadCloser
		for _, c := range []struct{ method, path, first, header string }{
			{"GET", "no-store", "first", "Cache-Control: no-store"},
			{"GET", "private", "first", "Cache-Control: private"},
			{"GET", "events", "data: 1\n\n", "Content-Type: text/event-stream; charset=utf-8"},
			{"GET", "events", "", "Content-Type: text/event-stream"},
			{"GET", "declared", "first", "Content-Length: " + strconv.Itoa(2*mib)},
			{"GET", "chunked", long, anHour},
			{"GET", "long?" + strings.Repeat("q", 6000), "first", anHour},
			{"POST", "write", "first", anHour},
		} {
			origin.Serve(drip(c.first, more, c.header))
			body := open(t, in, c.method, "/through/api/"+c.path, c.first)
			defer body.Close()
			if c.path != "declared" {
				bodies = append(bodies, body)
			}
		}
		// All are open, and the loader's one call is free.
		origin.Serve(echoTarget)
		wantReply(t, in.Get("/through/api/a"), 200, "/base/a", loaded)

		time.Sleep(timeout)
		close(more)
		for i, body := range bodies {
			if rest, err := io.ReadAll(body); string(rest) != "rest" || err != nil {
				t.Errorf("stream %d went on with %.100q: %v", i, rest, err)
			}
		}
		wantReply(t, in.Get("/through/api/events"), 200, "/base/events", loaded)
	})
}

func TestStreamThatBreaksOffDoesNotLookWhole(t *testing.T) {
	t.Parallel()
	in, origin := start(t, local, nil, nil)
	for _, framing := range []string{"Transfer-Encoding: chunked\r\n\r\n5\r\nfirst\r\n", "Content-Length: 9\r\n\r\nfirst"} {
		origin.Serve(raw("HTTP/1.1 200 OK\r\nCache-Control: no-store\r\n" + framing))
		if reply, err := in.Try("GET", "/through/api/a", nil); err == nil && reply.Status != 502 {
			t.Errorf("%q: %v", framing, reply)
		}
	}
}

func TestCallerWhoLeavesEndsItsStream(t *testing.T) {
	t.Parallel()
	in, origin := start(t, local, nil, drip("data: 1\n\n", nil, "Content-Type: text/event-stream"))
	harness.Check(t, open(t, in, "GET", "/through/api/events", "data: 1\n\n").Close())
	harness.Eventually(t, "the origin's connection to close", func() bool { return lastCall(t, origin).Context().Err() != nil })
}

func TestReadersOfALargeBodyEachGetItWhole(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		body := strings.Repeat(large, 3)
		in, origin := start(t, b, env{"MAX_VALUE": "1MiB"}, nil)
		for _, headers := range [][]string{{anHour}, {anHour, "Content-Length: " + strconv.Itoa(len(body))}} {
			origin.Serve(harness.Respond(200, body, headers...))
			var readers []<-chan harness.Reply
			for range 5 {
				readers = append(readers, in.Go("GET", "/through/api/a", ""))
			}
			for _, reader := range readers {
				(<-reader).WantValue(body)
			}
		}
		in.Do("HEAD", "/through/api/a", "").Want(200).WantHeader("Content-Length", strconv.Itoa(len(body)))
		in.Get("/keys/api/a").WantProblem(502, "MAX_VALUE")
	})
}

func TestStreamsAndUploadsTakeFlatMemory(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("resident memory is read from Linux's /proc")
	}
	const size, limit = 128 * mib, 32 * mib
	noise := func() io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), size) }
	checksum := func(r io.Reader) string {
		sum := crc32.NewIEEE()
		n, err := io.Copy(sum, r)
		return fmt.Sprint(n, sum.Sum32(), err)
	}
	want := checksum(noise())
	origin := harness.NewLoader(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Received", checksum(r.Body))
		if r.URL.Path == "/declared" {
			w.Header().Set("Content-Length", strconv.Itoa(size))
		}
		_, _ = io.Copy(w, noise()) // the caller checks what arrives
	})
	in := harness.Start(t, env{"LOADER_URL": origin.URL + "/{+key}", "LOADER_WRITES": "true", "MAX_MEMORY": strconv.Itoa(limit)}, harness.Plain)
	for path, length := range map[string]int64{"declared": size, "chunked": -1} {
		for _, method := range []string{"GET", "PUT"} {
			req, err := http.NewRequestWithContext(t.Context(), method, in.URL+"/through/"+path, nil)
			harness.Check(t, err)
			if method == "PUT" {
				req.Body, req.ContentLength = io.NopCloser(noise()), length
			}
			resp, err := in.HTTP.Do(req)
			harness.Check(t, err)
			got, received := checksum(resp.Body), resp.Header.Get("X-Received")
			harness.Check(t, resp.Body.Close())
			if got != want || method == "PUT" && received != want {
				t.Errorf("%s %s gave %d: the caller got %s and the origin %s, want %s", method, path, resp.StatusCode, got, received, want)
			}
		}
	}
	process, err := procfs.NewProc(in.PID())
	harness.Check(t, err)
	status, err := process.NewStatus()
	harness.Check(t, err)
	if status.VmHWM > limit {
		t.Errorf("the peak was %d MiB, with a limit of %d", status.VmHWM/mib, limit/mib)
	}
}

func TestQuietStreamsLeaveTheLoaderItsMemory(t *testing.T) {
	t.Parallel()
	burst := large[:8<<10]
	in, origin := start(t, local, env{"MAX_MEMORY": "108MiB", "LOADER_TIMEOUT": "5s"}, drip(burst, nil, "Content-Type: text/event-stream"))
	for range 150 {
		defer open(t, in, "GET", "/through/api/events", burst).Close()
	}
	origin.Serve(echoTarget)
	wantReply(t, in.Get("/through/api/a"), 200, "/base/a", loaded)
}
