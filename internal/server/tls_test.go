package server

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestTLSCarriesPipelinedAndLongReplies(t *testing.T) {
	serverTLS, clientTLS := tlsConfigs()
	f := startOn(t, "tcp", "127.0.0.1:0", serverTLS, Options{}, echo)
	value := strings.Repeat("v", 20_000)
	c := dial(t, f.addr, clientTLS)
	c.send("GET /" + host + "\r\nPUT /stream/long" + host + "Connection: close\r\nContent-Length: 20000\r\n\r\n" + value)
	c.want(http.StatusOK)
	if got := strings.Count(c.want(http.StatusOK).body, value); got != 300 {
		t.Errorf("the reply holds the value %d times", got)
	}
	if rest, err := io.ReadAll(c.in); len(rest) > 0 || err != nil {
		t.Errorf("the connection ended with %q and %v", rest, err)
	}
}

func TestTheWrongProtocolIsToldSo(t *testing.T) {
	serverTLS, clientTLS := tlsConfigs()
	secure := startOn(t, "tcp", "127.0.0.1:0", serverTLS, Options{}, echo)
	if got := secure.send("GET /" + host + "\r\n").want(http.StatusBadRequest).body; !strings.Contains(got, "https://") {
		t.Errorf("got %s", got)
	}
	plain := start(t, Options{}, echo)
	if _, err := dial(t, plain.addr, clientTLS).Write([]byte("GET")); err == nil || !strings.Contains(err.Error(), "does not look like a TLS handshake") {
		t.Errorf("the handshake ended with %v", err)
	}
}

func TestALongRecordMayArriveInParts(t *testing.T) {
	serverTLS, clientTLS := tlsConfigs()
	clientTLS.DynamicRecordSizingDisabled = true
	f := startOn(t, "tcp", "127.0.0.1:0", serverTLS, Options{}, echo)
	secure := tls.Client(inParts{dial(t, f.addr, nil)}, clientTLS)
	c := &client{secure, t, bufio.NewReader(secure)}
	for _, size := range []int{15_000, 10, 3_900, 50_000, 6_000} {
		value := strings.Repeat("0123456789", size/10)
		if got := c.send(fmt.Sprintf("PUT /%sContent-Length: %d\r\n\r\n%s", host, size, value)).want(http.StatusOK); !strings.Contains(got.body, value) {
			t.Errorf("a body of %d bytes did not come back", size)
		}
	}
	eventually(t, "the idle connection to hold no extras", func() bool { return f.opts.Extras.Held() == 0 })
}

// inParts gives the server time to read each part of a write.
type inParts struct{ net.Conn }

func (c inParts) Write(p []byte) (int, error) {
	for part := range slices.Chunk(p, 3000) {
		if _, err := c.Conn.Write(part); err != nil {
			return 0, err
		}
		time.Sleep(2 * time.Millisecond)
	}
	return len(p), nil
}
