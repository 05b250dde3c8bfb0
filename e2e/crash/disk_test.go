package crash

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

const volumeDump = "volume/" + dumpName

// onVolume prepares an instance whose dump has a folder of its own.
func onVolume(t *testing.T) *harness.Instance {
	in := harness.New(t, harness.Env{"DUMP_PATH": volumeDump, "DUMP_INTERVAL": "0"})
	harness.Check(t, os.Mkdir(in.Path("volume"), 0o700))
	return in
}

// testFailingDisk breaks the disk under an instance, which must go on, say so, and lose no dump.
func testFailingDisk(t *testing.T, in *harness.Instance, cause string, fail, mend func()) {
	in.Start()
	put(in, "deleted", "kept")
	save(in)
	good := in.ReadFile(volumeDump)
	large := strings.Repeat("v", 512<<10)
	in.Put("/keys/large", large).Want(http.StatusCreated)

	fail()
	in.Post("/dump", "").WantProblem(http.StatusInternalServerError, cause)
	in.AwaitLog(cause)
	if dump := in.Stats().Dump; dump.Failures != 1 || !strings.Contains(dump.Error, cause) {
		t.Errorf("/stats says %+v, want one failure for %q", dump, cause)
	}
	in.Get("/readyz").Want(http.StatusOK)
	in.Get("/keys/large").WantValue(large)
	in.Delete("/keys/deleted").Want(http.StatusNoContent)
	in.Signal(syscall.SIGTERM)
	if status := in.Wait(); status != 1 {
		t.Errorf("exit status %d with no dump written, want 1", status)
	}
	harness.WantText(t, in.Log(), "nexcached: could not write the dump")

	mend()
	if in.ReadFile(volumeDump) != good {
		t.Error("the last good dump has changed")
	}
	in.Start()
	wantKeys(t, cached(t, in), "kept")
	wantFiles(t, filepath.Dir(in.Path(volumeDump)), "", ".lock", ".marks")
}

func TestAFolderThatVanishes(t *testing.T) {
	t.Parallel()
	in := onVolume(t)
	testFailingDisk(t, in, "no such file",
		func() { harness.Check(t, os.Rename(in.Path("volume"), in.Path("away"))) },
		func() { harness.Check(t, os.Rename(in.Path("away"), in.Path("volume"))) })
}

func TestDumpsResumeInANewFolder(t *testing.T) {
	t.Parallel()
	in := onVolume(t)
	in.Env["DUMP_INTERVAL"] = "10ms"
	in.Start()
	harness.Check(t, os.RemoveAll(in.Path("volume")))
	put(in, "a")
	harness.Eventually(t, "a failure", func() bool { return in.Stats().Dump.Error != "" })
	harness.Check(t, os.Mkdir(in.Path("volume"), 0o700))
	harness.Eventually(t, "a good dump", func() bool { return in.Stats().Dump.Error == "" })
	harness.WantText(t, harness.New(t, harness.Env{"DUMP_PATH": in.Path(volumeDump)}).FailStart(), "another instance")
	crash(in)
	wantKeys(t, cached(t, in), "a")
}
