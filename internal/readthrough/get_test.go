package readthrough

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/origin"
)

func TestMissesShareALoadThatOutlivesItsStarter(t *testing.T) {
	withRig(t, func(r *rig) {
		ctx, hangUp := context.WithCancel(r.t.Context())
		starter, other := r.start(ctx, Request{Name: "a/1"}), r.read("a/1")
		hangUp()
		r.want(starter, "error uri-miss unavailable in 0s")
		r.want(other, "a/1#1 uri-miss stored collapsed in 1s")
		r.want(r.read("a/1"), "a/1#1 hit in 0s")
		r.want(r.read("c/1"), "error absent in 0s")
		r.want(r.start(r.t.Context(), Request{Name: "a/2", Mode: Never}), "error absent in 0s")
		r.want(r.start(r.t.Context(), Request{Name: "a/1", Mode: Always}), "a/1#2 request stored in 1s")
	})
}

func TestAQueuedLoadIsDroppedWithItsLastWaiter(t *testing.T) {
	withRig(t, func(r *rig) {
		ctx, hangUp := context.WithCancel(r.t.Context())
		for i := range 20 {
			r.start(ctx, Request{Name: fmt.Sprint("a/", i)})
		}
		hangUp()
		time.Sleep(timeout)
		r.wantCalls(concurrency - 1)
		r.want(r.read("a/0"), "a/0#1 hit in 0s")
	})
}

func TestAHungLoaderLeavesCallsForAnother(t *testing.T) {
	withRig(t, func(r *rig) {
		r.latency['a'] = time.Hour
		var hung []<-chan string
		for i := range 20 {
			hung = append(hung, r.read(fmt.Sprint("a/", i)))
		}
		r.want(r.read("b/1"), "b/1#4 uri-miss stored in 1s")
		for _, read := range hung {
			r.want(read, "error uri-miss timeout in 10s")
		}
	})
}

func TestAReadAfterAnInvalidationGetsNoEarlierLoad(t *testing.T) {
	for name, test := range map[string]struct {
		invalidate func(*rig)
		later      string
	}{
		"delete": {func(r *rig) { _, _ = r.cache.Delete(r.t.Context(), "a/1", entry.Condition{}) }, "a/1#2 uri-miss stored in 1s"},
		"prefix": {func(r *rig) { r.purge(entry.Selector{Prefix: "a"}) }, "a/1#2 uri-miss stored in 1s"},
		"tag":    {func(r *rig) { r.purge(entry.Selector{Tags: "t"}) }, "a/1#2 uri-miss stored in 2s"},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				earlier := r.read("a/1")
				test.invalidate(r)
				later := r.read("a/1")
				r.want(earlier, "a/1#1 uri-miss superseded in 1s")
				r.want(later, test.later)
			})
		})
	}
}

func TestAPurgeOfAnotherTagChangesNothing(t *testing.T) {
	withRig(t, func(r *rig) {
		r.read("a/1")
		r.purge(entry.Selector{Tags: "other"})
		r.want(r.read("a/1"), "a/1#1 uri-miss stored collapsed in 1s")
	})
}

func TestAPrivateReplyIsNotShared(t *testing.T) {
	withRig(t, func(r *rig) {
		r.answerWith(func(_ origin.Request, reply *origin.Reply) error {
			reply.Unstored, reply.Private = "private", true
			return nil
		})
		first, second := r.read("a/1"), r.read("a/1")
		r.answerWith(nil)
		r.want(first, "a/1#1 uri-miss private in 1s")
		r.want(second, "a/1#2 uri-miss unshared in 2s")
		r.want(r.read("a/1"), "a/1#3 uri-miss stored in 1s")
	})
}

func windows(whileRevalidate, ifError time.Duration) func(origin.Request, *origin.Reply) error {
	return func(_ origin.Request, reply *origin.Reply) error {
		reply.StaleWhileRevalidate, reply.StaleIfError = whileRevalidate, ifError
		return nil
	}
}

func TestStaleWhileRevalidate(t *testing.T) {
	withRig(t, func(r *rig) {
		r.answerWith(windows(time.Minute, 0))
		<-r.read("a/1")
		time.Sleep(time.Minute)
		r.want(r.read("a/1"), "a/1#1 old in 0s")
		r.want(r.read("a/1"), "a/1#1 old in 0s")
		time.Sleep(2 * time.Second)
		r.want(r.read("a/1"), "a/1#2 hit in 0s")
		time.Sleep(2 * time.Minute)
		r.want(r.read("a/1"), "a/1#3 uri-miss stored in 1s")
	})
}

