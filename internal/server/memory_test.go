package server

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nexcached/nexcached/internal/memory"
)

// liveMemory is the heap and the stacks that are in use.
func liveMemory() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // empties the pools
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc + stats.StackInuse)
}

func TestReservationsCoverWhatIsHeld(t *testing.T) {
	const connections = 100
	var rotating []string // each moves a long value one place up
	for position := 20; position >= 0; position-- {
		rotating = append(rotating, "GET /"+host+strings.Repeat("A: b\r\n", position)+"B: "+strings.Repeat("x", 700)+"\r\n\r\n")
	}
	for name, c := range map[string]struct {
		earlier       []string
		headers       string
		replyHeaders  int
		secure, idles bool
	}{
		"idle":               {idles: true, replyHeaders: 36 << 10, headers: strings.Repeat("A: b\r\n", 20)},
		"idle with TLS":      {idles: true, secure: true, headers: "A: " + strings.Repeat("x", 1000) + "\r\n"},
		"ordinary":           {},
		"with TLS":           {secure: true},
		"long reply headers": {replyHeaders: 36 << 10},
		"many headers":       {headers: strings.Repeat("A: b\r\n", 40)},
		"cookies":            {headers: "Cookie: " + strings.Repeat("a;", 900) + "\r\n"},
		"rotating headers":   {earlier: rotating},
	} {
		t.Run(name, func(t *testing.T) {
			var entered sync.WaitGroup
			entered.Add(connections)
			release, tags := make(chan bool), strings.Repeat("t", c.replyHeaders)
			defer close(release)
			var serverTLS, clientTLS *tls.Config
			if c.secure {
				serverTLS, clientTLS = tlsConfigs()
			}
			f := startOn(t, "tcp", "127.0.0.1:0", serverTLS, Options{MaxConnections: connections}, func(w http.ResponseWriter, r *http.Request) {
				w.(ResponseWriter).AddHeader("Cache-Tag", tags)
				_, _ = io.Copy(io.Discard, r.Body)
				if r.Method == http.MethodPut {
					entered.Done()
				}
				if r.Method == http.MethodPut && !c.idles {
					<-release
				}
			})
			request := fmt.Sprintf("PUT /%s%sContent-Length: 200000\r\n\r\n%200000s", host, c.headers, "")
			before := liveMemory()
			for range connections { // only the clients' sockets stay alive
				client := dial(t, f.addr, clientTLS)
				client.send(strings.Join(c.earlier, "") + request)
				if c.idles {
					client.want(http.StatusOK)
				}
			}
			entered.Wait()
			if c.idles {
				eventually(t, "the extras to come back", func() bool { return f.opts.Extras.Held() == 0 })
			}
			held, reserved := liveMemory()-before, int64(f.reserved())
			t.Logf("a connection holds %d bytes, its client included, and reserves %d", held/connections, reserved/connections)
			if held > reserved {
				t.Error("it holds more than it reserves")
			}
			if idle := ConnectionMemory(c.secure); c.idles && reserved > connections*int64(idle)+1<<20 {
				t.Error("idle connections reserve more than they are said to")
			}
			runtime.KeepAlive(request)
		})
	}
}

func TestReservationsCoverHandshakes(t *testing.T) {
	const connections = 100
	serverTLS, clientTLS := tlsConfigs()
	f := startOn(t, "tcp", "127.0.0.1:0", serverTLS, Options{MaxConnections: connections}, echo)
	before := liveMemory()
	for range connections {
		// A client that rejects the certificate, and whose alert is not sent, leaves the server waiting.
		stalled := &firstWriteOnly{Conn: dial(t, f.addr, nil)}
		rejecting := clientTLS.Clone()
		rejecting.VerifyConnection = func(tls.ConnectionState) error { return io.EOF }
		_ = tls.Client(stalled, rejecting).Handshake()
	}
	held, reserved := liveMemory()-before, int64(f.reserved())
	t.Logf("a handshake holds %d bytes, and reserves %d", held/connections, reserved/connections)
	if held > reserved || f.Stats().Connections != connections {
		t.Errorf("%d connections hold more than they reserve", f.Stats().Connections)
	}
}

type firstWriteOnly struct {
	net.Conn
	written bool
}

func (c *firstWriteOnly) Write(p []byte) (int, error) {
	if c.written {
		return len(p), nil
	}
	c.written = true
	return c.Conn.Write(p)
}

