package server

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

func status(t *testing.T, c net.Conn) int {
	t.Helper()
	resp, err := http.ReadResponse(bufio.NewReader(c), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if kind := resp.Header.Get("Content-Type"); resp.StatusCode >= 400 && kind != "application/problem+json" {
		t.Errorf("a %d came as %s", resp.StatusCode, kind)
	}
	return resp.StatusCode
}

func TestTrailersAreLimitedHoweverTheyArrive(t *testing.T) {
	addr := start(t, Options{MaxConnections: 8, StallTimeout: StallTimeout}, func(w http.ResponseWriter, r *http.Request) {
		if _, err := io.ReadAll(r.Body); err != nil {
			w.WriteHeader(http.StatusResetContent)
		}
	})
	for trailers, want := range map[string]int{
		"Sum: " + strings.Repeat("a", 500) + "\r\n\r\n": http.StatusOK,
		"Sum: " + strings.Repeat("a", 510) + "\r\n\r\n": http.StatusResetContent,
		strings.Repeat("a: b\r\n", 100) + "\r\n":        http.StatusResetContent,
		strings.Repeat("a: b\r\n", 100):                 http.StatusResetContent,
	} {
		c := dial(t, addr, "PUT / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nv\r\n0\r\n"+trailers)
		if got := status(t, c); got != want {
			t.Errorf("%d bytes of trailers got %d; want %d", len(trailers), got, want)
		}
		_ = c.Close()
	}
}

func TestIdleConnectionsKeepNothingOfALongReply(t *testing.T) {
	const connections = 64
	long := strings.Repeat("x", 8<<10)
	addr := start(t, Options{MaxConnections: connections, StallTimeout: StallTimeout}, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/header":
			w.Header().Set("Cache-Tag", long)
		case "/body":
			_, _ = io.WriteString(w, long)
		}
	})
	var clients []net.Conn
	for range connections {
		c := dial(t, addr, "")
		defer c.Close()
		clients = append(clients, c)
	}
	heapAfter := func(path string) int {
		for _, c := range clients {
			for _, path := range []string{path, "/"} { // the second reply shows that the first is done with
				_, _ = io.WriteString(c, "GET "+path+host+"\r\n")
				status(t, c)
			}
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // empties the pools
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	for _, path := range []string{"/header", "/body"} {
		before := heapAfter("/")
		if kept := (heapAfter(path) - before) / connections; kept > len(long)/2 {
			t.Errorf("%s left %d bytes with each connection", path, kept)
		}
	}
}

type watched struct {
	parts
	closed chan error
}

func (w watched) Close() error {
	w.closed <- nil
	return nil
}

func TestStalledTransfersAreCutAndIdleOnesKept(t *testing.T) {
	ended := make(chan error)
	addr := start(t, Options{MaxConnections: 8, StallTimeout: 300 * time.Millisecond}, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/upload":
			_, err := io.ReadAll(r.Body)
			ended <- err
		case "/download":
			w.(*reply).Send(64<<20, watched{slices.Repeat(parts{strings.Repeat("x", 64<<10)}, 1024), ended})
		}
	})
	idle := dial(t, addr, "GET /"+host+"\r\n")
	defer idle.Close()
	status(t, idle)

	upload := dial(t, addr, "PUT /upload"+host+"Content-Length: 10\r\n\r\nhalf")
	defer upload.Close()
	if err := <-ended; !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a stalled upload ended with %v", err)
	}
	download := dial(t, addr, "GET /download"+host+"\r\n")
	defer download.Close()
	<-ended
	if n, _ := io.Copy(io.Discard, download); n >= 64<<20 {
		t.Error("a reader that had stalled got the whole value")
	}
	headers := dial(t, addr, "GET /"+host)
	defer headers.Close()
	_, _ = io.Copy(io.Discard, headers)

	if _, _ = io.WriteString(idle, "GET /"+host+"\r\n"); status(t, idle) != http.StatusOK {
		t.Error("an idle connection was taken for a stalled one")
	}
}

func TestAHangUpThatCameWithTheRequestIsNoticed(t *testing.T) {
	entered, sent := make(chan bool, 2), make(chan bool)
	addr := start(t, Options{MaxConnections: 1, StallTimeout: 3 * time.Second}, func(http.ResponseWriter, *http.Request) {
		entered <- true
		<-sent
	})
	c := dial(t, addr, "GET /"+host+"\r\n")
	defer c.Close()
	<-entered
	_, _ = io.WriteString(c, "GET /"+host+"\r\n")
	_ = c.CloseWrite()
	close(sent)
	if all, err := io.ReadAll(c); err != nil || strings.Count(string(all), "200 OK") != 2 {
		t.Errorf("got %q and %v, want two replies and the end", all, err)
	}
}

func TestPanicIsA500(t *testing.T) {
	addr := start(t, Options{MaxConnections: 1, StallTimeout: StallTimeout}, func(http.ResponseWriter, *http.Request) { panic("a fault") })
	for range 2 {
		c := dial(t, addr, "GET /"+host+"\r\n")
		if got := status(t, c); got != http.StatusInternalServerError {
			t.Errorf("got %d", got)
		}
		_ = c.Close()
	}
}

func TestBrokenStreamDoesNotLookWhole(t *testing.T) {
	addr := start(t, Options{MaxConnections: 1, StallTimeout: StallTimeout}, func(w http.ResponseWriter, _ *http.Request) {
		w.(*reply).Stream(func(w io.Writer) error {
			_, _ = io.WriteString(w, "half")
			return errors.New("the store went away")
		})
	})
	if got := replies(t, addr, "GET /"+host+"\r\n"); len(got) != 1 || !strings.HasSuffix(got[0], "unexpected EOF") {
		t.Errorf("got %q", got)
	}
}
