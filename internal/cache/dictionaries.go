package cache

import (
	"errors"
	"slices"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/compress"
	"github.com/nexcached/nexcached/internal/entry"
)

// A dictionaryID names a dictionary in a record. Zero is none.
type dictionaryID uint8

const mostDictionaries = 255

// dictionaries are those that entries are compressed with. Each goes with its last entry.
type dictionaries struct {
	byID  [mostDictionaries + 1]*heldDictionary
	byAge []*heldDictionary // the oldest first
}

type heldDictionary struct {
	*compress.Dictionary
	id    dictionaryID
	users int
}

func (ds *dictionaries) get(id dictionaryID) *compress.Dictionary {
	if id == 0 {
		return nil
	}
	return ds.byID[id].Dictionary
}

func (ds *dictionaries) find(d *compress.Dictionary) *heldDictionary {
	for _, held := range slices.Backward(ds.byAge) {
		if held.Dictionary == d {
			return held
		}
	}
	return nil
}

func (ds *dictionaries) newest() *compress.Dictionary {
	if len(ds.byAge) == 0 {
		return nil
	}
	return ds.byAge[len(ds.byAge)-1].Dictionary
}

// add holds a dictionary, whose memory is reserved, unless there are too many.
func (ds *dictionaries) add(d *compress.Dictionary) bool {
	id := slices.Index(ds.byID[1:], nil) + 1
	if id == 0 {
		return false
	}
	ds.byID[id] = &heldDictionary{Dictionary: d, id: dictionaryID(id)}
	ds.byAge = append(ds.byAge, ds.byID[id])
	return true
}

func (ds *dictionaries) retain(id dictionaryID) {
	if id != 0 {
		ds.byID[id].users++
	}
}

func (c *Cache) releaseDictionary(id dictionaryID) {
	if id != 0 {
		c.dictionaries.byID[id].users--
		c.dropIfUnused(c.dictionaries.byID[id])
	}
}

func (c *Cache) dropIfUnused(held *heldDictionary) {
	if held.users > 0 {
		return
	}
	c.dictionaries.byID[held.id] = nil
	c.dictionaries.byAge = slices.DeleteFunc(c.dictionaries.byAge, func(other *heldDictionary) bool { return other == held })
	c.memory.Release(compress.DictionaryMemory)
}

// compressedHeader returns the header of a value in this form, if its dictionary is held.
func (c *Cache) compressedHeader(form compress.Form) (h header, known bool) {
	h = header{flags: isCompressed | hasETag, size: form.Size, etag: form.ETag}
	if form.Dictionary == nil {
		return h, true
	}
	held := c.dictionaries.find(form.Dictionary)
	if held == nil {
		return h, false
	}
	h.dictionary = held.id
	return h, true
}

// Dictionaries returns those that entries are compressed with now, the oldest first.
func (c *Cache) Dictionaries() []*compress.Dictionary {
	c.mu.Lock()
	defer c.mu.Unlock()
	var list []*compress.Dictionary
	for _, held := range c.dictionaries.byAge {
		list = append(list, held.Dictionary)
	}
	return list
}

// UseDictionaries lets Restore take entries that are compressed with these, until
// done is called. It fails if compression is off, or there is no room for them.
func (c *Cache) UseDictionaries(list []*compress.Dictionary) (done func(), err error) {
	if !c.opts.Compression {
		return nil, errors.New("compression is off")
	}
	cost := len(list) * compress.DictionaryMemory
	if cost > c.room/4 || !c.memory.TryReserve(cost) {
		return nil, entry.ErrFull
	}
	var ids []dictionaryID
	err = c.locked(func(clock.Instant) error {
		if len(c.dictionaries.byAge)+len(list) > mostDictionaries {
			c.memory.Release(cost)
			return entry.ErrFull
		}
		for _, d := range list {
			c.dictionaries.add(d)
			id := c.dictionaries.find(d).id
			c.dictionaries.retain(id)
			ids = append(ids, id)
		}
		return nil
	})
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, id := range ids {
			c.releaseDictionary(id)
		}
	}, err
}
