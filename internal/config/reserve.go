package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nexcached/nexcached/internal/lru"
)

// Reserves are prefixes, each with the room that is reserved for it.
type Reserves []lru.Reserve

const reservesForm = "use prefix=size pairs apart by spaces, such as flags/=2MiB sessions/=16MiB"

// Decode implements envconfig.Decoder.
func (rs *Reserves) Decode(text string) error {
	for pair := range strings.FieldsSeq(text) {
		reserve, err := rs.decodePair(pair)
		if err != nil {
			return fmt.Errorf("pair %d %w; %s", len(*rs)+1, err, reservesForm)
		}
		*rs = append(*rs, reserve)
	}
	if len(*rs) > lru.MaxReserves {
		return fmt.Errorf("name at most %d prefixes", lru.MaxReserves)
	}
	return nil
}

// decodePair cuts at the first "=", so that pairs apart by commas don't pass for one long prefix.
func (rs Reserves) decodePair(pair string) (lru.Reserve, error) {
	prefix, sizeText, found := strings.Cut(pair, "=")
	var size Size
	sizeErr := size.Decode(sizeText)
	switch {
	case !found:
		return lru.Reserve{}, errors.New(`has no "="`)
	case prefix == "":
		return lru.Reserve{}, errors.New("has no prefix")
	case strings.ContainsAny(prefix[:1], `"'`):
		return lru.Reserve{}, errors.New("starts with a quote, which an env file keeps as part of the value")
	case sizeErr != nil:
		return lru.Reserve{}, errors.New("has no valid size above zero")
	case slices.ContainsFunc(rs, func(other lru.Reserve) bool { return other.Prefix == prefix }):
		return lru.Reserve{}, errors.New("repeats a prefix")
	}
	return lru.Reserve{Prefix: prefix, Size: int(size)}, nil
}

// check fails unless the reserves fit in the room for entries, and leave least of it to the others.
func (rs Reserves) check(room, least int) error {
	total := 0
	for _, reserve := range rs {
		total += reserve.Size
	}
	switch {
	case total > room/2:
		return fmt.Errorf("NEXCACHED_RESERVE adds up to %s, which is over half of the %s that entries have: reserve less, or raise NEXCACHED_MAX_MEMORY",
			Size(total), Size(room))
	case total > room-least:
		return fmt.Errorf("NEXCACHED_RESERVE adds up to %s, which leaves too little of the %s that entries have for a value of NEXCACHED_MAX_VALUE: "+
			"lower either, or raise NEXCACHED_MAX_MEMORY", Size(total), Size(room))
	}
	return nil
}
