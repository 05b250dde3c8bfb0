// Package batch reads, writes and deletes many keys for one request, from and to JSON,
// within a bound on what all batches hold together.
package batch

import (
	"context"
	"io"
	"time"

	"github.com/nexcached/nexcached/internal/access"
	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/entryjson"
	"github.com/nexcached/nexcached/internal/memory"
	"github.com/nexcached/nexcached/internal/readthrough"
)

// What one element of a batch holds on the heap, in bytes.
const (
	keyCost   = 112
	leaseCost = 256
	entryCost = 224
)

// Store is what batches write to. See cache.Cache for each method.
type Store interface {
	Put(ctx context.Context, e *entry.Entry, cond entry.Condition) (cache.Written, error)
	PutAll(ctx context.Context, entries []entry.Entry) error
	DeleteAll(ctx context.Context, keys []string) (int, error)
}

// Runner runs batches.
type Runner struct {
	Store    Store
	Reads    *readthrough.Reader
	MaxValue int           // bounds a batch's JSON
	TTL      time.Duration // for an entry that names no lifetime
	// Prefetch has the processor fetch what reads of these keys will need, all at once.
	Prefetch func(keys []string)

	Bodies *memory.Class
	// A batch reserves its memory from Running. While it waits for a load it moves to
	// Waiting, so that a slow origin keeps no other batch out.
	Running, Waiting *memory.Class
}

// Body is a request's JSON.
type Body struct {
	io.Reader
	Length int64 // negative if it is not known
	// Token must be for every key, or the batch is refused whole.
	Token *access.Token
}

// keys decodes {"keys":[…]}, which is the body's text.
func (b Body) keys(text []byte) ([]string, error) {
	keys, err := entryjson.Keys(text)
	if err != nil {
		return nil, err
	}
	for _, key := range keys {
		if err := b.Token.Cover(key); err != nil {
			return nil, err
		}
	}
	return keys, nil
}

// input is a Body that has been read, and the memory for its elements.
type input struct {
	*memory.Buffer
	quota *memory.Class
	cost  int
}

// read reserves extra bytes too, which the caller releases. It takes all in one step:
// batches that held a part and waited for the rest would block each other.
func (r *Runner) read(ctx context.Context, body Body, elementCost, extra int) (input, error) {
	buf, err := entryjson.ReadBatch(ctx, r.Bodies, body.Reader, body.Length, r.MaxValue)
	if err != nil {
		return input{}, err
	}
	in := input{Buffer: buf, quota: r.Running, cost: elementCost * entryjson.BatchLength(buf.B)}
	if err := in.quota.Reserve(ctx, in.cost+extra); err != nil {
		buf.Release()
		return input{}, err
	}
	return in, nil
}

func (in *input) release() {
	in.Release()
	in.quota.Release(in.cost)
}

// Delete removes the keys of {"keys":[…]}, and counts those that were present.
func (r *Runner) Delete(ctx context.Context, body Body) (int, error) {
	in, err := r.read(ctx, body, keyCost, 0)
	if err != nil {
		return 0, err
	}
	defer in.release()
	keys, err := body.keys(in.B)
	if err != nil {
		return 0, err
	}
	return r.Store.DeleteAll(ctx, keys)
}
