package entryjson

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/compress"
	"github.com/nexcached/nexcached/internal/entry"
)

// The field value_compressed is the base64 of a header, the bytes as the cache
// holds them, and a checksum. Numbers are little-endian.
const (
	atDictionary = 0 // 1 byte: its place among the dump's dictionaries, from 1; or 0 for none
	atSize       = 1 // 4 bytes: of the plain value
	atETag       = 5 // 8 bytes
	headerSize   = 13
	checksumSize = 8

	// MaxDictionaries is the most that one dump has.
	MaxDictionaries = math.MaxUint8
)

// ErrDamaged says that a compressed value can't be trusted to give the bytes that were stored.
var ErrDamaged = errors.New("value_compressed, or its dictionary, key, content type or encoding, is damaged or was edited")

// Dictionaries are those of one dump, in order.
type Dictionaries struct {
	list   []*compress.Dictionary // nil for one that is damaged
	hashes []uint64
}

// Add appends a dictionary.
func (ds *Dictionaries) Add(d *compress.Dictionary) {
	ds.list, ds.hashes = append(ds.list, d), append(ds.hashes, xxh3.Hash(d.Bytes()))
}

// Decode appends the dictionary in a JSON value, and returns it. One that is damaged beyond
// use is nil. It keeps its place, and the entries that name it fail with ErrDamaged.
func (ds *Dictionaries) Decode(raw []byte) *compress.Dictionary {
	if raw[0] == '"' {
		content, _ := decodeBase64(unquote(raw)) // what is left of it won't match the checksums
		if d, err := compress.NewDictionary(content); err == nil {
			ds.Add(d)
			return d
		}
	}
	ds.list, ds.hashes = append(ds.list, nil), append(ds.hashes, 0)
	return nil
}

// checksum covers the key, and all that decides the plain bytes and their ETag, so a
// restore can trust them without expanding. Content is the hash of the header and the bytes.
func (ds *Dictionaries) checksum(content uint64, dictionary byte, m *entry.Meta) uint64 {
	var hashes [24]byte
	binary.LittleEndian.PutUint64(hashes[:], content)
	binary.LittleEndian.PutUint64(hashes[8:], xxh3.HashString(m.Key))
	if dictionary > 0 {
		binary.LittleEndian.PutUint64(hashes[16:], ds.hashes[dictionary-1])
	}
	return m.ETagOf(hashes[:])
}

// compressed writes a value as the cache holds it. It reports false, and writes
// nothing, if the value is plain or its dictionary is not among ds.
func (w *Writer) compressed(it *cache.Item, ds *Dictionaries) bool {
	form, isCompressed := it.Compressed()
	place := slices.Index(ds.list, form.Dictionary) + 1
	if !isCompressed || form.Dictionary != nil && place == 0 {
		return false
	}
	var header [headerSize]byte
	header[atDictionary] = byte(place)
	binary.LittleEndian.PutUint32(header[atSize:], uint32(form.Size))
	binary.LittleEndian.PutUint64(header[atETag:], form.ETag)

	w.Raw(`,"value_compressed":"`)
	w.hasher.Reset()
	w.hashAndEncode(header[:])
	for part := range it.StoredParts {
		w.hashAndEncode(part)
	}
	var sum [checksumSize]byte
	binary.LittleEndian.PutUint64(sum[:], ds.checksum(w.hasher.Sum64(), byte(place), &it.Meta))
	w.base64(sum[:])
	w.endBase64()
	return true
}

func (w *Writer) hashAndEncode(part []byte) {
	_, _ = w.hasher.Write(part) // it never fails
	w.base64(part)
}

// compressed checks value_compressed, and sets e.Value to the bytes in it.
func (d *Decoder) compressed(e *entry.Entry) (form compress.Form, err error) {
	packed := d.base64(compressedField)
	if d.err != nil || len(packed) <= headerSize+checksumSize {
		return form, ErrDamaged
	}
	content, sum := packed[:len(packed)-checksumSize], packed[len(packed)-checksumSize:]
	place, size := content[atDictionary], int(binary.LittleEndian.Uint32(content[atSize:]))
	if place > 0 {
		if int(place) > len(d.Dictionaries.list) || d.Dictionaries.list[place-1] == nil {
			return form, ErrDamaged
		}
		form.Dictionary = d.Dictionaries.list[place-1]
	}
	e.Value = content[headerSize:]
	// The bytes may be more than the size: dumps exist whose values grew when compressed.
	if size == 0 || binary.LittleEndian.Uint64(sum) != d.Dictionaries.checksum(xxh3.Hash(content), place, &e.Meta) {
		return form, ErrDamaged
	}
	form.Size, form.ETag = size, binary.LittleEndian.Uint64(content[atETag:])
	return form, nil
}
