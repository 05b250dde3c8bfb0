package origin

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/nexcached/nexcached/internal/clock"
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

// A pool keeps the idle connections to one origin, and reserves their memory.
type pool struct {
	address    string      // the origin's, or its proxy's
	tls        *tls.Config // nil for http
	memory     *memory.Class
	connMemory int

	// A proxy is asked for a tunnel to an https origin, and sent each request to an http one.
	connect                          []byte
	targetPrefix, proxyAuthorization string

	mu       sync.Mutex
	idle     []*conn // the most recently used last
	unused   int     // how many of the first have been idle since the last sweep
	sweeping bool    // a sweep is scheduled
}

func newPool(origin, proxy *url.URL, class *memory.Class) *pool {
	p := &pool{address: net.JoinHostPort(origin.Hostname(), port(origin)), memory: class, connMemory: tcpMemory}
	if origin.Scheme == "https" {
		p.tls = &tls.Config{ServerName: origin.Hostname(), ClientSessionCache: tls.NewLRUClientSessionCache(1)}
		p.connMemory += tlsMemory
	}
	if proxy == nil {
		return p
	}
	if p.tls != nil {
		p.connect = connectRequest(p.address, basicAuthorization(proxy.User))
	} else {
		p.targetPrefix, p.proxyAuthorization = "http://"+origin.Host, basicAuthorization(proxy.User)
	}
	p.address = net.JoinHostPort(proxy.Hostname(), port(proxy))
	return p
}

// dial opens a connection, by the deadline of ctx.
func (p *pool) dial(ctx context.Context) (*conn, error) {
	tcp, err := new(net.Dialer).DialContext(ctx, "tcp", p.address)
	if err != nil {
		if p.connect != nil || p.targetPrefix != "" {
			err = fmt.Errorf("%w: %w", errProxy, err)
		}
		return nil, err
	}
	c := newConn(tcp, p.tls)
	deadline, _ := ctx.Deadline()
	if err := c.open(deadline, p.connect); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// take returns the idle connection that was used last, or nil.
func (p *pool) take(forWrite bool) *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle) - 1
	if last < 0 || forWrite && clock.Now().Sub(p.idle[last].idleSince) > writeIdleTime {
		return nil
	}
	c := p.idle[last]
	p.idle = slices.Delete(p.idle, last, last+1)
	p.unused = min(p.unused, last)
	p.memory.Release(p.connMemory)
	return c
}

// put keeps a connection whose reply has been read to its end, if calls can spare its memory.
func (p *pool) put(c *conn) {
	if c.holdsInput() || !p.memory.TryReserve(p.connMemory) {
		c.close()
		return
	}
	c.idleSince = clock.Now()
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
		c.close()
		p.memory.Release(p.connMemory)
	}
}
