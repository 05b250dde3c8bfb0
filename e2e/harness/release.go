package harness

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// The commits whose stored data must open, and from which a fleet must be able to upgrade pod by pod.
const (
	FirstRelease = "025c36f"
	LastRelease  = "c718a54"
)

// Release builds one from the repository's history, for an instance to run.
func Release(t testing.TB, commit string) Option {
	t.Helper()
	git, dir := Need(t, "git", "install git"), t.TempDir()
	sources, err := exec.CommandContext(t.Context(), git, "-C", Root(), "archive", commit).Output()
	if err != nil {
		t.Skipf("it needs a clone with commit %s: %v", commit, err)
	}
	for _, args := range [][]string{{"tar", "-x"}, {"go", "build", "-buildvcs=false", "./cmd/nexcached"}} {
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		cmd.Dir, cmd.Stdin, cmd.Env = dir, bytes.NewReader(sources), append(os.Environ(), "CGO_ENABLED=0")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", args, err, out)
		}
	}
	return Program(filepath.Join(dir, "nexcached"))
}
