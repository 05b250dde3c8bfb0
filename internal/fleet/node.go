package fleet

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"sync/atomic"

	"github.com/valkey-io/valkey-go"
)

// connectionMemory covers a connection's buffers, its queue of calls and TLS.
const connectionMemory = 192 << 10

var errDisconnected = errors.New("the connection to Valkey has closed")

// A node is one connection to one server, for polls and calls, and a pool of others for
// streams. It never reconnects, so whoever answered a poll also answers the calls after it.
type node struct {
	addr   string
	client valkey.Client
	// life ends with the connection. Ending it closes the streams too, and fails all calls.
	life  context.Context
	close context.CancelFunc

	identity atomic.Pointer[identity]
}

// connect opens a node that lasts no longer than ctx.
func (s *Store) connect(ctx context.Context, addr string) (*node, error) {
	n := &node{addr: addr}
	n.life, n.close = context.WithCancel(ctx)

	var connected atomic.Bool
	options := s.server
	options.InitAddress, options.ForceSingleClient, options.Sentinel = []string{addr}, true, valkey.SentinelOption{}
	options.RingScaleEachConn = 9 // 512 calls under way; more wait for a round trip
	options.ReadBufferEachConn, options.WriteBufferEachConn = 16<<10, 16<<10
	options.DialCtxFn = func(ctx context.Context, addr string, _ *net.Dialer, _ *tls.Config) (net.Conn, error) {
		if _, forStream := ctx.(streamContext); forStream {
			return s.dial(n.life, addr, func() {})
		}
		again := connected.Swap(true)
		if again {
			return nil, errDisconnected
		}
		return s.dial(n.life, addr, n.close)
	}

	var err error
	n.client, err = valkey.NewClient(options)
	if n.client != nil {
		context.AfterFunc(n.life, n.client.Close)
	}
	if err != nil {
		n.close()
		return nil, err
	}
	return n, nil
}

// dial opens a connection that is closed when ctx ends, if not before, and then calls closed.
func (s *Store) dial(ctx context.Context, addr string, closed func()) (net.Conn, error) {
	if err := s.opts.Calls.Reserve(ctx, connectionMemory); err != nil {
		return nil, err
	}
	conn, err := s.dialPlainly(ctx, addr)
	if err != nil {
		s.opts.Calls.Release(connectionMemory)
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	closeOnce := sync.OnceValue(func() error {
		defer s.opts.Calls.Release(connectionMemory)
		cancel()
		closed()
		return conn.Close()
	})
	context.AfterFunc(ctx, func() { _ = closeOnce() }) // nobody is left to tell of an error
	return accountedConn{conn, closeOnce}, nil
}

// dialPlainly connects as the client library would.
func (s *Store) dialPlainly(ctx context.Context, addr string) (net.Conn, error) {
	switch dialer := &s.server.Dialer; {
	case s.server.DialCtxFn != nil:
		return s.server.DialCtxFn(ctx, addr, dialer, nil)
	case s.server.TLSConfig != nil:
		return (&tls.Dialer{NetDialer: dialer, Config: s.server.TLSConfig}).DialContext(ctx, "tcp", addr)
	default:
		return dialer.DialContext(ctx, "tcp", addr)
	}
}

type accountedConn struct {
	net.Conn
	close func() error
}

func (c accountedConn) Close() error { return c.close() }
