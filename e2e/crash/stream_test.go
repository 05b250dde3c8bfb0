package crash

import (
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
)

type tally struct {
	Stored  int `json:"stored"`
	Skipped int `json:"skipped"`
}

func wantTally(t *testing.T, reply harness.Reply, want tally) {
	t.Helper()
	if got := harness.Decode[tally](reply.Want(http.StatusOK)); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestOneInstanceWarmsAnother(t *testing.T) {
	t.Parallel()
	const entries = 2000 // far more bytes than MAX_VALUE
	from := startFrom(t, numbered(entries, 2000), nil)
	to := harness.Start(t, harness.Env{"MAX_VALUE": "4KiB"})
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, from.URL+"/dump", nil)
	harness.Check(t, err)
	stream, err := from.HTTP.Do(req)
	harness.Check(t, err)
	defer stream.Body.Close()
	reply, err := to.Try(http.MethodPut, "/dump", stream.Body)
	harness.Check(t, err)
	wantTally(t, reply, tally{Stored: entries})
	wantEntries(t, cached(t, to), cached(t, from), time.Second)
}

func TestAnUploadAddsAbsentKeysAtTheColdEnd(t *testing.T) {
	t.Parallel()
	in := harness.Start(t, harness.Env{"CAPACITY": "4"})
	put(in, "1", "own")
	wantTally(t, in.Put("/dump", numbered(5, 3)), tally{Stored: 2, Skipped: 3})
	wantKeys(t, cached(t, in), "own", "1", "0", "2")
	in.Get("/keys/1").WantValue("1")
}

func TestAnUploadStopsAtItsFirstFault(t *testing.T) {
	t.Parallel()
	in := harness.Start(t, nil)
	in.Put("/dump", dumpOf(line("a", "v"), `{"key":"b"}`, line("c", "v"))).WantProblem(http.StatusBadRequest, "entries[1]", "value")
	in.Put("/dump", `{"format":"nexcached","version":4,"entries":[`+line("d", "v")+`]}`).WantProblem(http.StatusBadRequest, "version")
	wantKeys(t, cached(t, in), "a")
}

func TestAChangeWinsOverAnUploadThatBeganEarlier(t *testing.T) {
	t.Parallel()
	in := harness.Start(t, nil)
	dump := dumpOf(line("deleted", "v"), line("purged/1", "v"), `{"key":"tagged","value":"v","tags":["t"]}`, line("written", "v"), line("kept", "v"))
	upload := in.Dial().Begin(http.MethodPut, "/dump", "Content-Length: "+strconv.Itoa(len(dump)), "Expect: 100-continue")
	upload.Reply().Want(http.StatusContinue)
	in.Delete("/keys/deleted")
	in.Delete("/keys?prefix=purged/").Want(http.StatusOK)
	in.Delete("/keys?tag=t").Want(http.StatusOK)
	put(in, "written")
	in.Delete("/keys/written").Want(http.StatusNoContent)
	wantTally(t, upload.Send(dump).Reply(), tally{Stored: 1, Skipped: 4})
	wantKeys(t, cached(t, in), "kept")
}

func TestPostWritesTheFileNow(t *testing.T) {
	t.Parallel()
	in := harness.Start(t, nil)
	put(in, "a", "b")
	harness.WantText(t, in.Post("/dump", "").Want(http.StatusOK).Body, `{"entries":2}`)
	wantEntries(t, parse(t, in.ReadFile(dumpName)), cached(t, in), time.Second)
}
