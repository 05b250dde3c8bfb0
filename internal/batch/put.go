package batch

import (
	"context"
	"errors"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/entryjson"
)

// Tally is the outcome of a Put.
type Tally struct {
	Stored int `json:"stored"`
	// Superseded lists the keys whose lease had ended. It is nil if no entry had a lease.
	Superseded []string `json:"superseded,omitzero"`
}

// entryLists spares the garbage collector, which took a tenth of a batch put's time.
var entryLists = sync.Pool{New: func() any { return new([]entry.Entry) }}

// Put stores the entries of {"entries":[…]}, if all are valid.
func (r *Runner) Put(ctx context.Context, body Body) (Tally, error) {
	in, err := r.read(ctx, body, entryCost, 0)
	if err != nil {
		return Tally{}, err
	}
	defer in.release()
	list := entryLists.Get().(*[]entry.Entry)
	entries, leases, err := entryjson.Entries(*list, in.B, r.TTL)
	if err != nil {
		return Tally{}, err
	}
	defer func() {
		clear(entries)
		*list = entries
		entryLists.Put(list)
	}()
	for i := range entries {
		if err := body.Token.Cover(entries[i].Key); err != nil {
			return Tally{}, err
		}
	}
	if leases == nil {
		return Tally{Stored: len(entries)}, r.Store.PutAll(ctx, entries)
	}
	superseded, err := r.putLeased(ctx, entries, leases)
	if err != nil {
		return Tally{}, err
	}
	tally := Tally{Stored: len(entries) - len(superseded), Superseded: superseded}
	unleased := entries[:0]
	for i := range entries {
		if leases[i] == "" {
			unleased = append(unleased, entries[i])
		}
	}
	return tally, r.Store.PutAll(ctx, unleased)
}

// Leased entries are written side by side, since in a fleet each is a call to Valkey.
const (
	leaseWriters = 16
	writerCost   = 8 << 10
)

// putLeased stores the entries that have a lease, and returns the keys of those whose lease had ended.
func (r *Runner) putLeased(ctx context.Context, entries []entry.Entry, leases []string) (superseded []string, _ error) {
	writers, ctx := errgroup.WithContext(ctx)
	writers.SetLimit(1)
	if r.Running.TryReserve(leaseWriters * writerCost) {
		defer r.Running.Release(leaseWriters * writerCost)
		writers.SetLimit(leaseWriters)
	}
	ended := make([]bool, len(entries))
	for i, lease := range leases {
		if lease == "" {
			continue
		}
		writers.Go(func() error {
			_, err := r.Store.Put(ctx, &entries[i], entry.Condition{Lease: lease})
			if errors.Is(err, entry.ErrLeaseEnded) {
				ended[i] = true
				return nil
			}
			return err
		})
	}
	err := writers.Wait()
	superseded = []string{}
	for i := range entries {
		if ended[i] {
			superseded = append(superseded, strings.Clone(entries[i].Key))
		}
	}
	return superseded, err
}
