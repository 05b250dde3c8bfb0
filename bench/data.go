package main

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"strings"
)

const (
	kib = 1 << 10
	mib = 1 << 20

	memoryLimit = 256 * mib // of every server, unless a row says otherwise
	lifetime    = 3600      // seconds, of every entry
	groupSize   = 10        // entries that share a tag, or all but the last digit of their key
	batchSize   = 100       // keys in a measured batch
)

// An item is an entry. Its key spells out both fields, so that the origin and the checks know its value.
type item struct{ size, number int }

const keyFormat = "%07d-%08d"

// key has 16 bytes and ends in the item's number.
func (i item) key() string { return fmt.Sprintf(keyFormat, i.size, i.number) }

func (i item) tag() string { return fmt.Sprint("group-", i.number/groupSize) }

// value starts with the key, so that no two are alike.
func (i item) value() string {
	key := i.key()
	return key + filler[i.number%kib:][:i.size-len(key)]
}

// filler reads like JSON records, so that formats which escape quotes have some to escape.
var filler = func() string {
	random := rand.New(rand.NewPCG(1, 1))
	var text strings.Builder
	for text.Len() < mib+kib {
		fmt.Fprintf(&text, `{"id":%d,"name":"%x %x","stock":%d},`, random.Uint32(), random.Uint64(), random.Uint32(), random.IntN(1000))
	}
	return text.String()
}()

// items yields count items of one size, numbered from first.
func items(size, first, count int) iter.Seq[item] {
	return func(yield func(item) bool) {
		for number := first; number < first+count; number++ {
			if !yield(item{size, number}) {
				return
			}
		}
	}
}

// churn yields about five times the memory limit in values of 128 B to 16 KiB. The keys repeat at random,
// so that entries leave out of order and the free space scatters.
func churn(yield func(item) bool) {
	random := rand.New(rand.NewPCG(2, 2))
	for written := 0; written < 5*memoryLimit; {
		number := random.IntN(150_000)
		size := 128 << (number % 7)
		size += number % size
		if !yield(item{size, number}) {
			return
		}
		written += size
	}
}

// inBatches hands the items to send, at most 1,000 or about 1 MiB at a time.
func inBatches(all iter.Seq[item], send func([]item) error) error {
	var batch []item
	size := 0
	for i := range all {
		if len(batch) == 1000 || size >= mib {
			if err := send(batch); err != nil {
				return err
			}
			batch, size = batch[:0], 0
		}
		batch, size = append(batch, i), size+i.size
	}
	return send(batch)
}
