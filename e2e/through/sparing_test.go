package through

import (
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
)

const staleIfError = "Cache-Control: max-age=0, stale-if-error=600"

func TestCallsQueueForTheRate(t *testing.T) {
	t.Parallel()
	in, _ := start(t, local, env{"LOADER_RATE": "10/s", "LOADER_WRITES": "true"}, echoTarget)
	began := time.Now()
	var replies []<-chan harness.Reply
	for i := range 21 {
		replies = append(replies, in.Go([]string{"GET", "PUT"}[i%2], "/through/api/"+strconv.Itoa(i), ""))
	}
	for i, reply := range replies {
		(<-reply).WantValue("/base/" + strconv.Itoa(i))
	}
	if took := time.Since(began); took < 2*time.Second {
		t.Errorf("21 calls took %v, so some second had more than 10", took)
	}
}

func TestRateThatLeavesNoCallInTime(t *testing.T) {
	t.Parallel()
	in, origin := start(t, local, env{"LOADER_RATE": "1/m", "LOADER_TIMEOUT": "2s"}, harness.Respond(200, "old", staleIfError))
	in.Get("/through/api/a").WantValue("old")
	other := in.Go("GET", "/through/api/b", "")
	wantReply(t, in.Get("/through/api/a"), 200, "old", "detail=stale-if-error")
	if reply := <-other; reply.Status != 503 && reply.Status != 504 {
		t.Error(reply)
	} else {
		reply.WantProblem(reply.Status, "LOADER_RATE")
	}
	origin.WantCalls(1)
}

func TestBadSettingsAreNamed(t *testing.T) {
	t.Parallel()
	for _, c := range [][2]string{{"RATE", "5"}, {"RATE", "0/s"}, {"RATE", "-1/s"}, {"PROXY", "ftp://127.0.0.1:1"}, {"WRITES", "maybe"}, {"IGNORE_HEADERS", "a b"}} {
		in := harness.New(t, env{"LOADERS": "shop", "LOADER_SHOP_URL": "http://127.0.0.1:1/{+key}", "LOADER_SHOP_" + c[0]: c[1]})
		harness.WantText(t, in.FailStart(), "NEXCACHED_LOADER_SHOP_"+c[0])
	}
}

func TestRetryAfterPausesOneEntry(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in, origin := start(t, b, nil, nil)
		for i, c := range []struct {
			status     int
			retryAfter string
			most       int
		}{
			{429, "30", 30},
			{503, time.Now().Add(50 * time.Second).UTC().Format(http.TimeFormat), 50},
			{429, "3600", 3600},
		} {
			target, calls := "/through/api/"+strconv.Itoa(i), len(origin.Calls())
			origin.Serve(harness.Respond(c.status, "", "Retry-After: "+c.retryAfter))
			in.Get(target, alice).Want(c.status)
			origin.Serve(mine)
			for range 10 {
				reply := in.Get(target, alice).Want(c.status)
				if left, _ := strconv.Atoi(reply.Header.Get("Retry-After")); left < 1 || left > c.most {
					t.Errorf("%+v: %v with %v", c, reply, reply.Header)
				}
			}
			origin.WantCalls(calls + 1)
			in.Get(target, bob).WantValue("user=bob")
		}

		origin.Serve(harness.Respond(200, "old", staleIfError))
		in.Get("/through/api/stale").WantValue("old")
		origin.Serve(harness.Respond(429, "", "Retry-After: 30"))
		in.Get("/through/api/stale").WantValue("old")
		origin.Serve(harness.Respond(429, "", "Retry-After: 1"))
		in.Get("/through/api/brief").Want(429)
		origin.Serve(version("new"))
		harness.Eventually(t, "the brief pause to end", func() bool { return in.Get("/through/api/brief").Status == 200 })
		in.Get("/through/api/stale").WantValue("old") // and so has the usual pause after a failure
	})
}
