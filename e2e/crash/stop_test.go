package crash

import (
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
)

func TestASignalWritesTheDump(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT} {
		in := harness.Start(t, harness.Env{"DUMP_INTERVAL": "0"})
		put(in, "a", "b")
		in.Signal(signal)
		if status := in.Wait(); status != 0 {
			t.Errorf("exit status %d after %v, want 0", status, signal)
		}
		dump := in.ReadFile(dumpName)
		wantKeys(t, parse(t, dump), "b", "a")
		if lines := strings.Count(dump, "\n"); lines != 4 {
			t.Errorf("want an entry a line, got %q", dump)
		}
		wantFiles(t, in.Dir, "")
		info, err := os.Stat(in.Path(dumpName))
		harness.Check(t, err)
		if info.Mode() != 0o600 {
			t.Errorf("the dump's mode is %v, want 0600", info.Mode())
		}
	}
}

// beginUpload returns once the instance waits for a body of two bytes.
func beginUpload(in *harness.Instance, key string) *harness.Conn {
	conn := in.Dial().Begin(http.MethodPut, "/keys/"+key, "Content-Length: 2", "Expect: 100-continue")
	conn.Reply().Want(http.StatusContinue)
	return conn
}

func TestTheDrainWaitsForOpenRequests(t *testing.T) {
	t.Parallel()
	in := harness.Start(t, harness.Env{"DRAIN_TIMEOUT": "1h"})
	upload := beginUpload(in, "late")
	in.Signal(syscall.SIGTERM)
	harness.Eventually(t, "new connections to be refused", func() bool {
		_, err := in.Try(http.MethodGet, "/healthz", nil)
		return err != nil
	})
	in.Signal(syscall.SIGINT) // an impatient second signal changes nothing
	upload.Send("ok").Reply().Want(http.StatusCreated)
	if status := in.Wait(); status != 0 {
		t.Errorf("exit status %d, want 0", status)
	}
	wantKeys(t, parse(t, in.ReadFile(dumpName)), "late")
}

func TestAStalledUploadAndAHungLoadDoNotCostTheDump(t *testing.T) {
	t.Parallel()
	loader := harness.NewLoader(t, nil)
	in := harness.Start(t, harness.Env{"DRAIN_TIMEOUT": "100ms", "LOADER_URL": loader.URL, "LOADER_TIMEOUT": "1h"})
	put(in, "kept")
	beginUpload(in, "half").Send("h")
	in.Dial().Begin(http.MethodGet, "/keys/hung")
	loader.Next()
	in.Stop()
	harness.WantText(t, in.Log(), "drain timed out")
	wantKeys(t, parse(t, in.ReadFile(dumpName)), "kept")
}

// The uploads end one by one across the drain's end and the writing of the dump.
func TestEveryAcknowledgedWriteIsDumped(t *testing.T) {
	t.Parallel()
	in := startFrom(t, numbered(20_000, 100), harness.Env{"DRAIN_TIMEOUT": "20ms"})
	var (
		writers      sync.WaitGroup
		signalled    = make(chan struct{})
		acknowledged [200]bool
	)
	for i := range acknowledged {
		conn := beginUpload(in, "late/"+strconv.Itoa(i))
		writers.Go(func() {
			<-signalled
			time.Sleep(time.Duration(i) * time.Millisecond / 2)
			_, _ = conn.Write([]byte("ok")) // the process may have ended
			status := make([]byte, len("HTTP/1.1 201"))
			n, _ := conn.Read(status)
			got := string(status[:n])
			if acknowledged[i] = got == "HTTP/1.1 201"; !acknowledged[i] && got != "HTTP/1.1 503" && got != "" {
				t.Errorf("got %q, want 201, 503 or no reply", got)
			}
		})
	}
	close(signalled)
	in.Stop()
	writers.Wait()
	dump := in.ReadFile(dumpName)
	for i, yes := range acknowledged {
		if yes && !strings.Contains(dump, `"late/`+strconv.Itoa(i)+`"`) {
			t.Errorf("write %d was acknowledged, and is not in the dump", i)
		}
	}
}

func TestBackgroundDumpsFollowChanges(t *testing.T) {
	t.Parallel()
	in := harness.Start(t, harness.Env{"DUMP_INTERVAL": "10ms"})
	put(in, "a")
	harness.Eventually(t, "a dump", func() bool { return in.Stats().Dump.Entries == 1 })
	harness.Eventually(t, "many intervals with no dump", func() bool { return *in.Stats().Dump.AgeSeconds > 0.5 })
	put(in, "b")
	harness.Eventually(t, "the next dump", func() bool { return in.Stats().Dump.Entries == 2 })
	in.Kill()
	in.Start()
	wantKeys(t, cached(t, in), "b", "a")
}

func TestOneInstanceHoldsAPath(t *testing.T) {
	t.Parallel()
	holder := harness.Start(t, nil)
	put(holder, "a")
	save(holder)
	second := harness.New(t, harness.Env{"DUMP_PATH": holder.Path(dumpName)})
	harness.WantText(t, second.FailStart(), "NEXCACHED_DUMP_PATH", "another instance")
	harness.WantText(t, second.FailStart(), "another instance") // the first try left the lock alone
	holder.Kill()
	second.Start()
	wantKeys(t, cached(t, second), "a")
}

func TestAnUnwritablePlaceStopsTheStart(t *testing.T) {
	t.Parallel()
	for _, path := range []string{"absent/dump.json", "file/dump.json", "."} {
		in := harness.New(t, harness.Env{"DUMP_PATH": path})
		in.WriteFile("file", "")
		harness.WantText(t, in.FailStart(), "NEXCACHED_DUMP_PATH")
	}
}

func TestOffWritesNothing(t *testing.T) {
	t.Parallel()
	in := harness.Start(t, harness.Env{"DUMP_PATH": "off"})
	put(in, "a")
	in.Post("/dump", "").WantProblem(http.StatusConflict, "DUMP_PATH")
	wantKeys(t, cached(t, in), "a")
	in.Stop()
	wantFiles(t, in.Dir)
}
