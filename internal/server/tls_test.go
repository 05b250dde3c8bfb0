package server

import (
	"bufio"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"
)

// Closing TLS forbids any further wait for the socket. The sizes run across the one that just fills
// it, which only on a Unix socket is the same from run to run.
func TestSlowReaderGetsTheTail(t *testing.T) {
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	ln, err := Listen("unix", filepath.Join(t.TempDir(), "s"))
	if err != nil {
		t.Fatal(err)
	}
	s := New(Options{MaxConnections: 16, StallTimeout: StallTimeout, ConnContext: context.Background})
	defer s.Shutdown(0)
	s.Serve(ln, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		pieces, _ := strconv.Atoi(r.URL.Path[1:])
		rep := w.(*reply)
		_ = rep.conn.Conn.(*net.UnixConn).SetWriteBuffer(8 << 10)
		rep.Stream(func(w io.Writer) (err error) {
			for i := 0; i < pieces && err == nil; i++ {
				_, err = w.Write(make([]byte, 3000))
			}
			return err
		})
	}), certified.TLS)

	var clients sync.WaitGroup
	for pieces := range 16 {
		raw, err := net.Dial("unix", ln.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		clients.Go(func() {
			c := tls.Client(raw, &tls.Config{InsecureSkipVerify: true})
			defer c.Close()
			_, _ = io.WriteString(c, "GET /"+strconv.Itoa(pieces)+host+"Connection: close\r\n\r\n")
			time.Sleep(200 * time.Millisecond)
			resp, err := http.ReadResponse(bufio.NewReader(c), nil)
			if err == nil {
				defer resp.Body.Close()
				_, err = io.Copy(io.Discard, resp.Body)
			}
			if err != nil {
				t.Errorf("%d pieces: %v", pieces, err)
			}
		})
	}
	clients.Wait()
}
