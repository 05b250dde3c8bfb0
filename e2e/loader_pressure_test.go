package e2e

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
)

func TestBatchesThatWaitKeepNothingElseOut(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		recovered := make(chan struct{})
		in, loader := startLoading(t, b, env{"MAX_MEMORY": "32MiB", "ADMIN_ADDR": "127.0.0.1:0"}, func(w http.ResponseWriter, r *http.Request) {
			select {
			case <-recovered:
				echoPath(w, r)
			case <-r.Context().Done():
			}
		})
		putAll(in, "hit", "deleted")
		var batches []<-chan harness.Reply
		for i := range 20 {
			batches = append(batches, in.Go("POST", "/batch/get", keysBody(numbered(strconv.Itoa(i)+"/%d", 100)...)))
		}
		// The loader's calls take all the memory that they may, which is for about 50 to 60 of the 64.
		harness.Eventually(t, "the loads to use up their memory", func() bool { return len(loader.Calls()) >= 40 })
		time.Sleep(4 * moment)
		want(t, "hits", harness.Decode[entries](in.Post("/batch/get", keysBody("hit")).Want(200)).keys(), []string{"hit"})
		wantCounts(t, in.Post("/batch/delete", keysBody("deleted")), counts{"deleted": 1})
		wantKeys(t, in, "", "hit")
		in.Admin().Get("/metrics").Want(200)

		close(recovered)
		for _, batch := range batches {
			want(t, "entries of a batch", len(harness.Decode[entries]((<-batch).Want(200)).Entries), 100)
		}
	})
}

func TestManyBatchesOfHitsAreAllServed(t *testing.T) {
	t.Parallel()
	in := harness.Start(t, env{"MAX_MEMORY": "32MiB"}, harness.Plain)
	in.Post("/batch/put", entriesBody(numbered(`{"key":"%d","value":"`+strings.Repeat("v", 300)+`"}`, 1000)...)).Want(200)
	var batches []<-chan harness.Reply
	for range 48 {
		batches = append(batches, in.Go("POST", "/batch/get", keysBody(numbered("%d", 1000)...), "Accept: application/vnd.nexcached.values"))
	}
	for _, batch := range batches {
		want(t, "bytes", len((<-batch).Want(200).Body), 1000*304)
	}
}

func TestSlowReadersOfMissesHoldNoTransit(t *testing.T) {
	t.Parallel()
	value := incompressible(4_500_000)
	loader := harness.NewLoader(t, harness.Respond(200, value))
	in := harness.Start(t, env{"LOADER_URL": loader.URL}, harness.Plain)
	var slow []*harness.Conn
	for _, key := range numbered("%d", 5) {
		slow = append(slow, in.Dial().Begin("GET", "/keys/"+key))
	}
	harness.Eventually(t, "the values to be sent from the store", func() bool {
		stats := in.Stats()
		return stats.PinnedBytes > 4*len(value) && stats.TransitBytes == 0
	})
	in.Put("/keys/put", value[:1_500_000]).Want(201)
	for _, conn := range slow {
		conn.Reply().WantValue(value)
	}
}

func TestLargeLoadsQueueForMemory(t *testing.T) {
	t.Parallel()
	const size, loads = 5_000_000, 32
	value, finish := strings.Repeat("v", size), make(chan struct{})
	loader := harness.NewLoader(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(size))
		_, _ = io.WriteString(w, value[1:])
		w.(http.Flusher).Flush()
		select {
		case <-finish:
			_, _ = io.WriteString(w, value[:1])
		case <-r.Context().Done():
		}
	})
	in := harness.Start(t, env{"LOADER_URL": loader.URL, "LOADER_TIMEOUT": "40s"}, harness.Plain)
	var reads []<-chan harness.Reply
	for _, key := range numbered("%d", loads) {
		reads = append(reads, in.Go("HEAD", "/keys/"+key, ""))
	}
	harness.Eventually(t, "the loads to use up their memory", func() bool {
		return len(loader.Calls()) == loads && in.Stats().TransitBytes > 3*size
	})
	in.Put("/keys/put", value).Want(201)
	close(finish)
	for _, read := range reads {
		(<-read).Want(200)
	}
}

func TestAnImportUnderWayKeepsNoLoadOutAndLosesToADelete(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		value := strings.Repeat("v", 2_000_000)
		in, _ := startLoading(t, b, nil, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, value) })
		// An import may read four times an entry's length before it parses it.
		start := `{"entries":[{"key":"long","value":"` + value + `"},` + strings.Repeat(" ", 4*len(value))
		rest := `{"key":"deleted","value":"old"},{"key":"purged","value":"old","tags":["t"]},{"key":"kept","value":"v"}]}`
		upload := in.Dial().Begin("PUT", "/dump", "Content-Length: "+strconv.Itoa(len(start+rest))).Send(start)
		harness.Eventually(t, "the long entry", func() bool { return in.Do("HEAD", "/keys/long?load=never", "").Status == 200 })

		in.Get("/keys/chunked").WantValue(value)
		in.Delete("/keys/deleted").Want(204)
		in.Delete("/keys?tag=t").Want(200)
		wantCounts(t, upload.Send(rest).Reply(), counts{"stored": 2, "skipped": 2})
		wantKeys(t, in, "", "chunked", "kept", "long")
	})
}
