package fleet

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/nexcached/nexcached/internal/cache"
)

const (
	pollInterval = lease / 4
	pollTimeout  = time.Second // with pollInterval, the time that it takes to notice an outage
	pollBytes    = 128 << 10   // of changes, in one poll of every partition
	// changesKept is the length of a single primary's log. An instance that falls
	// further behind drops its near copy.
	changesKept = 1 << 15
)

// A change in the log is its author's signature, one of these, and a text.
const (
	keyChange    = "k"
	prefixChange = "p"
	tagsChange   = "t"
)

// run connects, as often as it takes, until ctx ends.
func (s *Store) run(ctx context.Context) {
	go s.sweep(ctx)
	for tick := time.Tick(pollInterval); ctx.Err() == nil; <-tick {
		client, err := valkey.NewClient(s.server)
		if err != nil {
			s.report(err)
			continue
		}
		partitions := divide(client, s.prefix)
		s.partitions.Store(&partitions)
		var followers sync.WaitGroup
		for _, p := range partitions {
			followers.Go(func() { (&follower{Store: s, p: p}).follow(ctx) })
		}
		followers.Wait()
		client.Close()
	}
}

// A follower keeps the near copy of one partition true.
type follower struct {
	*Store
	p    *partition
	seen int64              // the position in the log
	cut  context.CancelFunc // ends the calls under way; nil in an outage
}

// follow polls until ctx ends, or the client is of no more use.
func (f *follower) follow(ctx context.Context) {
	for tick := time.Tick(pollInterval); ; {
		done, err := f.poll(ctx)
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			f.lose(ctx, err)
		}
		// A primary that has become a replica keeps its connections, and only new
		// ones can follow its name to the next primary. A Cluster redirects instead.
		if refusedWith(err, "READONLY") && f.p.client.Mode() != valkey.ClientModeCluster {
			return
		}
		if done || err != nil {
			<-tick
		}
	}
}

// poll applies the next changes, and reports whether they were the last.
func (f *follower) poll(ctx context.Context) (done bool, err error) {
	p, sent := f.p, cache.Now()
	limited, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	args := append(f.header(p, 2), number(f.seen), number(pollBytes/len(*f.partitions.Load())))
	reply, err := f.scripts.poll.Exec(limited, p.client, p.keys, args).ToArray()
	if err != nil {
		return false, err
	}
	p.epoch.Store(integer(reply[0]))
	p.setClock(integer(reply[1]), sent, cache.Now())
	f.seen, done = integer(reply[2]), integer(reply[3]) == 1
	if changes := reply[4]; changes.IsNil() {
		f.discard(ctx, "")
	} else {
		f.apply(ctx, text(changes))
	}
	if !done {
		return false, nil
	}
	p.trusted.Store(int64(sent.Add(lease)))
	if f.cut == nil { // only now, or a copy would be trusted without end
		reach, cut := context.WithCancel(ctx)
		f.cut = cut
		p.reach.Store(&reach)
		f.report(nil)
	}
	return true, nil
}

func (f *follower) apply(ctx context.Context, changes string) {
	var prefixes []string
	own := f.signature()
	for line := range strings.SplitSeq(changes, "\n") {
		if line == "" || strings.HasPrefix(line, own) {
			continue
		}
		switch kind, text := line[len(own):len(own)+1], line[len(own)+1:]; kind {
		case keyChange:
			f.near.written(text)
		case tagsChange:
			f.near.purged(cache.Selector{Tags: cache.Tags(text)})
		case prefixChange:
			prefixes = append(prefixes, text)
		}
	}
	if len(prefixes) > 0 {
		f.discard(ctx, prefixes...)
	}
}

// lose begins an outage. The order matters: first no new copy can be made, then
// the old ones go, and only then is the near copy open to loads of a second's life.
func (f *follower) lose(ctx context.Context, cause error) {
	f.p.reach.Store(nil)
	f.report(cause)
	if f.cut == nil {
		return
	}
	f.cut()
	f.cut = nil
	f.p.epoch.Store(0)
	f.discard(ctx, "")
	f.p.trusted.Store(int64(cache.Never))
}

// A sweep asks that a partition's near copies and loads with any of the prefixes go.
type sweep struct {
	p        *partition
	prefixes []string
	done     chan struct{}
}

func (f *follower) discard(ctx context.Context, prefixes ...string) {
	done := make(chan struct{})
	f.sweeps <- sweep{f.p, prefixes, done} // there is room for one from each follower
	select {
	case <-done:
	case <-ctx.Done():
	}
}

// sweep serves all waiting sweeps with one pass over the near copy, since a purge
// or a failover on a Cluster brings one from each of many partitions.
func (s *Store) sweep(ctx context.Context) {
	for {
		asked := map[*partition]sweep{}
		for len(asked) == 0 || len(s.sweeps) > 0 {
			select {
			case next := <-s.sweeps:
				asked[next.p] = next
			case <-ctx.Done():
				return
			}
		}
		s.near.purges.Add(1)
		s.near.Discard(func(key string) bool {
			for _, prefix := range asked[s.partitionOf(key)].prefixes {
				if strings.HasPrefix(key, prefix) {
					return true
				}
			}
			return false
		})
		for _, served := range asked {
			close(served.done)
		}
	}
}
