// Package nexcached is a client for the nexcached server. It needs only the standard library.
//
// [GetOrLoad] returns a cached value, or has one caller among all processes compute it. Any string is a key.
// A value of type []byte is stored as it is, and any other as JSON.
package nexcached

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

// Config holds a client's settings. Each is optional.
type Config struct {
	// URL is http://host:port, https://host:port or unix:/path. The default is http://127.0.0.1:7070.
	URL string
	// Token is a token that the server takes.
	Token string
	// TLS configures an https URL.
	TLS *tls.Config
	// Timeout is how long the cache may take to answer a write or a health check. The default is one second.
	Timeout time.Duration
	// OnError receives the errors that GetOrLoad works around. The default logs them with slog.
	OnError func(error)
}

// Client talks to one cache. It keeps its connections, and is safe for concurrent use.
type Client struct {
	*shared
	readHeader string // is sent with Get and GetMany
}

// shared is what a client has in common with its Consistent view.
type shared struct {
	transport      *transport
	flights        flights
	refreshes      sync.WaitGroup
	onError        func(error)
	outageReported atomic.Bool
}

// New returns a client. It does not connect until it is used.
func New(config Config) (*Client, error) {
	transport, err := newTransport(config)
	if err != nil {
		return nil, err
	}
	c := &Client{shared: &shared{transport: transport, onError: config.OnError}}
	if c.onError == nil {
		c.onError = func(err error) { slog.Warn(err.Error()) }
	}
	return c, nil
}

// Consistent returns a view of the client, through which [Get], [GetAndTouch] and [GetMany] see every write that any
// instance of a fleet has acknowledged. Each such read asks Valkey. On a single instance it changes nothing.
func (c *Client) Consistent() *Client {
	return &Client{shared: c.shared, readHeader: "Cache-Control: no-cache\r\n"}
}

// Close waits for background refreshes, and closes the connections. Call it after the last request.
func (c *Client) Close() {
	c.refreshes.Wait()
	c.transport.closeIdle()
}

// report passes on an error that GetOrLoad works around. An outage is reported once, not on each call.
func (c *Client) report(err error) {
	if errors.Is(err, ErrUnavailable) {
		reported := c.outageReported.Swap(true)
		if reported {
			return
		}
	}
	c.onError(err)
}
