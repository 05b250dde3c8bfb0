package harness

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
)

// Client talks to one listener, from any number of goroutines. A target is a path and query, sent exactly as
// written, and a header is "Name: value". A reply that openapi.yaml does not describe fails the test.
type Client struct {
	URL   string       // scheme and host
	Token string       // sent as Bearer if set
	HTTP  *http.Client // for streams and floods; it sends no token and checks nothing

	t                testing.TB
	network, address string
	tls              *tls.Config
}

// NewClient returns a client of "host:port" or "unix:/path". With a nil config it speaks plain HTTP.
func NewClient(t testing.TB, addr string, config *tls.Config) *Client {
	c := &Client{t: t, network: "tcp", address: addr, tls: config, URL: "http://" + addr}
	if path, ok := strings.CutPrefix(addr, "unix:"); ok {
		c.network, c.address, c.URL = "unix", path, "http://localhost"
	} else if config != nil {
		c.URL = "https://" + addr
	}
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return c.dial(ctx) }
	c.HTTP = &http.Client{
		Transport:     &http.Transport{DialContext: dial, DialTLSContext: dial, DisableCompression: true, MaxIdleConnsPerHost: 64},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       Patience,
	}
	t.Cleanup(c.HTTP.CloseIdleConnections)
	return c
}

func (c *Client) dial(ctx context.Context) (net.Conn, error) {
	if c.tls != nil {
		return (&tls.Dialer{Config: c.tls}).DialContext(ctx, c.network, c.address)
	}
	return new(net.Dialer).DialContext(ctx, c.network, c.address)
}

// Try makes a request that may get no reply. A body of unknown length is sent in chunks.
func (c *Client) Try(method, target string, body io.Reader, headers ...string) (Reply, error) {
	c.t.Helper()
	req, err := http.NewRequestWithContext(c.t.Context(), method, c.URL, body)
	if err != nil {
		return Reply{t: c.t}, err
	}
	req.URL.Opaque, req.URL.RawQuery, _ = strings.Cut(target, "?")
	if c.Token != "" {
		req.Header.Set("Authorization", "Bearer "+c.Token)
	}
	addHeaders(req.Header, headers)
	req.Host = req.Header.Get("Host")
	resp, err := c.HTTP.Do(req)
	if err != nil {
		return Reply{t: c.t}, err
	}
	return readReply(c.t, method, target, resp)
}

// Do makes a request, and fails the test if it gets no reply.
func (c *Client) Do(method, target, body string, headers ...string) Reply {
	c.t.Helper()
	reply, err := c.Try(method, target, strings.NewReader(body), headers...)
	if err != nil {
		c.t.Errorf("%s %.200s: %v", method, target, err)
	}
	return reply
}

// Go is [Client.Do] in the background.
func (c *Client) Go(method, target, body string, headers ...string) <-chan Reply {
	reply, done := make(chan Reply, 1), make(chan struct{})
	c.t.Cleanup(func() { <-done })
	go func() {
		defer close(done)
		reply <- c.Do(method, target, body, headers...)
	}()
	return reply
}

// Get is [Client.Do] with GET.
func (c *Client) Get(target string, headers ...string) Reply {
	c.t.Helper()
	return c.Do(http.MethodGet, target, "", headers...)
}

// Put is [Client.Do] with PUT.
func (c *Client) Put(target, body string, headers ...string) Reply {
	c.t.Helper()
	return c.Do(http.MethodPut, target, body, headers...)
}

// Post is [Client.Do] with POST.
func (c *Client) Post(target, body string, headers ...string) Reply {
	c.t.Helper()
	return c.Do(http.MethodPost, target, body, headers...)
}

// Delete is [Client.Do] with DELETE.
func (c *Client) Delete(target string, headers ...string) Reply {
	c.t.Helper()
	return c.Do(http.MethodDelete, target, "", headers...)
}

func addHeaders(header http.Header, lines []string) {
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ":")
		header.Add(name, strings.TrimSpace(value))
	}
}
