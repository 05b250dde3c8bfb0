package server

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nexcached/nexcached/internal/memory"
)

// A waitingRoom is a handler whose requests to /wait wait, on a child of their context.
type waitingRoom struct {
	entered chan bool
	ended   chan error // the cause, for each context that ends
	release chan bool
}

func newWaitingRoom() *waitingRoom {
	return &waitingRoom{make(chan bool, 100), make(chan error, 100), make(chan bool)}
}

func (room *waitingRoom) serve(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/wait" {
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), 20*time.Second)
	defer cancel()
	room.entered <- true
	select {
	case <-room.release:
		_, _ = io.WriteString(w, "released")
	case <-ctx.Done():
		room.ended <- context.Cause(ctx)
		w.WriteHeader(http.StatusServiceUnavailable)
	}
}

const waitRequest = "GET /wait" + host + "\r\n"

// eachTransport runs test with a client of a waiting room.
func eachTransport(t *testing.T, test func(*testing.T, *waitingRoom, *client)) {
	for _, name := range []string{"tcp", "unix", "tls"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			network, address := "tcp", "127.0.0.1:0"
			var serverTLS, clientTLS *tls.Config
			switch name {
			case "unix":
				network, address = "unix", filepath.Join(shortTempDir(t), "s")
			case "tls":
				serverTLS, clientTLS = tlsConfigs()
			}
			room := newWaitingRoom()
			f := startOn(t, network, address, serverTLS, Options{}, room.serve)
			test(t, room, dial(t, f.addr, clientTLS))
		})
	}
}

func TestAHangUpEndsTheContext(t *testing.T) {
	eachTransport(t, func(t *testing.T, room *waitingRoom, c *client) {
		c.send(waitRequest)
		<-room.entered
		_ = c.Close()
		if cause := <-room.ended; !errors.Is(cause, ErrClientGone) {
			t.Errorf("the context ended with %v", cause)
		}
	})
}

func TestAClientThatHalfClosesGetsItsReply(t *testing.T) {
	eachTransport(t, func(t *testing.T, room *waitingRoom, c *client) {
		_ = c.send(waitRequest).CloseWrite()
		<-room.entered
		select {
		case cause := <-room.ended:
			t.Fatalf("the context ended with %v", cause)
		case <-time.After(4 * watchInterval):
		}
		close(room.release)
		if got := c.want(http.StatusOK).body; got != "released" {
			t.Errorf("got %q", got)
		}
	})
}

func TestAWaitHoldsUpNoEarlierReply(t *testing.T) {
	eachTransport(t, func(_ *testing.T, room *waitingRoom, c *client) {
		c.send("GET /" + host + "\r\n" + waitRequest).want(http.StatusOK)
		close(room.release)
		c.want(http.StatusOK)
	})
}

func TestAChildEndsWithItsOwnRequestAlone(t *testing.T) {
	ended := make(chan bool, 2)
	f := start(t, Options{}, func(w http.ResponseWriter, r *http.Request) {
		context.AfterFunc(r.Context(), func() { ended <- true })
		if r.Context().Err() != nil {
			w.WriteHeader(http.StatusGone)
		}
	})
	c := f.send("")
	for range 2 {
		c.send("GET /" + host + "\r\n").want(http.StatusOK)
		<-ended
	}
}

func TestTheLongestWaitGivesUpItsSlot(t *testing.T) {
	t.Parallel()
	room := newWaitingRoom()
	f := start(t, Options{MaxConnections: 4}, room.serve)
	var waiting []*client
	for range 4 {
		waiting = append(waiting, f.send(waitRequest))
		<-room.entered
	}
	f.send("GET /" + host + "\r\n").want(http.StatusOK)
	if cause := <-room.ended; !errors.Is(cause, ErrOverloaded) {
		t.Errorf("the context ended with %v", cause)
	}
	if !waiting[0].want(http.StatusServiceUnavailable).closes {
		t.Error("the connection was kept")
	}
	close(room.release)
	waiting[3].want(http.StatusOK)
}

func TestAWaitGivesUpItsSlotIfUploadsHoldTheRest(t *testing.T) {
	t.Parallel()
	room := newWaitingRoom()
	f := start(t, Options{MaxConnections: 2}, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		room.serve(w, r)
	})
	f.send("PUT /" + host + "Expect: 100-continue\r\nContent-Length: 1\r\n\r\n").want(http.StatusContinue)
	waiting := f.send(waitRequest)
	<-room.entered
	f.send("GET /" + host + "\r\n").want(http.StatusOK)
	waiting.want(http.StatusServiceUnavailable)
}

func TestARequestThatWritesIsNotWaiting(t *testing.T) {
	t.Parallel()
	written, release := make(chan bool), make(chan bool)
	f := start(t, Options{MaxConnections: 1}, func(w http.ResponseWriter, r *http.Request) {
		ended := r.Context().Done()
		_, _ = io.WriteString(w, "begun")
		close(written)
		select {
		case <-ended:
			panic(http.ErrAbortHandler)
		case <-release:
		}
	})
	first := f.send("GET /" + host + "\r\n")
	<-written
	if got := f.send("GET /" + host + "\r\n").want(http.StatusServiceUnavailable).body; !strings.Contains(got, "MAX_CONNECTIONS") {
		t.Errorf("got %s", got)
	}
	close(release)
	first.want(http.StatusOK)
}

func TestARequestThatQueuesForMemoryKeepsItsSlot(t *testing.T) {
	t.Parallel()
	class, queued := memory.NewClass(1), make(chan bool, 2)
	class.TryReserve(1)
	f := start(t, Options{MaxConnections: 1}, func(_ http.ResponseWriter, r *http.Request) {
		queued <- true
		if err := class.Reserve(r.Context(), 1); !errors.Is(err, memory.ErrBusy) && r.URL.Path == "/first" {
			t.Errorf("the wait ended with %v", err)
		}
	})
	first := f.send("GET /first" + host + "\r\n")
	<-queued
	f.send("GET /" + host + "\r\n")
	first.want(http.StatusOK)
	class.Release(1)
}
