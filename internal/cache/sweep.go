package cache

import (
	"context"
	"time"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/lru"
)

// Run frees the room of expired entries at every interval, until ctx ends.
func (c *Cache) Run(ctx context.Context, interval time.Duration) {
	sweep, age := time.Tick(interval), time.Tick(15*time.Minute)
	for {
		select {
		case <-ctx.Done():
			return
		case <-age:
			c.mu.Lock()
			c.sizing.Age()
			c.mu.Unlock()
		case <-sweep:
			c.sweep(ctx)
		}
	}
}

func (c *Cache) sweep(ctx context.Context) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := clock.Now()
	c.scan(func(r lru.Ref, rec lru.Record) bool {
		if c.dead(rec, now) {
			c.expire(r)
		}
		return ctx.Err() == nil
	})
}
