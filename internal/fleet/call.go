package fleet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/memory"
)

// Calls are pipelined on a node's connection and pass through the Go heap, so the
// bytes under way are bounded. A value over maxPipelined is streamed on a connection of
// its own, straight from or to a memory.Buffer. At that size, the bound allows about as
// many calls as there are streams, so throughput has no step there.
const (
	callOverhead = 4 << 10 // what any call takes, beside its arguments and its reply
	maxPipelined = 128 << 10
	maxStreams   = 16

	callTimeout = 2 * time.Second
	// slowestStream is the rate, in bytes a second, below which a stream is given up.
	slowestStream = 4 << 20
)

var errNoRoom = fmt.Errorf("%w: it is out of memory, and its maxmemory-policy evicts nothing", entry.ErrUnreachable)

// arguments returns what header.lua reads, followed by a copy of args. They may be
// borrowed, and the client may still be writing a call out when it reports its failure.
func (s *Store) arguments(p *partition, args ...string) []string {
	at, kept := p.applied.Load(), max(changesKept/len(*s.partitions.Load()), changesKept/16)
	all := append(make([]string, 0, 5+len(args)), number(at.epoch), number(at.changes), s.writerSignature(), number(kept))
	var copied strings.Builder
	copied.Grow(length(args))
	for _, arg := range args {
		copied.WriteString(arg)
		all = append(all, copied.String()[copied.Len()-len(arg):])
	}
	return all
}

func length(args []string) (bytes int) {
	for _, arg := range args {
		bytes += len(arg)
	}
	return bytes
}

// call runs a script whose reply has up to about replyBytes. Once sent, it needs no
// timeout: if it hangs so does the poll behind it, which then closes the connection.
func (s *Store) call(ctx context.Context, p *partition, sc script, replyBytes int, args ...string) (valkey.ValkeyMessage, error) {
	if err := s.clearBacklog(p); err != nil {
		return valkey.ValkeyMessage{}, err
	}
	return s.callAhead(ctx, p, sc, replyBytes, args...)
}

// callAhead is call for a removal, which need not come after the backlog.
func (s *Store) callAhead(ctx context.Context, p *partition, sc script, replyBytes int, args ...string) (reply valkey.ValkeyMessage, err error) {
	cost := min(callOverhead+2*length(args)+replyBytes, s.opts.Calls.Size()/3)
	if p.node.Load() == nil {
		return reply, entry.ErrUnreachable
	}
	if err := s.opts.Calls.Reserve(ctx, cost); err != nil {
		return reply, err
	}
	defer s.opts.Calls.Release(cost)
	declareWait(ctx)
	err = s.attempt(ctx, p, func(client valkey.Client) error {
		reply, err = sc.Exec(context.Background(), client, p.keys, s.arguments(p, args...)).ToMessage()
		return err
	})
	return reply, err
}

// declareWait lets the server run other requests while this one waits for Valkey. It
// takes a request to be waiting once that has asked for its context's Done channel.
func declareWait(ctx context.Context) { ctx.Done() }

// send runs a script that returns text, and whose last argument may be a long value.
func (s *Store) send(ctx context.Context, p *partition, sc script, args ...string) (string, error) {
	rest, value := args[:len(args)-1], args[len(args)-1]
	if len(value) <= maxPipelined {
		reply, err := s.call(ctx, p, sc, 0, args...)
		return text(reply), err
	}
	var reply strings.Builder
	err := s.stream(ctx, p, len(value), &reply, func(b valkey.Builder) valkey.Completed {
		return b.Arbitrary("EVAL", sc.source, number(len(p.keys))).Keys(p.keys...).Args(s.arguments(p, rest...)...).Args(value).Blocking()
	})
	return reply.String(), err
}

// stream runs a command that moves size bytes, on the caller's goroutine. The command
// must be marked as blocking, or the client would set a timeout of its own.
//
// No poll has vouched for a stream's connection, so it may lead to a restarted server.
// A write there is lost with the next epoch, and a value from there fails its ETag.
func (s *Store) stream(ctx context.Context, p *partition, size int, reply io.Writer, command func(valkey.Builder) valkey.Completed) error {
	if p.node.Load() == nil {
		return entry.ErrUnreachable
	}
	if err := s.clearBacklog(p); err != nil {
		return err
	}
	select {
	case s.streams <- struct{}{}:
		defer func() { <-s.streams }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return s.attempt(ctx, p, func(client valkey.Client) error {
		deadline := time.Now().Add(callTimeout + time.Duration(size)*time.Second/slowestStream)
		result := client.DoStream(streamContext{context.Background(), deadline}, command(client.B()))
		_, err := result.WriteTo(reply)
		return err
	})
}

// A streamContext has a deadline but never ends. The client loses a place in its
// pool for good if a stream's context ends while it connects.
type streamContext struct {
	context.Context
	deadline time.Time
}

func (c streamContext) Deadline() (time.Time, bool) { return c.deadline, true }

// attempt runs try unless there is an outage. If the partition has moved or begun a
// new epoch, it waits for the poll to find that out, and tries again.
func (s *Store) attempt(ctx context.Context, p *partition, try func(valkey.Client) error) error {
	const mostTries = 4
	for tries := 1; ; tries++ {
		n := p.node.Load()
		if n == nil {
			return entry.ErrUnreachable
		}
		err := try(n.client)
		if err == nil || valkey.IsValkeyNil(err) {
			return nil
		}
		if tries == mostTries || !refusedWith(err, "EPOCH") && !refusedWith(err, "MOVED") {
			return s.failed(n, err)
		}
		if err := p.awaitPoll(ctx); err != nil {
			return err
		}
	}
}

// failed returns what to tell the caller of a call that failed.
func (s *Store) failed(n *node, cause error) error {
	if errors.Is(cause, memory.ErrBusy) {
		return memory.ErrBusy
	}
	// Valkey may yet run the script, after its caller has dropped the near copy and a
	// reader has made a new one. Under a new name, the poll won't skip that change.
	s.author.Store(rand.Uint64())
	if n.life.Err() == nil { // else the follower reports an outage
		s.sampledLog.Warn().Str("cause", s.redact(cause)).Msg("a call to Valkey failed")
	}
	if refusedWith(cause, "OOM") {
		return errNoRoom
	}
	return entry.ErrUnreachable
}

func refusedWith(err error, code string) bool {
	refusal, ok := valkey.IsValkeyErr(err)
	return ok && strings.HasPrefix(refusal.Error(), code)
}

// forbidden reports whether the server has refused a command as such, and not for the state that it is in.
func forbidden(err error) bool {
	return refusedWith(err, "NOPERM") || refusedWith(err, "unknown command")
}

func number[T ~int | ~int64](n T) string { return strconv.FormatInt(int64(n), 10) }

// The scripts fix the types in their replies, so these conversions can't fail.

func integer(m valkey.ValkeyMessage) int64 {
	n, _ := m.ToInt64()
	return n
}

func text(m valkey.ValkeyMessage) string {
	s, _ := m.ToString()
	return s
}

func array(m valkey.ValkeyMessage) []valkey.ValkeyMessage {
	elements, _ := m.ToArray()
	return elements
}
