package crash

import (
	"os"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nexcached/nexcached/e2e/harness"
)

// mountSmallDisk puts a tmpfs at dir that only this test and its processes see.
func mountSmallDisk(t *testing.T, dir string) {
	runtime.LockOSThread() // never unlocked, so that the thread and its namespace end with the test
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		t.Skipf("a mount namespace needs root: %v", err)
	}
	harness.Check(t, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	harness.Check(t, unix.Mount("tmpfs", dir, "tmpfs", 0, "size=256k"))
	t.Cleanup(func() { harness.Check(t, unix.Unmount(dir, unix.MNT_DETACH)) })
}

func TestADiskThatIsFull(t *testing.T) {
	t.Parallel()
	in := onVolume(t)
	mountSmallDisk(t, in.Path("volume"))
	filler := in.Path("volume/filler")
	fill := func() {
		if os.WriteFile(filler, make([]byte, 1<<20), 0o600) == nil {
			t.Fatal("the disk did not fill")
		}
	}
	testFailingDisk(t, in, "no space left", fill, func() {
		harness.WantText(t, in.FailStart(), "no space left")
		harness.Check(t, os.Remove(filler))
	})
}

func TestADiskThatFillsDuringADump(t *testing.T) {
	t.Parallel()
	in := onVolume(t)
	limit := &unix.Rlimit{Cur: 128 << 10, Max: 128 << 10}
	testFailingDisk(t, in, "file too large",
		func() { harness.Check(t, unix.Prlimit(in.PID(), unix.RLIMIT_FSIZE, limit, nil)) },
		func() {})
}
