package persist

import (
	"errors"
	"io"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/transit"
)

// longestSkipped bounds a value over MaxValue that an upload may hold: enough
// for the largest default, and a quick end for a string that has none.
const longestSkipped = 96 << 20

// Tally counts the entries of a dump that was read.
type Tally struct {
	Stored  int `json:"stored"`
	Skipped int `json:"skipped"`
}

// Import reads a dump into add, and stops at the first fault.
func (c Codec) Import(from io.Reader, add func(*cache.Entry) error) (Tally, error) {
	im := importer{add: add}
	err := c.readDump(from, longestSkipped, func(e *cache.Entry, invalid error) error {
		_, err := im.offer(e, invalid)
		return err
	})
	return im.Tally, err
}

// An importer stores entries, most recent first, until one finds no room: a
// smaller one further down must not get in ahead of it.
type importer struct {
	Tally
	add  func(*cache.Entry) error
	full bool
}

func (im *importer) offer(e *cache.Entry, invalid error) (stored bool, err error) {
	switch {
	case invalid != nil:
		err = invalid
	case im.full:
		err = cache.ErrFull
	case cache.Now() >= e.Deadline():
		err = cache.ErrExpired
	default:
		err = im.add(e)
	}
	if err == nil {
		im.Stored++
		return true, nil
	}
	im.Skipped++
	im.full = im.full || errors.Is(err, cache.ErrFull)
	for _, skip := range [...]error{cache.ErrFull, cache.ErrExpired, cache.ErrExists, transit.ErrTooLarge} {
		if errors.Is(err, skip) {
			return false, nil
		}
	}
	return false, err
}
