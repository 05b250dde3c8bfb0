package readthrough

import (
	"context"
	"fmt"
	"io"
	"iter"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/memory"
	"github.com/nexcached/nexcached/internal/origin"
)

const (
	timeout     = 10 * time.Second
	concurrency = 4
	maxValue    = 100_000
)

// A rig is a Reader of a real cache, with fake origins for the keys a/ and b/. A call
// to one takes latency, and then its reply is whatever answer makes of the usual one:
// the key and the call's number, for a minute.
type rig struct {
	*Reader
	t      *testing.T
	cache  *cache.Cache
	bodies *memory.Class

	open    atomic.Int32 // bodies
	crowded atomic.Bool

	mu       sync.Mutex
	latency  map[byte]time.Duration // by the key's first byte
	answer   func(origin.Request, *origin.Reply) error
	size     int // of a value, if it is to be padded
	calls    []origin.Request
	outcomes []string
}

func withRig(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		c, err := cache.New(cache.Options{Memory: 8 << 20})
		if err != nil {
			t.Fatal(err)
		}
		defer c.Close()
		r := &rig{t: t, cache: c, latency: map[byte]time.Duration{'a': time.Second, 'b': time.Second}}
		r.bodies = memory.NewClass(2*maxValue + 4*concurrency*(loadCost+aheadCost))
		opts := Options{MaxValue: maxValue, Log: zerolog.Nop(), Meter: r, Crowded: r.crowded.Load}
		for _, prefix := range []string{"a/", "b/"} {
			settings := &origin.Loader{Prefix: prefix, Timeout: timeout, Concurrency: concurrency}
			if err := settings.URL.Decode("http://127.0.0.1/{key}"); err != nil {
				t.Fatal(err)
			}
			opts.Loaders = append(opts.Loaders, Loader{Settings: settings, Origin: r, Memory: r.bodies})
		}
		r.Reader = New(c, opts)
		test(r)

		time.Sleep(2 * timeout)
		synctest.Wait()
		if len(r.loads) > 0 || r.bodies.Held() > 0 || c.Stats().PinnedBytes > 0 {
			t.Errorf("%d loads, %d bytes of replies and %d pinned bytes are left", len(r.loads), r.bodies.Held(), c.Stats().PinnedBytes)
		}
		if r.open.Load() != 0 {
			t.Errorf("%d bodies are left open", r.open.Load())
		}
		for _, l := range r.loaders {
			if held := len(l.own) + len(l.shared) + len(l.ahead); held > 0 {
				t.Errorf("%d tokens of %s are left", held, l.Settings.Prefix)
			}
		}
	})
}

func (r *rig) set(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

func (r *rig) Load(_ int, outcome string, _ time.Duration, _ error) {
	r.set(func() { r.outcomes = append(r.outcomes, outcome) })
}

func (*rig) Variant(int, string, iter.Seq2[string, string]) {}

func (*rig) Cost(*origin.Request) int { return 100 }

func (r *rig) Send(ctx context.Context, req origin.Request) (*origin.Reply, error) {
	defer r.bodies.Release(r.Cost(&req))
	r.mu.Lock()
	r.calls = append(r.calls, req)
	value, latency, answer := fmt.Sprintf("%-*s", r.size, fmt.Sprint(req.Key, "#", len(r.calls))), r.latency[req.Key[0]], r.answer
	r.mu.Unlock()
	select {
	case <-time.After(latency):
	case <-ctx.Done():
		return nil, &origin.Error{Reason: "timeout", Timeout: true, Transient: true}
	}
	reply := &origin.Reply{Status: 200, Length: int64(len(value))}
	reply.Expires, reply.Tags = clock.Now().Add(time.Minute), "t"
	if answer != nil {
		if err := answer(req, reply); err != nil {
			return nil, err
		}
	}
	if reply.Status != 304 {
		r.open.Add(1)
		reply.Body = &fakeBody{Reader: strings.NewReader(value), open: &r.open}
	}
	return reply, nil
}

type fakeBody struct {
	io.Reader
	open *atomic.Int32
}

func (b *fakeBody) Close() error { b.open.Add(-1); return nil }

func (b *fakeBody) Stream(_ context.Context, to io.Writer, _ func()) error {
	_, err := io.Copy(to, b.Reader)
	return err
}

type text struct{ strings.Builder }

func (*text) Flush() {}

func describe(res *Result, err error) string {
	var text text
	if err != nil {
		text.WriteString("error")
	} else {
		_ = res.WriteBody(context.Background(), &text, &text)
	}
	words := []string{strings.TrimSpace(text.String()), res.Forward}
	for word, applies := range map[string]bool{"hit": res.Cached && !res.Stale, "old": res.Cached && res.Stale, "stored": res.Stored} {
		if applies {
			words = append(words, word)
		}
	}
	if res.Collapsed {
		words = append(words, "collapsed")
	}
	return strings.Join(strings.Fields(strings.Join(append(words, res.Detail), " ")), " ")
}

// start begins a read, and returns once it has its answer or waits.
func (r *rig) start(ctx context.Context, req Request) <-chan string {
	answer, began := make(chan string, 1), time.Now()
	go func() {
		res, err := r.Get(ctx, req)
		text := fmt.Sprint(describe(&res, err), " in ", time.Since(began))
		res.Release()
		answer <- text
	}()
	synctest.Wait()
	return answer
}

func (r *rig) read(key string) <-chan string { return r.start(r.t.Context(), Request{Name: key}) }

func (r *rig) want(answer <-chan string, want string) {
	r.t.Helper()
	if got := <-answer; got != want {
		r.t.Errorf("got %q, want %q", got, want)
	}
}

func (r *rig) wantCalls(n int) {
	r.t.Helper()
	synctest.Wait()
	r.set(func() {
		if len(r.calls) != n {
			r.t.Errorf("%d calls were made, want %d", len(r.calls), n)
		}
	})
}

func (r *rig) answerWith(answer func(origin.Request, *origin.Reply) error) {
	r.set(func() { r.answer = answer })
}

func (r *rig) purge(sel entry.Selector) { _, _ = r.cache.Purge(r.t.Context(), sel) }

func failing(origin.Request, *origin.Reply) error {
	return &origin.Error{Reason: "500", Transient: true}
}
