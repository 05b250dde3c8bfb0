package origin

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"
	"time"
)

const chunkedHead = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"

func TestFraming(t *testing.T) {
	for _, c := range []struct {
		reply, value string
		connections  int // that two loads take
	}{
		{message(200, "v"), "v", 1},
		{"\r\n" + message(200, "v"), "v", 1},
		{"HTTP/1.1 204 No Content\r\n\r\n", "", 1},
		{"HTTP/1.1 200 OK\nContent-Length: 4\n\n\r\n\r\n", "\r\n\r\n", 1},
		{"HTTP/1.1 200 OK\r\nContent-Length: 1\n\r\nv", "v", 1},
		{"HTTP/1.1 103 Early Hints\r\nLink: <a>\r\n\r\n" + message(200, "v"), "v", 1},
		{chunkedHead + "1;x=y\r\na\r\n2\r\nbc\r\n0\r\nTrailing: 1\r\n\r\n", "abc", 1},
		{message(200, "v", strings.Repeat("a:1\r\n", 3000)+"b:2"), "v", 1},
		{message(200, "v", "Content-Length: 1", "Trailer: X-Forwarded-For"), "v", 1},
		{"HTTP/1.1 200 OK\r\nContent-Length: 1, 1\r\n\r\nv", "v", 1},
		{"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n" + chunkedHead[17:] + "1\r\nv\r\n0\r\n\r\n", "v", 2},
		{message(404, strings.Repeat("x", 30_000)), "", 1},
		{message(404, "", "Connection: close"), "", 2},
		{"HTTP/1.1 404 Not Found\r\nContent-Length: 9\r\n\r\nstalls", "", 2},
		{"HTTP/1.0 200 OK\n\nuntil the end" + thenClose, "until the end", 2},
		{message(200, "v") + thenClose, "v", 2},
		{message(200, "v") + message(200, "unsolicited"), "v", 2},
	} {
		s := replying(t, c.reply)
		client := NewClient(newLoader(t, s.url), nil)
		wantValue(t, client, c.value)
		wantValue(t, client, c.value)
		if connections, _ := s.seen(); connections != c.connections {
			t.Errorf("%.100q took %d connections, want %d", c.reply, connections, c.connections)
		}
	}
}

func TestBrokenReplies(t *testing.T) {
	for reply, reason := range map[string]string{
		message(200, "v", "A: b\x00"):                                    "could not get a reply",
		message(200, "v", "A: b\rC: d"):                                  "could not get a reply",
		message(200, "v", "A(: b"):                                       "could not get a reply",
		thenClose:                                                        "could not get a reply",
		"SSH-2.0-secret\r\n\r\n":                                         "could not get a reply",
		"HTTP/1.1 200 OK\r\n" + thenClose:                                "could not get a reply",
		message(200, "v", "Content-Length: 2"):                           "where its body ends",
		message(200, "v", "Transfer-Encoding: gzip"):                     "where its body ends",
		"HTTP/1.0" + chunkedHead[8:] + "1\r\nv\r\n0\r\n\r\n" + thenClose: "where its body ends",
		strings.Repeat("HTTP/1.1 100 Continue\r\n\r\n", 99):              "could not get a reply",
		message(200, "v", "A: "+strings.Repeat("x", maxHead)):            "headers are over",
		strings.TrimSuffix(message(200, "ab"), "b") + thenClose:          "cut off",
		chunkedHead + "1\r\na\r\n" + thenClose:                           "cut off",
	} {
		_, err := fetch(t, NewClient(newLoader(t, replying(t, reply).url), nil), Request{Key: "k"})
		if e := failure(err); !strings.Contains(e.Reason, reason) || e.Cause != nil && strings.Contains(e.Cause.Error(), "secret") {
			t.Errorf("%.100q: got %v (%v), want %q", reply, err, e.Cause, reason)
		}
	}
}

// eachScheme runs a test over http and https. Its start returns a client of a new server.
func eachScheme(t *testing.T, test func(t *testing.T, start func(func(*server, *peer)) *Client)) {
	t.Run("http", func(t *testing.T) {
		test(t, func(handle func(*server, *peer)) *Client {
			return NewClient(newLoader(t, serve(t, "http", plain, handle).url), nil)
		})
	})
	t.Run("https", func(t *testing.T) {
		certified := httptest.NewTLSServer(nil) // for its certificate
		certified.Close()
		test(t, func(handle func(*server, *peer)) *Client {
			s := serve(t, "https", func(conn net.Conn) net.Conn { return tls.Server(conn, certified.TLS) }, handle)
			client := NewClient(newLoader(t, s.url), nil)
			client.pool.tls.RootCAs = certified.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
			return client
		})
	})
}

func TestConnectionIsKept(t *testing.T) {
	eachScheme(t, func(t *testing.T, start func(func(*server, *peer)) *Client) {
		client := start(func(_ *server, p *peer) {
			for count := "1"; p.next() != nil; count += "1" {
				p.say(message(200, count))
			}
		})
		wantValue(t, client, "1")
		client.pool.sweep()
		wantValue(t, client, "11")
		client.pool.sweep()
		client.pool.sweep()
		wantValue(t, client, "1")
	})
}