func TestStaleIfErrorBacksOffAndEnds(t *testing.T) {
	withRig(t, func(r *rig) {
		r.answerWith(windows(0, time.Minute))
		<-r.read("a/1")
		r.answerWith(failing)
		time.Sleep(time.Minute)
		r.want(r.start(r.t.Context(), Request{Name: "a/1", Mode: Never}), "error expired in 0s")
		for i, pause := range []time.Duration{500, 1000, 2000, 4000, 8000, 8000} {
			r.want(r.read("a/1"), "a/1#1 stale old stale-if-error in 1s")
			time.Sleep((pause - 1) * time.Millisecond)
			r.want(r.read("a/1"), "a/1#1 old stale-if-error in 0s")
			r.wantCalls(2 + i)
			time.Sleep(time.Millisecond)
		}
		time.Sleep(30 * time.Second) // half a second of the window is left, and the load takes longer
		r.want(r.read("a/1"), "error stale failed in 1s")
	})
}

func TestNoStaleValueStandsInAfterADelete(t *testing.T) {
	withRig(t, func(r *rig) {
		r.answerWith(windows(0, time.Hour))
		<-r.read("a/1")
		r.answerWith(failing)
		time.Sleep(time.Minute)
		read := r.read("a/1")
		r.purge(entry.Selector{})
		r.want(read, "error stale failed in 1s")
	})
}

func notModified(req origin.Request, reply *origin.Reply) error {
	reply.Origin.ETag, reply.Expires = `"v"`, clock.Now()
	if req.Stored != nil {
		reply.Status, reply.Key = 304, req.Stored.Key
	}
	return nil
}

func TestRevalidation(t *testing.T) {
	withRig(t, func(r *rig) {
		r.answerWith(notModified)
		r.want(r.read("a/1"), "a/1#1 uri-miss stored in 1s")
		first, second := r.read("a/1"), r.read("a/1")
		r.want(first, "a/1#1 stale stored in 1s")
		r.want(second, "a/1#1 stale stored collapsed in 1s")

		overtaken := r.read("a/1")
		r.purge(entry.Selector{Tags: "t"})
		r.want(overtaken, "a/1#4 uri-miss stored in 2s")
		if want := []string{"stored", "revalidated", "superseded", "stored"}; !slices.Equal(r.outcomes, want) {
			r.t.Errorf("the outcomes are %q, want %q", r.outcomes, want)
		}
	})
}

func TestALongReplyIsServedFromTheStore(t *testing.T) {
	withRig(t, func(r *rig) {
		r.size = maxValue
		res, err := r.Get(r.t.Context(), Request{Name: "a/1"})
		if got := describe(&res, err); got != "a/1#1 uri-miss stored" || r.bodies.Held() > 0 {
			r.t.Errorf("got %q, and its reader holds %d bytes of the loader's", got, r.bodies.Held())
		}
		res.Release()

		// One that is gone at once is served from the reply.
		r.answerWith(func(_ origin.Request, reply *origin.Reply) error { reply.Expires = clock.Now(); return nil })
		r.want(r.read("a/2"), "a/2#2 uri-miss stored in 1s")
	})
}

func TestLeases(t *testing.T) {
	withRig(t, func(r *rig) {
		ctx, req := r.t.Context(), Request{Name: "a/1", Lease: 10 * time.Second}
		holder, _ := r.Get(ctx, req)
		impatient, patient := r.start(ctx, Request{Name: "a/1", Lease: time.Second}), r.start(ctx, req)
		r.want(impatient, "error lease-timeout in 1s")
		e := &entry.Entry{Meta: entry.Meta{Key: "a/1", Expires: clock.Now().Add(time.Second)}, Value: []byte("computed")}
		e.StaleWhileRevalidate = time.Minute
		if _, err := r.cache.Put(ctx, e, entry.Condition{Lease: holder.Lease}); err != nil {
			r.t.Fatal(err)
		}
		r.want(patient, "computed hit collapsed in 1s")
		time.Sleep(time.Second)
		r.want(r.start(ctx, req), "computed old lease in 0s")
		r.want(r.start(ctx, req), "computed old in 0s")
		r.wantCalls(0)
	})
}

func (r *rig) relay(ctx context.Context) <-chan string {
	const key = "a/1"
	return r.start(ctx, Request{Name: key, Relay: &Relay{Request: origin.Request{Key: key, Relayed: true}}})
}

func TestOnlyARelayGetsABodyThatIsTooLargeToStore(t *testing.T) {
	for declared, detail := range map[bool]string{true: "streamed", false: "unshared"} {
		withRig(t, func(r *rig) {
			r.size = maxValue + 10
			r.answerWith(func(_ origin.Request, reply *origin.Reply) error {
				if !declared {
					reply.Length = -1
				}
				return nil
			})
			first, second, plain := r.relay(r.t.Context()), r.relay(r.t.Context()), r.read("a/2")
			r.want(first, "a/1#1 uri-miss streamed in 1s")
			r.want(second, "a/1#3 uri-miss "+detail+" in 2s")
			r.want(plain, "error uri-miss failed in 1s")
		})
	}
}

