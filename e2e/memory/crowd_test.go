package memory

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

// repeat has each connection of a crowd make one request after another, for two seconds.
func (r *rig) repeat(request func(client, round int) string) tally {
	var mu sync.Mutex
	counts, end := tally{}, sync.OnceValue(func() time.Time { return time.Now().Add(2 * time.Second) })
	// They connect a few at a time. The uploads over TLS cover a crowd of handshakes.
	connecting := make(chan bool, 8)
	var connected sync.WaitGroup
	connected.Add(r.crowd())
	atOnce(r.crowd(), func(i int) int {
		r.keepAlive(func(ask func(string) int) {
			connecting <- true
			ask(get("/healthz"))
			<-connecting
			connected.Done()
			connected.Wait()
			for round, status := 0, http.StatusOK; status != noReply && (round == 0 || time.Now().Before(end())); round++ {
				status = ask(request(i, round))
				mu.Lock()
				counts[status]++
				mu.Unlock()
			}
		})
		return noReply
	})
	r.t.Logf("replies by status: %v", counts)
	return counts
}

// keepAlive gives use a way to make requests on one connection, which is replaced if a reply closes it.
func (r *rig) keepAlive(use func(ask func(request string) (status int))) {
	var (
		conn net.Conn
		in   *bufio.Reader
	)
	hangUp := func() {
		if conn != nil {
			_ = conn.Close()
			conn = nil
		}
	}
	defer hangUp()
	use(func(request string) int {
		var err error
		if conn == nil {
			if conn, err = r.connect(); err != nil {
				return noReply
			}
			in = bufio.NewReader(conn)
		}
		_, _ = io.Copy(conn, struct{ io.Reader }{strings.NewReader(request)}) // the reply tells of a failure
		resp, err := http.ReadResponse(in, nil)
		if err == nil && resp.Close {
			defer hangUp()
		}
		return r.finish(resp, err, io.Discard)
	})
}

// wantServed expects every request to be served on a sidecar, and most of them in less memory.
func (r *rig) wantServed(counts tally) {
	others := -counts.served()
	for _, n := range counts {
		others += n
	}
	if others > 0 && r.limit == sidecar || others >= counts.served() {
		r.t.Errorf("%d requests were not served", others)
	}
}

func get(target string) string { return head(http.MethodGet, target) + "\r\n" }

func send(method, target, body string) string {
	return head(method, target) + fmt.Sprintf("Content-Length: %d\r\n\r\n", len(body)) + body
}

// store writes values that the traffic then reads.
func (r *rig) store(prefix string, values, size int) {
	for i := range values {
		r.Put("/keys/"+prefix+strconv.Itoa(i), r.largest[:size]).Want(http.StatusCreated)
		r.stored.Add(int64(size))
	}
}

func hits(r *rig) {
	r.store("hit/", 1, 256)
	r.wantServed(r.repeat(func(int, int) string { return get("/keys/hit/0") }))
}

func slowMisses(r *rig) {
	r.wantServed(r.repeat(func(client, round int) string {
		r.stored.Add(400)
		return get(fmt.Sprintf("/keys/slow/%d/%d", client, round))
	}))
}

func (r *rig) batchOfHits() string {
	return send(http.MethodPost, "/batch/get", keys("small/", r.filled-batchLength, 1, batchLength))
}

func batches(r *rig) {
	request := r.batchOfHits()
	r.wantServed(r.repeat(func(int, int) string { return request }))
}

func longReads(r *rig) {
	values := r.before.MaxBytes / 3 / mib // more than may be pinned on a sidecar
	r.store("long/", values, mib)
	r.wantServed(r.repeat(func(client, round int) string { return get("/keys/long/" + strconv.Itoa((client+round)%values)) }))
}

func longWrites(r *rig) {
	requests := []string{send(http.MethodPut, "/keys/a", r.largest[:mib]), send(http.MethodPut, "/keys/b", r.largest[:mib])}
	r.stored.Add(4 * mib) // each value, and one that it replaces while that is still being copied in
	r.wantServed(r.repeat(func(client, _ int) string { return requests[client%2] }))
}

func readsOfEveryKind(r *rig) {
	r.store("long/", 2, mib)
	batch := r.batchOfHits()
	r.wantServed(r.repeat(func(client, round int) string {
		slow := fmt.Sprintf("/keys/slow/%d/%d", client, round)
		return []string{batch, get("/keys?limit=1000"), get(slow), get("/keys/long/" + strconv.Itoa(round%2))}[client%4]
	}))
}

func uploadsWithNoBody(r *rig) {
	for i := range 3 {
		conn := r.Dial().Begin(http.MethodPut, "/keys/"+strconv.Itoa(i), "Content-Length: "+strconv.Itoa(len(r.largest)))
		defer conn.Close()
	}
	dwell()
}

func refusedUploads(r *rig) {
	r.expected = []int{http.StatusPreconditionFailed, http.StatusConflict}
	ended := r.Get("/keys/ended?lease=10s").Header.Get("Lease")
	r.Delete("/keys/ended").Want(http.StatusNoContent)
	counts := atOnce(32, func(i int) int {
		condition := []string{`If-Match: "0123456789abcdef"`, "Lease: " + ended}[i%2]
		return r.converse(head(http.MethodPut, "/keys/ended") + condition + "\r\nContent-Length: " + strconv.Itoa(len(r.largest)) + "\r\n\r\n")(r.largest)
	})
	if counts[http.StatusPreconditionFailed]+counts[http.StatusConflict] != 32 {
		r.t.Errorf("replies by status: %v, want all refused", counts)
	}
}

func idleAfterAnUpload(r *rig) {
	request := send(http.MethodPut, "/keys/k", r.largest[:300*kib])
	r.stored.Add(mib)
	var uploading, idle sync.WaitGroup
	uploading.Add(r.crowd())
	idle.Go(func() {
		uploading.Wait()
		r.awaitRest()
	})
	r.wantServed(atOnce(r.crowd(), func(int) (status int) {
		r.keepAlive(func(ask func(string) int) {
			status = ask(request)
			uploading.Done()
			idle.Wait()
		})
		return status
	}))
}

// halfSentHeads are more than there are slots.
func halfSentHeads(r *rig) {
	r.holding(r.connections+88, func(int) []string { return []string{head(http.MethodGet, "/healthz")} }, func() {
		for range 3 {
			r.standByBriefly()
			dwell()
		}
	}, "\r\n")
}