func TestWithNoMemoryTheAnswerIs503(t *testing.T) {
	t.Parallel()
	serverTLS, clientTLS := tlsConfigs()
	clientTLS.DynamicRecordSizingDisabled = true
	for name, c := range map[string]struct {
		opts    Options
		secure  bool
		request string
	}{
		"a connection":      {Options{Connections: memory.NewClass(0)}, false, "GET /" + host},
		"a request":         {Options{Workers: memory.NewClass(0)}, false, "GET /" + host},
		"a long head":       {Options{Extras: memory.NewClass(0)}, false, "GET /" + strings.Repeat("x", 5000) + host},
		"many headers":      {Options{Extras: memory.NewClass(0)}, false, "GET /" + host + strings.Repeat("A: b\r\n", 100)},
		"reply headers":     {Options{Extras: memory.NewClass(0)}, false, "GET /tags" + host},
		"a TLS connection":  {Options{Connections: memory.NewClass(0)}, true, "GET /" + host},
		"a TLS request":     {Options{Workers: memory.NewClass(0)}, true, "GET /" + host},
		"a handshake":       {Options{Extras: memory.NewClass(0)}, true, "GET /" + host},
		"a long TLS record": {Options{Extras: memory.NewClass(handshakeMemory)}, true, "PUT /" + host + "Content-Length: 9002\r\n\r\n" + strings.Repeat("v", 9000)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			serverTLS, clientTLS := serverTLS, clientTLS
			if !c.secure {
				serverTLS, clientTLS = nil, nil
			}
			f := startOn(t, "tcp", "127.0.0.1:0", serverTLS, c.opts, func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/tags" {
					w.Header().Set("Cache-Tag", strings.Repeat("t", 8<<10))
				}
			})
			got := dial(t, f.addr, clientTLS).send(c.request + "\r\n").want(http.StatusServiceUnavailable)
			if !strings.Contains(got.body, "MAX_MEMORY") || got.header.Get("Retry-After") == "" || f.Stats().Refusals != 1 {
				t.Errorf("got %v and %+v", got, f.Stats())
			}
		})
	}
}

func TestAnOrdinaryRequestNeedsNoExtras(t *testing.T) {
	f := start(t, Options{Workers: memory.NewClass(WorkerMemory), Extras: memory.NewClass(0)}, echo)
	c := f.send("")
	for range 3 {
		c.send("GET /keys/user/1" + host + "User-Agent: curl/8.5.0\r\nAccept: */*\r\n\r\n").want(http.StatusOK)
	}
}

func TestConnectionsWaitTheirTurnForAWorker(t *testing.T) {
	f := start(t, Options{Workers: memory.NewClass(2 * WorkerMemory)}, func(http.ResponseWriter, *http.Request) { time.Sleep(time.Millisecond) })
	var clients []*client
	for range 50 {
		clients = append(clients, f.send("GET /"+host+"\r\n"))
	}
	for _, c := range clients {
		c.want(http.StatusOK)
	}
}

// Requests that are held up, as by a lock, take few workers. If that lasts, they keep no other out.
func TestWorkersThatAreHeldUpAreNotMultipliedAtOnce(t *testing.T) {
	t.Parallel()
	release, entered := make(chan bool), make(chan time.Time, 2*mostQuick)
	defer close(release)
	f := start(t, Options{MaxConnections: 3 * mostQuick}, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/held" {
			entered <- time.Now()
			<-release
		}
	})
	began := time.Now()
	for range 2 * mostQuick {
		f.send("GET /held" + host + "\r\n")
	}
	early := 0
	for range 2 * mostQuick {
		if (<-entered).Sub(began) < stuckAfter {
			early++
		}
	}
	if early > mostQuick {
		t.Errorf("%d workers were started at once", early)
	}
	f.send("GET /" + host + "\r\n").want(http.StatusOK)
}

func TestUnusedWorkersGiveTheirMemoryBack(t *testing.T) {
	t.Parallel()
	room := newWaitingRoom()
	f := start(t, Options{}, room.serve)
	for range 20 {
		f.send(waitRequest)
		<-room.entered
	}
	close(room.release)
	eventually(t, "the workers to stop", func() bool { return f.opts.Workers.Held() == spareWorkers*WorkerMemory })
}