func TestInputOnAnIdleConnectionIsNoReply(t *testing.T) {
	eachScheme(t, func(t *testing.T, start func(func(*server, *peer)) *Client) {
		for _, status := range []int{408, 200} {
			idle := make(chan *peer, 2)
			client := start(func(_ *server, p *peer) {
				p.next()
				p.say(message(200, "v"))
				idle <- p
			})
			wantValue(t, client, "v")
			(<-idle).say(message(status, "unsolicited"))
			awaitInput(t, client.pool.idle[0])
			wantValue(t, client, "v")
		}
	})
}

func TestRequestThatMeetsAnIdleTimeoutIsSentAgain(t *testing.T) {
	eachScheme(t, func(t *testing.T, start func(func(*server, *peer)) *Client) {
		for _, farewell := range []string{"", message(408, "")} {
			client := start(func(_ *server, p *peer) {
				p.next()
				p.say(message(200, "v"))
				p.next()
				p.say(farewell)
				_ = p.Close()
			})
			wantValue(t, client, "v")
			wantValue(t, client, "v")
		}
	})
}

// corked is a connection whose writes wait for its next read, and go out as one.
type corked struct {
	net.Conn
	held []byte
}

func (c *corked) Write(p []byte) (int, error) {
	c.held = append(c.held, p...)
	return len(p), nil
}

func (c *corked) Read(p []byte) (int, error) {
	_, _ = c.Conn.Write(c.held) // the read reports a failure
	c.held = nil
	return c.Conn.Read(p)
}

func TestRecordThatTLSHasReadAheadIsNoReply(t *testing.T) {
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	wrap := func(conn net.Conn) net.Conn { return tls.Server(&corked{Conn: conn}, certified.TLS) }
	client := NewClient(newLoader(t, serve(t, "https", wrap, func(_ *server, p *peer) {
		for p.next() != nil {
			p.say(message(200, "v"))
			p.say(message(200, "unsolicited"))
		}
	}).url), nil)
	client.pool.tls.RootCAs = certified.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
	wantValue(t, client, "v")
	wantValue(t, client, "v")
}

func TestEveryWaitEndsAtTheDeadline(t *testing.T) {
	wantTimeout := func(t *testing.T, client *Client) {
		t.Helper()
		client.loader.Timeout = 50 * time.Millisecond
		if _, err := fetch(t, client, Request{Key: "k"}); !failure(err).Timeout {
			t.Errorf("got %v, want a timeout", err)
		}
	}
	wantTimeout(t, NewClient(newLoader(t, serve(t, "https", plain, func(*server, *peer) {}).url), nil)) // in the handshake
	eachScheme(t, func(t *testing.T, start func(func(*server, *peer)) *Client) {
		for _, beginning := range []string{"", "HTTP/1.1 200", chunkedHead + "5\r\nab"} {
			client := start(func(_ *server, p *peer) {
				p.next()
				p.say(message(200, "v"))
				p.next()
				p.say(beginning)
			})
			wantValue(t, client, "v")
			wantTimeout(t, client)
		}
	})
}

func TestUntrustedCertificateIsRefused(t *testing.T) {
	s := httptest.NewUnstartedServer(http.NotFoundHandler())
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.StartTLS()
	defer s.Close()
	_, err := fetch(t, NewClient(newLoader(t, s.URL), nil), Request{Key: "k"})
	if _, ok := errors.AsType[*tls.CertificateVerificationError](failure(err).Cause); !ok {
		t.Errorf("got %v", err)
	}
}

func BenchmarkFetch(b *testing.B) {
	reply := []byte(message(200, strings.Repeat("x", 300), "Cache-Control: max-age=600", "Content-Type: application/json", "Date: Thu, 01 Jan 2015 00:00:00 GMT"))
	s := serve(b, "http", plain, func(_ *server, p *peer) {
		request := make([]byte, 1024)
		for {
			if _, err := p.Read(request); err != nil {
				return
			}
			_, _ = p.Write(reply)
		}
	})
	for _, placeholder := range []string{"{key}", "{+key}"} {
		b.Run(placeholder, func(b *testing.B) {
			client := NewClient(newLoader(b, s.url+"/"+placeholder), nil)
			ctx, cancel := context.WithTimeout(b.Context(), time.Hour)
			defer cancel()
			b.ReportAllocs()
			for b.Loop() {
				r, err := client.Send(ctx, Request{Key: "users/12345"})
				if err != nil {
					b.Fatal(err)
				}
				_, _ = io.Copy(io.Discard, r.Body)
				_ = r.Body.Close()
			}
		})
	}
}

// awaitInput waits until there is something to read on c, and leaves it there.
func awaitInput(t *testing.T, c *conn) {
	_ = c.SetDeadline(time.Now().Add(time.Minute))
	err := c.tcp.raw.Read(func(fd uintptr) bool {
		_, _, err := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK)
		return err == nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
