package nexcached_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	nexcached "github.com/nexcached/nexcached/client/go"
)

// Callers of two clients read overlapping rows, change them, and give up at random. The leases outlast the test, so a
// circle of waits, or a lease that was left behind, fails it too.
func TestNoCallerGetsARowThatWasPurgedBeforeItCame(t *testing.T) {
	const rows, callers, steps = 8, 12, 150
	var versions, purged [rows]atomic.Int64
	rowOf := func(key string) int { return int(key[len(key)-1] - '0') }
	options := nexcached.Options{Lease: longLease.Lease, Tags: []string{"rows"}}
	query := func(ctx context.Context, keys []string) (map[string]int64, error) {
		values := map[string]int64{}
		for _, key := range keys {
			values[key] = versions[rowOf(key)].Load()
		}
		time.Sleep(time.Millisecond)
		return values, ctx.Err()
	}

	read := func(ctx context.Context, client *nexcached.Client, keys []string) (map[string]int64, error) {
		if len(keys) > 1 {
			return nexcached.GetOrLoadMany(ctx, client, keys, options, query)
		}
		value, err := nexcached.GetOrLoad(ctx, client, keys[0], options, func(ctx context.Context) (int64, error) {
			values, err := query(ctx, keys)
			return values[keys[0]], err
		})
		return map[string]int64{keys[0]: value}, err
	}

	step := func(ctx context.Context, client *nexcached.Client, random *rand.Rand) error {
		if row := random.IntN(4 * rows); row < rows {
			version := versions[row].Add(1)
			_, err := client.PurgeTag(ctx, "rows")
			purged[row].Store(version)
			return err
		}
		var keys []string
		least := map[string]int64{}
		for _, row := range random.Perm(rows)[:1+random.IntN(4)] {
			key := "rows/" + strconv.Itoa(row)
			keys, least[key] = append(keys, key), purged[row].Load()
		}
		impatient := random.IntN(4) == 0
		if impatient {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, time.Duration(random.IntN(2000))*time.Microsecond)
			defer cancel()
		}
		values, err := read(ctx, client, keys)
		if impatient && errors.Is(err, context.DeadlineExceeded) {
			return nil
		}
		for key, version := range least {
			if got, found := values[key]; err == nil && (!found || got < version) {
				t.Errorf("%s: got %v, want version %d or later", key, values, version)
			}
		}
		return err
	}

	ctx, first := connect(t, serverURL(t), patience)
	_, second := connect(t, serverURL(t), patience)
	var running sync.WaitGroup
	errs := make([]error, callers)
	for i := range errs {
		running.Add(1)
		go func() {
			defer running.Done()
			client, random := []*nexcached.Client{first, second}[i%2], rand.New(rand.NewPCG(1, uint64(i)))
			for n := 0; n < steps && errs[i] == nil; n++ {
				errs[i] = step(ctx, client, random)
			}
		}()
	}
	running.Wait()
	check(t, errors.Join(errs...))
}
