package fleet

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/nexcached/nexcached/internal/cache"
)

// Calls share one connection and pass through the Go heap, so their number and
// size are bounded. A longer value is streamed, on a connection of its own,
// straight from or to the memory that the transit budget has lent.
const (
	maxCalls   = 32
	maxStreams = 4
	maxInline  = 16 << 10
	callBytes  = 32 << 10 // a call or its reply ends with the element that passes this

	callTimeout = 2 * time.Second
	// slowestStream is the rate, in bytes a second, below which a stream is given up.
	slowestStream = 4 << 20
)

var errNoRoom = fmt.Errorf("%w: it is out of memory, and its maxmemory-policy evicts nothing", cache.ErrUnreachable)

// header returns the arguments that every script starts with, and room for more.
func (s *Store) header(p *partition, more int) []string {
	kept := max(changesKept/len(*s.partitions.Load()), changesKept/16)
	return append(make([]string, 0, 3+more), number(p.epoch.Load()), s.signature(), number(kept))
}

func (s *Store) signature() string { return strconv.FormatUint(s.author.Load()|1<<63, 36) }

func number[T ~int | ~int64](n T) string { return strconv.FormatInt(int64(n), 10) }

// call runs a script. The arguments may be borrowed.
func (s *Store) call(p *partition, sc script, args ...string) (reply valkey.ValkeyMessage, err error) {
	err = s.attempt(p, s.calls, callTimeout, func(ctx context.Context) error {
		owned := s.header(p, len(args))
		for _, arg := range args { // the client may still send a call that has been given up
			owned = append(owned, strings.Clone(arg))
		}
		reply, err = sc.Exec(ctx, p.client, p.keys, owned).ToMessage()
		return err
	})
	return reply, err
}

// send runs a script that returns a number, and whose last argument may be a long value.
func (s *Store) send(p *partition, sc script, args ...string) (int64, error) {
	size := len(args[len(args)-1])
	if size <= maxInline {
		reply, err := s.call(p, sc, args...)
		return integer(reply), err
	}
	var reply strings.Builder
	err := s.stream(p, size, &reply, func() valkey.Completed {
		return p.client.B().Arbitrary("EVAL", sc.source, number(len(p.keys))).Keys(p.keys...).Args(s.header(p, 0)...).Args(args...).Blocking()
	})
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(reply.String(), 10, 64)
}

// stream runs a command that moves size bytes, on the caller's goroutine. The
// command must be marked as blocking, or the client would set a timeout of its own.
func (s *Store) stream(p *partition, size int, reply io.Writer, command func() valkey.Completed) error {
	return s.attempt(p, s.streams, callTimeout+time.Duration(size)*time.Second/slowestStream, func(ctx context.Context) (err error) {
		run := func(command valkey.Completed, reply io.Writer) error {
			result := p.client.DoStream(deadlineOnly{ctx}, command)
			if _, err := result.WriteTo(reply); !valkey.IsValkeyNil(err) {
				return err
			}
			return nil
		}
		// Nothing watches an idle connection, and a write can't be sent twice. So
		// a harmless command goes first, and uses up those that the server has closed.
		for range maxStreams + 1 {
			if err = run(p.client.B().Exists().Key(p.keys[0]).Build(), io.Discard); err == nil {
				return run(command(), reply)
			}
			if ctx.Err() != nil {
				break
			}
		}
		return err
	})
}

// deadlineOnly is a context that has a deadline but never ends. The client loses
// a place in its pool for good if a stream's context ends while it connects.
type deadlineOnly struct{ context.Context }

func (deadlineOnly) Done() <-chan struct{} { return nil }
func (deadlineOnly) Err() error            { return nil }

// attempt runs try in one of the places unless there is an outage, and again for
// as long as the partition is in an epoch that the poll has yet to see.
func (s *Store) attempt(p *partition, places chan struct{}, timeout time.Duration, try func(context.Context) error) error {
	reach := p.reach.Load()
	if reach == nil {
		return cache.ErrUnreachable
	}
	ctx, cancel := context.WithTimeout(*reach, timeout)
	defer cancel()
	once := func() error {
		select {
		case places <- struct{}{}:
			defer func() { <-places }()
			return try(ctx)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	err := once()
	for refusedWith(err, "EPOCH") && ctx.Err() == nil {
		time.Sleep(pollInterval / 10)
		err = once()
	}
	if err == nil {
		return nil
	}
	// The script may yet run, after its caller has dropped the near copy and a
	// reader has made a new one. Under a new name, we won't skip that change.
	s.author.Store(rand.Uint64())
	if (*reach).Err() == nil {
		s.failures.Warn().Str("cause", s.redact(err)).Msg("a call to Valkey failed")
	}
	if refusedWith(err, "OOM") {
		return errNoRoom
	}
	return cache.ErrUnreachable
}

func refusedWith(err error, code string) bool {
	refusal, ok := valkey.IsValkeyErr(err)
	return ok && strings.HasPrefix(refusal.Error(), code)
}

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
