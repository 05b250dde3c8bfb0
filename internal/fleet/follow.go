package fleet

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/nexcached/nexcached/internal/clock"
)

const (
	pollTimeout = time.Second // with the poll interval, the time that it takes to notice an outage
	pollBytes   = 128 << 10   // of changes, in one poll of every partition
	// changesKept is the length of a single primary's log. An instance that falls
	// further behind drops its near copy.
	changesKept = 1 << 15
	// reclaimPause lies between two steps of reclaim.lua, which take a millisecond or two.
	reclaimPause = 10 * time.Millisecond
)

// A follower polls one partition. It keeps the near copy up to date, and says where calls may go.
type follower struct {
	*Store
	topology *topology
	p        *partition

	addr       string // where to poll; empty if any server will have to say
	checked    *node  // the one that has passed the check
	mayScan    bool
	indexLost  int64 // when that last happened, as of the last poll
	reclaiming atomic.Bool
}

// follow polls until ctx ends, or the topology turns out to be wrong.
func (f *follower) follow(ctx context.Context) error {
	defer f.suspend()
	for tick := time.Tick(f.pollInterval); ; {
		wasInReach := f.p.node.Load() != nil
		polled := f.p.nextPoll.Swap(new(make(chan struct{})))
		err := f.catchUp(ctx)
		if err != nil && ctx.Err() == nil {
			f.suspend()
			f.reportOutage(err)
		}
		close(*polled)
		if errors.Is(err, errTopology) {
			return err
		}
		if err != nil && wasInReach {
			continue // it may only have been the connection
		}
		var disconnected <-chan struct{}
		if n := f.p.node.Load(); n != nil {
			disconnected = n.life.Done()
		}
		select {
		case <-tick:
		case <-f.p.pollNow:
		case <-disconnected:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// suspend begins an outage. The near copy stays, unused: the log will say what has changed.
func (f *follower) suspend() {
	f.p.trustedUntil.Store(0)
	f.p.node.Store(nil)
}

// catchUp polls the partition's server until the end of its log.
func (f *follower) catchUp(ctx context.Context) error {
	for redirected := false; ; {
		n, err := f.locate(ctx)
		if err != nil {
			f.addr = ""
			return err
		}
		done, err := f.poll(ctx, n)
		switch addr, moved := movedTo(err, n.addr); {
		case moved && f.topology.cluster && !redirected:
			f.addr, redirected = addr, true
		case err != nil:
			f.leave(n, err)
			return err
		case done:
			return nil
		}
	}
}

// locate returns the node to poll.
func (f *follower) locate(ctx context.Context) (*node, error) {
	if f.addr == "" || !f.topology.cluster {
		f.addr = f.topology.anyAddress()
	}
	if old := f.p.node.Load(); old != nil && old.addr != f.addr && !f.topology.cluster {
		old.close() // the Sentinels have named another primary
	}
	return f.topology.node(ctx, f.addr)
}

// leave makes the next poll look for the server anew.
func (f *follower) leave(n *node, cause error) {
	f.addr, f.checked = "", nil
	// A Cluster's node that refuses this partition may still serve others. Elsewhere only
	// a new connection can follow a name from a demoted primary to the next one.
	if _, refused := valkey.IsValkeyErr(cause); !refused || !f.topology.cluster {
		n.close()
	}
}

// movedTo returns the address in a Cluster's redirect from a node.
func movedTo(err error, from string) (addr string, moved bool) {
	if refusal, ok := valkey.IsValkeyErr(err); ok {
		addr, moved = refusal.IsMoved()
	}
	if port, sameHost := strings.CutPrefix(addr, ":"); sameHost {
		host, _, _ := net.SplitHostPort(from) // it has been dialled
		addr = net.JoinHostPort(host, port)
	}
	return addr, moved
}

// A pollReply is what poll.lua returns.
type pollReply struct {
	reached    position
	serverTime int64
	lastChange int64
	changes    valkey.ValkeyMessage // nil if some are lost
	beganEpoch bool
	cause      string // of the epoch
	indexLost  int64
	reclaimAt  int64
}

// poll applies the next changes, and reports whether they were the last.
func (f *follower) poll(ctx context.Context, n *node) (done bool, err error) {
	p, sent := f.p, f.now()
	reply, err := f.ask(ctx, n)
	if err != nil {
		return false, err
	}
	switch known := p.applied.Load().epoch; {
	case reply.reached.epoch == known && reply.indexLost != f.indexLost:
		f.reportReset(p, "index")
	case reply.reached.epoch != known && (known != 0 || reply.beganEpoch && reply.cause != "empty"):
		f.reportReset(p, reply.cause)
	}
	f.indexLost = reply.indexLost
	if reply.changes.IsNil() {
		f.dropPrefixes(ctx, p, "")
	} else {
		f.apply(ctx, p, text(reply.changes))
	}
	p.applied.Store(&reply.reached)
	if reply.reached.changes < reply.lastChange || ctx.Err() != nil {
		return false, ctx.Err()
	}

	p.trustedUntil.Store(int64(sent.Add(trustPeriod)))
	if p.node.Load() == nil {
		defer f.reportRecovery()
	}
	p.node.Store(n)
	if f.hasBacklog(p) {
		go func() { _ = f.clearBacklog(p) }() // else the next poll tries again
	}
	if reply.serverTime >= reply.reclaimAt && !f.reclaiming.Load() {
		f.reclaiming.Store(true)
		go f.reclaim(ctx, f.mayScan)
	}
	return true, nil
}

// ask learns who the server is, checks it if it is new, and runs poll.lua.
func (f *follower) ask(ctx context.Context, n *node) (*pollReply, error) {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	id, err := n.identify(ctx)
	if err != nil {
		return nil, err
	}
	if f.checked != n {
		if err := f.topology.admit(id); err != nil {
			return nil, err
		}
		if f.mayScan, err = f.check(ctx, n, id, f.p); err != nil {
			return nil, err
		}
		f.checked = n
	}
	sent := clock.Now()
	args := f.arguments(f.p, id.replication, id.lineage, flag(id.promoted), number(pollBytes/len(*f.partitions.Load())))
	fields, err := pollScript.Exec(ctx, n.client, f.p.keys, args).ToArray()
	if err != nil {
		return nil, err
	}
	reply := &pollReply{
		reached: position{integer(fields[0]), integer(fields[2])}, serverTime: integer(fields[1]), lastChange: integer(fields[3]), changes: fields[4],
		beganEpoch: integer(fields[5]) == 1, cause: text(fields[6]), indexLost: integer(fields[7]), reclaimAt: integer(fields[8]),
	}
	f.p.setClock(reply.serverTime, sent, clock.Now())
	return reply, nil
}

// reclaim frees memory in Valkey, for as long as there is some to free and no other instance takes over.
func (f *follower) reclaim(ctx context.Context, mayScan bool) {
	defer f.reclaiming.Store(false)
	pause := reclaimPause * time.Duration(min(len(*f.partitions.Load()), 16)) // partitions share a server
	for {
		more, err := f.call(ctx, f.p, reclaimScript, 0, number(pause.Milliseconds()), flag(mayScan))
		if err != nil || integer(more) == 0 {
			return
		}
		time.Sleep(pause + time.Millisecond)
	}
}
