package transit

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const mib = 1 << 20

func TestReadAll(t *testing.T) {
	const limit = 100_000
	b := NewBudget(mib, limit+1)
	for _, c := range []struct {
		size     int
		declared int64
		want     error
	}{
		{0, 0, nil}, {0, -1, nil}, {small, -1, nil}, {small + 1, small + 1, nil}, {limit, limit, nil}, {limit, -1, nil},
		{limit + 1, -1, ErrTooLarge}, {0, limit + 1, ErrTooLarge}, {0, 10, io.ErrUnexpectedEOF}, {9000, 9001, io.ErrUnexpectedEOF},
	} {
		body := strings.Repeat("0123456", c.size)[:c.size]
		buf, err := b.ReadAll(strings.NewReader(body), c.declared, limit)
		if !errors.Is(err, c.want) || err == nil && string(buf.B) != body {
			t.Errorf("%d bytes, declared as %d: %v, want %v and the same bytes", c.size, c.declared, err, c.want)
		}
		if err == nil {
			buf.Release()
		}
		if b.Lent() != 0 {
			t.Fatalf("%d bytes are still lent", b.Lent())
		}
	}
}

func TestWaitsThenRefusesButServesSmallBodies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewBudget(mib, mib)
		read := func(size int) (*Buffer, error) {
			return b.ReadAll(bytes.NewReader(make([]byte, size)), int64(size), mib)
		}
		hog, err := read(mib)
		if err != nil {
			t.Fatal(err)
		}
		began := time.Now()
		if _, err := read(small); err != nil {
			t.Fatalf("a small body: %v", err)
		}
		if _, err := read(small + 1); !errors.Is(err, ErrBusy) || time.Since(began) != Patience {
			t.Fatalf("got %v after %v", err, time.Since(began))
		}
		time.AfterFunc(Patience/2, hog.Release)
		if _, err := read(mib); err != nil {
			t.Fatalf("after room was made: %v", err)
		}
	})
}

type slowReader struct{ io.Reader }

func (r slowReader) Read(p []byte) (int, error) {
	time.Sleep(time.Microsecond)
	return r.Reader.Read(p)
}

// Bodies of unknown length must not share out the budget so that none can finish.
func TestGrowingBodiesAllFinishWithinTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewBudget(3*mib/2, mib+1)
		var wg sync.WaitGroup
		for range 200 {
			wg.Go(func() {
				buf, err := b.ReadAll(slowReader{io.LimitReader(zeros{}, mib)}, -1, mib)
				if err != nil {
					t.Error(err)
					return
				}
				defer buf.Release()
				b.mu.Lock()
				defer b.mu.Unlock()
				if b.lent+b.spared > b.total {
					t.Errorf("%d bytes are resident", b.lent+b.spared)
				}
			})
		}
		wg.Wait()
	})
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) { return len(p), nil }
