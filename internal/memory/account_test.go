package memory

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

// A lender has free bytes, and evicts for the rest.
type lender struct {
	free       int
	lent, most atomic.Int64
}

func (l *lender) Lend(n int, evict bool) bool {
	if !evict && int(l.lent.Load())+n > l.free {
		return false
	}
	l.most.Store(max(l.most.Load(), l.lent.Add(int64(n))))
	return true
}

func (l *lender) Reclaim(n int) { l.lent.Add(-int64(n)) }

// newAccount returns an account with a total of 1 MiB of its own and maxLoan, all of which must come back.
func newAccount(t *testing.T, maxLoan, bodyRoom int) (*Account, *lender) {
	l := new(lender)
	a := NewAccount(Options{Own: mib + heapStep, MaxLoan: maxLoan, BodyRoom: bodyRoom, Lender: l})
	t.Cleanup(func() {
		a.Trim()
		if l.lent.Load() != 0 || a.heap+a.buffered+a.pinned+a.touched != 0 || len(a.queue) > 0 {
			t.Errorf("%d bytes are still lent, %d reserved, %d buffered and %d touched", l.lent.Load(), a.heap, a.buffered, a.touched)
		}
	})
	return a, l
}

func TestAClassTakesAllButOtherFloorsAndTheRoomForBodies(t *testing.T) {
	a, _ := newAccount(t, 3*mib, mib)
	greedy, modest := a.Class(Limits{Max: 8 * mib}), a.Class(Limits{Floor: mib, Max: 8 * mib})
	if !greedy.TryReserve(2*mib) || greedy.TryReserve(1) {
		t.Fatal("a class could not reserve exactly what the others leave")
	}
	defer greedy.Release(2 * mib)
	body := greedy.Buffer(mib)
	defer body.Release()
	if err := body.Grow(t.Context(), mib); err != nil {
		t.Error(err)
	}
	if !modest.TryReserve(mib) || modest.TryReserve(1) {
		t.Fatal("a class could not reserve exactly its floor")
	}
	modest.Release(mib)
}

func TestHowLongAWaitLasts(t *testing.T) {
	for name, c := range map[string]struct {
		deadline, othersServedFor, want time.Duration
	}{
		"when nothing moves":       {want: patience},
		"while the queue moves":    {othersServedFor: 7 * time.Second, want: 7*time.Second + patience},
		"when it moves for ever":   {othersServedFor: time.Minute, want: longestWait},
		"with a deadline":          {deadline: time.Minute, want: time.Minute},
		"with a deadline up close": {deadline: time.Second, want: time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				class, ctx, began := NewClass(10), t.Context(), time.Now()
				if c.deadline > 0 {
					var cancel func()
					ctx, cancel = context.WithTimeout(ctx, c.deadline)
					defer cancel()
				}
				class.TryReserve(10)
				var others sync.WaitGroup
				defer others.Wait()
				others.Go(func() {
					for time.Since(began) < c.othersServedFor {
						time.AfterFunc(time.Second, func() { class.Release(1) })
						_ = class.Reserve(context.Background(), 1)
					}
				})
				err := class.Reserve(ctx, 5)
				if waited := time.Since(began); !errors.Is(err, ErrBusy) || (waited-c.want).Abs() > 2*stallTime {
					t.Errorf("got %v after %v", err, waited)
				}
			})
		})
	}
}

func TestABodyWaitsForItsDeadlineOnlyBehindOneThatGoesOn(t *testing.T) {
	for behindABody, want := range map[bool]time.Duration{true: time.Minute, false: patience} {
		synctest.Test(t, func(t *testing.T) {
			a, _ := newAccount(t, 0, 0)
			c := a.Class(Limits{Max: mib})
			other := a.Class(Limits{Max: mib})
			if behindABody {
				other = c
			}
			first, second := other.Buffer(mib), c.Buffer(mib)
			defer first.Release()
			defer second.Release()
			if err := first.Grow(t.Context(), mib); err != nil {
				t.Fatal(err)
			}
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			began := time.Now()
			err := second.Grow(ctx, mib)
			if took := time.Since(began); !errors.Is(err, ErrBusy) || took < want || took > want+3*stallTime {
				t.Errorf("behind a body of its class (%t): %v after %s, want %s", behindABody, err, took, want)
			}
		})
	}
}

func TestAWaitEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(io.ErrClosedPipe)
	class := NewClass(10)
	if first, second := class.Reserve(ctx, 10), class.Reserve(ctx, 1); first != nil || !errors.Is(second, io.ErrClosedPipe) {
		t.Errorf("got %v and %v", first, second)
	}
}

func TestReadAll(t *testing.T) {
	const limit = 300 * kib
	for _, class := range []*Class{nil, NewClass(mib)} {
		for _, c := range []struct {
			sent, declared int
			want           error
		}{
			{0, 0, nil}, {0, -1, nil}, {Small, Small, nil}, {Small, -1, nil}, {Small + 1, Small + 1, nil}, {limit, limit, nil}, {limit, -1, nil},
			{limit + 1, -1, ErrTooLarge}, {0, limit + 1, ErrTooLarge}, {0, 1, io.ErrUnexpectedEOF}, {limit - 1, limit, io.ErrUnexpectedEOF},
		} {
			sent := make([]byte, c.sent)
			_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
			buf, err := class.ReadAll(t.Context(), iotest.DataErrReader(bytes.NewReader(sent)), int64(c.declared), limit)
			if !errors.Is(err, c.want) || err == nil && !bytes.Equal(buf.B, sent) {
				t.Errorf("%+v: got %v, or other bytes", c, err)
			}
			if err == nil {
				buf.Release()
			}
			if class.Held() != 0 {
				t.Errorf("%+v: %d bytes are still held", c, class.Held())
			}
		}
	}
}

func TestStalledBodiesHoldOnlyWhatHasArrived(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit = 4 * mib
		class := NewClass(limit + Headroom)
		for _, arrived := range []int{0, 0, 1, 100 * kib, limit - 500*kib} {
			r, w := io.Pipe()
			defer w.Close()
			go func() { _, _ = class.ReadAll(t.Context(), r, int64(max(arrived+1, limit-400*kib)), limit) }()
			before := class.Held()
			_, _ = w.Write(make([]byte, arrived))
			synctest.Wait()
			if held := class.Held() - before; held > arrived+min(arrived*16*kib, longestStep) {
				t.Errorf("a body holds %d bytes for %d that have arrived", held, arrived)
			}
		}
		buf, err := class.ReadAll(t.Context(), strings.NewReader(strings.Repeat("v", 100_000)), 100_000, limit)
		if err != nil {
			t.Fatal(err)
		}
		buf.Release()
	})
}

// yielding lets other bodies arrive between its reads.
type yielding struct{ io.Reader }

func (y yielding) Read(p []byte) (int, error) {
	time.Sleep(time.Millisecond)
	return y.Reader.Read(p)
}

func TestCrowdsAllFinishWithinTheLoan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const maxLoan, limit = 3 * mib, mib
		a, l := newAccount(t, maxLoan, 2*limit)
		bodies := []*Class{a.Class(Limits{Max: 3 * mib}), a.Class(Limits{Floor: 64 * kib, Max: limit + Headroom})}
		requests, pins := a.Class(Limits{Max: 8 * mib}), a.Class(Limits{Max: mib, Source: Pinned})
		random := rand.New(rand.NewPCG(1, 2))
		var all sync.WaitGroup
		for i := range 120 {
			sent := bytes.Repeat([]byte{byte(i)}, limit>>random.IntN(6))
			declared, class := []int64{-1, int64(len(sent))}[random.IntN(2)], bodies[random.IntN(2)]
			all.Go(func() {
				err := requests.Reserve(t.Context(), 40*kib)
				defer requests.Release(40 * kib)
				buf, readErr := class.ReadAll(t.Context(), yielding{bytes.NewReader(sent)}, declared, limit)
				if err != nil || readErr != nil || !bytes.Equal(buf.B, sent) {
					t.Errorf("got %v and %v, or other bytes", err, readErr)
					return
				}
				buf.Release()
				if pins.Reserve(t.Context(), 100*kib) == nil {
					pins.Release(100 * kib)
				}
			})
		}
		all.Wait()
		if most := l.most.Load(); most == 0 || most > maxLoan {
			t.Errorf("%d bytes were lent", most)
		}
	})
}

