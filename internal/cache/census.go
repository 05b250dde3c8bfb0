package cache

import "github.com/nexcached/nexcached/internal/lru"

// Census calls visit with each entry's name and the bytes that it takes. Visit runs
// under the lock, and borrows the name. Recency is untouched.
func (c *Cache) Census(visit func(name string, bytes int)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.scan(func(_ lru.Ref, rec lru.Record) bool {
		visit(rec.Key(), c.lru.Cost(rec))
		return true
	})
}
