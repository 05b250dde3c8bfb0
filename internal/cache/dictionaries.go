package cache

import (
	"slices"

	"github.com/nexcached/nexcached/internal/compress"
)

// A dictionaryID names a dictionary in a record. Zero is none.
type dictionaryID uint8

// dictionaries are those that entries are compressed with. Each goes with its last user.
type dictionaries struct {
	byID  [256]*compress.Dictionary
	users [256]int
}

func (ds *dictionaries) get(id dictionaryID) *compress.Dictionary { return ds.byID[id] }

func (ds *dictionaries) retain(id dictionaryID) { ds.users[id]++ }

func (c *Cache) releaseDictionary(id dictionaryID) {
	c.dictionaries.users[id]--
	c.dropIfUnused(id)
}

func (c *Cache) dropIfUnused(id dictionaryID) {
	if d := c.dictionaries.byID[id]; d != nil && c.dictionaries.users[id] == 0 {
		c.dictionaries.byID[id] = nil
		c.memory.Compression.Release(d.Memory())
	}
}

// addDictionary takes the lock, and drops any earlier dictionary that never found a user.
// It returns zero if there is no memory or no free id.
func (c *Cache) addDictionary(d *compress.Dictionary, users int) dictionaryID {
	if !c.memory.Compression.TryReserve(d.Memory()) {
		return 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for id := range c.dictionaries.byID {
		c.dropIfUnused(dictionaryID(id))
	}
	id := dictionaryID(slices.Index(c.dictionaries.byID[1:], nil) + 1)
	if id == 0 {
		c.memory.Compression.Release(d.Memory())
		return 0
	}
	c.dictionaries.byID[id], c.dictionaries.users[id] = d, users
	return id
}

// compressedHeader returns the header of a value in this form, if its dictionary is held.
func (c *Cache) compressedHeader(form compress.Form) (h header, known bool) {
	id := slices.Index(c.dictionaries.byID[:], form.Dictionary)
	return header{flags: isCompressed | hasETag, dictionary: dictionaryID(id), size: form.Size, etag: form.ETag}, id >= 0
}

// Dictionaries returns those that entries are compressed with now.
func (c *Cache) Dictionaries() (held []*compress.Dictionary) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, d := range c.dictionaries.byID {
		if d != nil {
			held = append(held, d)
		}
	}
	return held
}

// HoldDictionary lets Restore take entries that are compressed with d, until release is
// called. It reports false if there is no room for d.
func (c *Cache) HoldDictionary(d *compress.Dictionary) (release func(), ok bool) {
	id := c.addDictionary(d, 1)
	if id == 0 {
		return nil, false
	}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.releaseDictionary(id)
	}, true
}