func TestPinsTakeThePlaceOfALoan(t *testing.T) {
	a, l := newAccount(t, 2*mib, 0)
	requests, pins := a.Class(Limits{Max: 8 * mib}), a.Class(Limits{Max: 2 * mib, Source: Pinned})
	requests.TryReserve(3 * mib)
	requests.Release(3 * mib)
	if err := pins.Reserve(t.Context(), 2*mib); err != nil || l.lent.Load() != 0 {
		t.Fatalf("got %v, with %d bytes lent", err, l.lent.Load())
	}
	pins.Release(2 * mib)
}

func TestSpareMemoryEvictsNothingAndGoesBackAtOnce(t *testing.T) {
	a, l := newAccount(t, mib, 0)
	l.free = 2 * mib
	buf := a.Class(Limits{Max: 8 * mib, Source: Spare}).Buffer(8 * mib)
	if first, second := buf.Grow(t.Context(), 3*mib), buf.Grow(t.Context(), 4*mib); first != nil || !errors.Is(second, ErrBusy) {
		t.Errorf("got %v and %v", first, second)
	}
	buf.Release()
	if lent := l.lent.Load(); lent != 0 {
		t.Errorf("%d bytes are still lent", lent)
	}
}

// newRuntimeAccount returns an account that keeps the limit of this process's runtime.
func newRuntimeAccount(t *testing.T) (*Account, *lender) {
	before := debug.SetMemoryLimit(-1)
	t.Cleanup(func() { debug.SetMemoryLimit(before) })
	runtime.GC()
	l := new(lender)
	return NewAccount(Options{Own: 4 * mib, MaxLoan: 32 * mib, Runtime: runtimeKeeps(), Lender: l}), l
}

func TestHeapThatNobodyReservedIsBorrowedToo(t *testing.T) {
	a, l := newRuntimeAccount(t)
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	var running sync.WaitGroup
	running.Go(func() { a.Run(ctx) })
	unreserved := make([]byte, 16*mib)
	for l.lent.Load() < 11*mib && ctx.Err() == nil {
		runtime.GC()
	}
	if ctx.Err() != nil {
		t.Errorf("%d bytes are lent, while the runtime holds 12 MiB more than the account's own", l.lent.Load())
	}
	stop()
	running.Wait()
	runtime.KeepAlive(unreserved)
}

func TestWhatTheRuntimeKeepsStaysLent(t *testing.T) {
	a, l := newRuntimeAccount(t)
	c := a.Class(Limits{Max: 32 * mib})
	if !c.TryReserve(24 * mib) {
		t.Fatal("the reservation was refused")
	}
	objects := make([]*[kib]byte, 16*kib)
	for i := range objects {
		objects[i] = new([kib]byte)
	}
	for i := range objects { // a quarter of them stay, on every page
		objects[i] = objects[i&^3]
	}
	c.Release(20 * mib)
	a.Trim()
	if lent := l.lent.Load(); lent < 11*mib {
		t.Errorf("%d bytes are lent, while the runtime keeps 12 MiB more than the account's own", lent)
	}
	body := c.Buffer(24 * mib)
	if err := body.Grow(t.Context(), 24*mib); !errors.Is(err, ErrBusy) || l.most.Load() > 32*mib {
		t.Errorf("a body that has no room beside those pages got %v, and %d bytes were lent", err, l.most.Load())
	}
	body.Release()

	body = c.Buffer(24 * mib)
	time.AfterFunc(stallTime, func() { clear(objects) })
	if err := body.Grow(t.Context(), 24*mib); err != nil {
		t.Errorf("a body did not wait for those pages: %v", err)
	}
	body.Release()

	c.Release(4 * mib)
	a.Trim()
	if lent := l.lent.Load(); lent != 0 {
		t.Errorf("%d bytes are still lent", lent)
	}
}