// The rig checks that the stream is closed.
func TestAStreamWhoseStarterHasLeftIsNobodyElses(t *testing.T) {
	withRig(t, func(r *rig) {
		r.size = maxValue + 10
		ctx, hangUp := context.WithCancel(r.t.Context())
		r.relay(ctx)
		other := r.relay(r.t.Context())
		hangUp()
		r.want(other, "a/1#2 uri-miss streamed in 2s")
	})
}

func TestRetryAfterIsHeededForAMinuteAtMost(t *testing.T) {
	withRig(t, func(r *rig) {
		r.answerWith(func(_ origin.Request, reply *origin.Reply) error {
			reply.Status, reply.Origin.Status, reply.Unstored, reply.RetryAfter = 429, 429, "status", time.Hour
			return nil
		})
		r.want(r.read("a/1"), "error uri-miss failed in 1s")
		r.answerWith(nil)
		time.Sleep(time.Minute - time.Millisecond)
		r.want(r.read("a/1"), "error uri-miss retry-after in 0s")
		time.Sleep(time.Millisecond)
		r.want(r.read("a/1"), "a/1#2 uri-miss stored in 1s")
	})
}

func TestAWriteBeatsTheLoadsOfItsPathAndParent(t *testing.T) {
	withRig(t, func(r *rig) {
		<-r.read("a/x/8")
		r.latency['a'] = 2 * time.Second
		list := r.read("a/x?page=2")
		r.set(func() { r.latency['a'] = time.Second })
		res, err := r.Write(r.t.Context(), &origin.Request{Method: "PATCH", Key: "a/x/7", Write: true, Relayed: true})
		res.Release()
		if err != nil {
			r.t.Fatal(err)
		}
		r.want(list, "a/x?page=2#2 uri-miss superseded in 2s")
		r.want(r.read("a/x/8"), "a/x/8#1 hit in 0s")
	})
}

func TestAWriteDropsEachSpellingOfItsPath(t *testing.T) {
	withRig(t, func(r *rig) {
		spellings := []string{"a/x/é |", "a/x/%C3%A9%20%7C/?q", "a/x/%c3%a9%20|"}
		for _, key := range spellings {
			<-r.read(key)
		}
		res, _ := r.Write(r.t.Context(), &origin.Request{Method: "PUT", Key: spellings[2], Write: true, Relayed: true})
		res.Release()
		for _, key := range spellings {
			r.want(r.start(r.t.Context(), Request{Name: key, Mode: Never}), "error absent in 0s")
		}
	})
}

// A probe is told of each part of a body.
type probe func()

func (p probe) Write(part []byte) (int, error) { p(); return len(part), nil }
func (probe) Flush()                           {}

func TestAValueLoadedDuringAWritesReplyIsGoneBeforeItsEnd(t *testing.T) {
	withRig(t, func(r *rig) {
		res, _ := r.Write(r.t.Context(), &origin.Request{Method: "PUT", Key: "a/1", Write: true, Relayed: true, Upload: http.NoBody})
		defer res.Release()
		r.want(r.read("a/1"), "a/1#2 uri-miss stored in 1s")
		parts := 0
		last := probe(func() {
			parts++
			r.want(r.start(r.t.Context(), Request{Name: "a/1", Mode: Never}), "error absent in 0s")
		})
		if err := res.WriteBody(r.t.Context(), last, last); err != nil || parts != 1 {
			r.t.Errorf("%d parts were written: %v", parts, err)
		}
	})
}

func TestAPurgeBeatsAnAnswerThatIsNoValue(t *testing.T) {
	withRig(t, func(r *rig) {
		r.answerWith(func(_ origin.Request, reply *origin.Reply) error {
			reply.Status, reply.Origin.Status, reply.Unstored = 202, 202, "status"
			return nil
		})
		earlier := r.read("a/1")
		r.purge(entry.Selector{Tags: "t"})
		later := r.read("a/1")
		r.want(earlier, "error uri-miss status in 1s")
		r.want(later, "error uri-miss status in 2s")
	})
}

func TestOnlyAStalledLoaderRefusesReadsWhenMemoryIsShort(t *testing.T) {
	withRig(t, func(r *rig) {
		r.latency['a'], r.latency['b'] = time.Hour, 500*time.Millisecond
		for i := range stalledWaiters + 4 {
			r.read(fmt.Sprint("a/", i))
			r.read(fmt.Sprint("b/", i))
		}
		time.Sleep(stalledAfter + time.Millisecond)
		roomy := r.read("a/0")
		r.crowded.Store(true)
		r.want(r.read("a/0"), "error uri-miss unavailable in 0s")
		if got := <-r.read("b/19"); !strings.Contains(got, "stored") {
			r.t.Errorf("a busy loader's read got %q", got)
		}
		r.want(roomy, "error uri-miss collapsed timeout in 8.999s")
	})
}
