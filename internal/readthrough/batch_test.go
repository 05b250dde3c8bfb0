package readthrough

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nexcached/nexcached/internal/memory"
	"github.com/nexcached/nexcached/internal/origin"
)

// A recorder is a Sink that keeps each answer, less the number of its call.
type recorder struct {
	answers []string
	idle    error
	idles   int
}

func (s *recorder) Idle() { s.idles++ }

func (s *recorder) BeginWait() error { return s.idle }

func (s *recorder) Take(key string, res *Result, err error) bool {
	answer, _, _ := strings.Cut(describe(res, err), "#")
	if err == nil && res.Item.Key != key {
		answer += " under the key " + res.Item.Key
	}
	s.answers = append(s.answers, answer)
	return true
}

func numbered(prefix string, n int) (keys []string) {
	for i := range n {
		keys = append(keys, fmt.Sprint(prefix, i))
	}
	return keys
}

func (r *rig) wantBatch(keys, want []string, took time.Duration) *recorder {
	r.t.Helper()
	sink, began := &recorder{}, time.Now()
	r.GetMany(r.t.Context(), keys, Request{}, sink)
	if !slices.Equal(sink.answers, want) || time.Since(began) > took {
		r.t.Errorf("got %q in %s, want %q in %s", sink.answers, time.Since(began), want, took)
	}
	return sink
}

func TestABatchKeepsItsOrderAndLoadsSideBySide(t *testing.T) {
	withRig(t, func(r *rig) {
		<-r.read("a/hit")
		keys := []string{"a/hit", "c/1", "a/1", "a/hit", "c/2", "b/1", "a/2", "a/1"}
		want := []string{"a/hit", "error absent", "a/1", "a/hit", "error absent", "b/1", "a/2", "a/1"}
		r.wantBatch(keys, want, time.Second)
		if sink := r.wantBatch(keys, want, 0); sink.idles > 0 {
			r.t.Error("a batch of hits said that it would wait")
		}
		r.wantCalls(4)
	})
}

func TestManyBatchesKeepEveryCallBusy(t *testing.T) {
	withRig(t, func(r *rig) {
		r.latency['a'] = 100 * time.Millisecond
		var all sync.WaitGroup
		for i := range 30 {
			keys := numbered(fmt.Sprintf("a/%d/", i), 20)
			all.Go(func() { r.wantBatch(keys, keys, 30*20/(concurrency-1)*100*time.Millisecond+time.Second) })
		}
		all.Wait()
	})
}

func TestABatchThatHangsKeepsNoOtherFromLoadingAhead(t *testing.T) {
	withRig(t, func(r *rig) {
		r.latency['a'] = time.Hour
		go r.GetMany(r.t.Context(), append([]string{"a/hung"}, numbered("b/early", 30)...), Request{}, &recorder{})
		time.Sleep(2 * time.Second)
		r.wantBatch(numbered("b/", 6), numbered("b/", 6), 3*time.Second)
		time.Sleep(time.Minute)
	})
}

func TestABatchThatIsLeftStartsNoMoreLoads(t *testing.T) {
	withRig(t, func(r *rig) {
		// It leaves during the first calls. How many follow those depends on which keys got their slots.
		ctx, cancel := context.WithTimeout(r.t.Context(), 500*time.Millisecond)
		defer cancel()
		r.GetMany(ctx, numbered("a/", 400), Request{}, &recorder{})
		time.Sleep(timeout)
		r.wantCalls(concurrency - 1)
	})
}

func TestABatchThatMayNotWaitStillGetsItsHits(t *testing.T) {
	withRig(t, func(r *rig) {
		<-r.read("a/hit")
		sink := &recorder{idle: memory.ErrBusy}
		r.GetMany(r.t.Context(), []string{"a/1", "a/hit"}, Request{}, sink)
		if want := []string{"error uri-miss unavailable", "a/hit"}; !slices.Equal(sink.answers, want) {
			r.t.Errorf("got %q", sink.answers)
		}
	})
}

// The first key is the slowest, and the replies of the others would use up the loader's memory.
func TestLaterKeysLeaveMemoryForEarlierOnes(t *testing.T) {
	withRig(t, func(r *rig) {
		r.size, r.latency['b'] = maxValue, 2*time.Second
		r.answerWith(func(_ origin.Request, reply *origin.Reply) error { reply.Unstored = "no-cache"; return nil })
		keys := append([]string{"b/slow"}, numbered("a/", 3)...)
		r.wantBatch(keys, keys, 5*time.Second)
	})
}
