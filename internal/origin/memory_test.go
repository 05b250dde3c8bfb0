package origin

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/nexcached/nexcached/internal/memory"
)

func TestWaitForMemoryEndsAsBusy(t *testing.T) {
	client := newClient(newLoader(t, replying(t, message(200, strings.Repeat("x", testMaxValue))).url), memory.NewClass(4*testMaxValue))
	for range 5 {
		ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
		defer cancel()
		held, err := client.Fetch(ctx, Request{Key: "k"})
		if errors.Is(err, memory.ErrBusy) {
			return
		}
		if err != nil {
			t.Fatal(err)
		}
		defer held.Release()
	}
	t.Error("five values fit in the memory of four")
}

// With each size of heap, a load runs out of it at another step.
func TestAllThatIsReservedIsReleased(t *testing.T) {
	many := strings.Repeat("a:1\r\n", 100) + "b:2"
	for _, reply := range []string{
		message(200, "v", many), message(404, "v", many), message(500, "v", many), message(302, "v", "Location: /"), chunkedHead + "?\r\n",
	} {
		s := replying(t, reply)
		refusals := 0
		for size := 16 << 10; size < 66<<10; size += 1 << 10 {
			heap := memory.NewClass(size)
			client := newClient(newLoader(t, s.url+"/{+key}"), heap)
			if _, err := fetch(t, client, Request{Key: "k"}); errors.Is(err, memory.ErrBusy) {
				refusals++
			}
			client.pool.sweep()
			client.pool.sweep()
			if !heap.TryReserve(size) || heap.TryReserve(1) {
				t.Fatalf("%.40q with a heap of %d: the account is not back at zero", reply, size)
			}
		}
		if refusals == 0 || refusals == 50 {
			t.Errorf("%.40q was refused %d times in 50", reply, refusals)
		}
	}
}

// Exchanges keep their heads while the live heap is measured.
func TestReservationsCoverTheHeap(t *testing.T) {
	const loads = 32
	eachScheme(t, func(t *testing.T, start func(func(*server, *peer)) *Client) {
		for _, headers := range []string{"a:1", strings.Repeat("a:\n", 5000) + "b:", "a:" + strings.Repeat("x", 16_000)} {
			reply := "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n" + headers + "\r\n\r\nv"
			client := start(func(_ *server, p *peer) {
				p.next()
				p.say(reply)
			})
			const size = 1 << 30
			heap := memory.NewClass(size)
			before := liveHeap()
			var exchanges []*exchange
			for range loads {
				own := newPool(&client.loader.URL.origin, heap) // a pool allows one huge head at a time
				own.tls = client.pool.tls
				x, _ := newExchange(own, time.Now().Add(time.Minute))
				x.target = []byte("/")
				if err := client.send(t.Context(), x, &Request{}); err != nil {
					t.Fatal(err)
				}
				exchanges = append(exchanges, x)
			}
			const peerMemory = 6 << 10 // the server's end of a connection
			if grown := liveHeap() - before - loads*peerMemory; heap.TryReserve(size - grown) {
				t.Errorf("with %.10q a load holds %d bytes, which is more than it has reserved", headers, grown/loads)
			}
			for _, x := range exchanges {
				x.drop()
				x.close()
			}
		}
	})
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}
