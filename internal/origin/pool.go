package origin

import (
	"context"
	"crypto/tls"
	"net"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/nexcached/nexcached/internal/memory"
)

// idleTimeout is how long an unused connection is kept, at least. It is closed
// before twice that has passed.
const idleTimeout = 5 * time.Second

// What an open connection holds on the heap.
const (
	tcpMemory = 1 << 10
	tlsMemory = 64 << 10 // two records' buffers, the certificates, and the handshake's stack
)

// A pool keeps the idle connections to one origin.
type pool struct {
	address    string
	tls        *tls.Config // nil for http
	heap       *memory.Class
	connMemory int
	hugeHead   sync.Mutex // see lockFor

	mu       sync.Mutex
	idle     []*conn // the most recently used last
	unused   int     // how many of the first have been idle since the last sweep
	sweeping bool    // a sweep is scheduled
}

func newPool(origin *url.URL, heap *memory.Class) *pool {
	p := &pool{address: net.JoinHostPort(origin.Hostname(), port(origin)), heap: heap, connMemory: tcpMemory}
	if origin.Scheme == "https" {
		p.tls = &tls.Config{ServerName: origin.Hostname(), ClientSessionCache: tls.NewLRUClientSessionCache(1)}
		p.connMemory += tlsMemory
	}
	return p
}

// dial opens a connection. Its TLS handshake is part of the first write, and so
// within the deadline of that.
func (p *pool) dial(ctx context.Context) (*conn, error) {
	if !p.heap.TryReserve(p.connMemory) {
		return nil, memory.ErrBusy
	}
	tcp, err := new(net.Dialer).DialContext(ctx, "tcp", p.address)
	if err != nil {
		p.heap.Release(p.connMemory)
		return nil, err
	}
	return newConn(tcp, p.tls), nil
}

// take returns the idle connection that was used last, or nil.
func (p *pool) take() *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle) - 1
	if last < 0 {
		return nil
	}
	c := p.idle[last]
	p.idle = slices.Delete(p.idle, last, last+1)
	p.unused = min(p.unused, last)
	return c
}

// put keeps a connection whose reply has been read to its end.
func (p *pool) put(c *conn) {
	if c.holdsInput() {
		p.close(c)
		return
	}
	c.reused = true
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, c)
	if !p.sweeping {
		p.sweeping = true
		time.AfterFunc(idleTimeout, p.sweep)
	}
}

// sweep closes the connections that nobody has taken since the last sweep.
func (p *pool) sweep() {
	p.mu.Lock()
	unused := slices.Clone(p.idle[:p.unused])
	p.idle = slices.Delete(p.idle, 0, p.unused)
	p.unused = len(p.idle)
	p.sweeping = len(p.idle) > 0
	if p.sweeping {
		time.AfterFunc(idleTimeout, p.sweep)
	}
	p.mu.Unlock()
	for _, c := range unused {
		p.close(c)
	}
}

// close closes the socket without TLS's closing alert, whose write could block.
func (p *pool) close(c *conn) {
	_ = c.tcp.Close() // nothing is left to send
	p.heap.Release(p.connMemory)
}
