package origin

import (
	"errors"
	"io"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/nexcached/nexcached/internal/memory"
)

// With each size of class, a call runs out of it at another step.
func TestAllThatIsReservedIsReleased(t *testing.T) {
	many := strings.Repeat("a:1\r\n", 100) + "b:2"
	for _, reply := range []string{
		message(200, "v", many), message(404, "v", many), message(500, "v", many), message(302, "v", "Location: /"), chunkedHead + "?\r\n",
	} {
		s := replying(t, reply)
		refusals := 0
		for size := 18 << 10; size < 58<<10; size += 2 << 10 {
			class := memory.NewClass(size)
			client := NewClient(newLoader(t, s.url+"/{+key}"), class)
			client.loader.Timeout = 20 * time.Millisecond
			if _, err := fetch(t, client, Request{Key: "k"}); errors.Is(err, memory.ErrBusy) {
				refusals++
			}
			client.pool.sweep()
			client.pool.sweep()
			if class.Held() != 0 {
				t.Fatalf("%.40q in %d bytes: %d are still held", reply, size, class.Held())
			}
		}
		if refusals == 0 || refusals == 20 {
			t.Errorf("%.40q was refused %d times in 20", reply, refusals)
		}
	}
}

// Calls that await their bodies hold no more than they have reserved, and little of that is for their heads.
func TestReservationsCoverTheHeap(t *testing.T) {
	const calls = 32
	eachScheme(t, func(t *testing.T, start func(func(*server, *peer)) *Client) {
		for _, headers := range []string{"a:1", strings.Repeat("a:\n", 5000) + "b:", "a:" + strings.Repeat("x", 16_000)} {
			reply := "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n" + headers + "\r\n\r\nv"
			client := start(func(_ *server, p *peer) {
				p.next()
				p.say(reply)
			})
			class := memory.NewClass(64 << 20)
			client.pool.memory, client.loader.URL.reserved = class, true
			before := liveHeap()
			var replies []*Reply
			for range calls {
				class.TryReserve(client.Cost(&Request{Key: "k"}))
				r, err := client.Send(t.Context(), Request{Key: "k"})
				if err != nil {
					t.Fatal(err)
				}
				replies = append(replies, r)
			}
			const peerMemory = 6 << 10 // the server's end of a connection
			grown, held := (liveHeap()-before)/calls-peerMemory, class.Held()/calls
			if grown > held || held > exchangeMemory+client.pool.connMemory+maxHead {
				t.Errorf("with %.10q a call holds %d bytes, and has reserved %d", headers, grown, held)
			}
			for _, r := range replies {
				r.Body.(*body).end(io.ErrClosedPipe)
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
