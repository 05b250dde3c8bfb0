package main

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"iter"
	"math/rand/v2"
	"strings"
)

const (
	kib = 1 << 10
	mib = 1 << 20

	million = 1_000_000

	memoryLimit        = 256 * mib // of every server, unless a row says otherwise
	sidecarMemory      = 108 * mib // what a container of 128Mi gives nexcached
	smallSidecarMemory = 54 * mib  // and one of 64Mi
	lifetime           = 3600      // seconds, of every entry
)

// An item is an entry. Its key spells out its size and number, so that the origin and the checks know its value.
type item struct {
	size, number int
	content      func(item) string
}

// A series is an endless supply of items, by their numbers.
type series func(number int) item

const keyFormat = "%07d-%08d"

// key has 16 bytes, and ends in the item's number.
func (i item) key() string { return fmt.Sprintf(keyFormat, i.size, i.number) }

func (i item) value() string { return i.content(i) }

// text gives values of one size that read like JSON. Each starts with its key, so that no two are alike.
func text(size int) series {
	return func(number int) item { return item{size: size, number: number, content: textValue} }
}

func textValue(i item) string {
	const stride = 104_729 // a prime, so that the values start all over the filler
	key := i.key()
	return key + filler[i.number*stride%(len(filler)-mib):][:i.size-len(key)]
}

// filler has quotes, so that formats which escape them have some to escape. It is too long for a dictionary to learn.
var filler = func() string {
	random := rand.New(rand.NewPCG(1, 1))
	var records strings.Builder
	for records.Len() < 8*mib {
		fmt.Fprintf(&records, `{"id":%d,"name":"%x %x","stock":%d},`, random.Uint32(), random.Uint64(), random.Uint32(), random.IntN(1000))
	}
	return records.String()
}()

// randomBytes gives values of one size that can't be compressed.
func randomBytes(size int) series {
	return func(number int) item { return item{size: size, number: number, content: randomValue} }
}

func randomValue(i item) string {
	random := rand.NewPCG(uint64(i.number), 4)
	value := make([]byte, 0, i.size+8)
	for len(value) < i.size {
		value = binary.LittleEndian.AppendUint64(value, random.Uint64())
	}
	return string(value[:i.size])
}

// hexDigits gives values that the compressor tries, and that don't shrink.
func hexDigits(size int) series {
	content := func(i item) string { return hex.EncodeToString([]byte(randomValue(i)))[:size] }
	return func(number int) item { return item{size: size, number: number, content: content} }
}

// items yields count items, numbered from first.
func (s series) items(first, count int) iter.Seq[item] {
	return func(yield func(item) bool) {
		for number := first; number < first+count; number++ {
			if !yield(s(number)) {
				return
			}
		}
	}
}

// batches groups the items, at most 1,000 or about 256 KiB at a time. A batch is valid until the next.
func batches(all iter.Seq[item]) iter.Seq[[]item] {
	return func(yield func([]item) bool) {
		var batch []item
		size := 0
		for i := range all {
			if len(batch) == 1000 || size >= 256*kib {
				if !yield(batch) {
					return
				}
				batch, size = batch[:0], 0
			}
			batch, size = append(batch, i), size+i.size
		}
		if len(batch) > 0 {
			yield(batch)
		}
	}
}
