// Package clients holds the Go, JavaScript and Python clients to one set of scenarios, against the built binary.
//
// It also prepares the commands with which any test runs code that imports a client.
package clients

import (
	"bytes"
	"cmp"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

const installHint = "run client/install-tools, which needs npm, micromamba and apt-get"

// Path returns the path of a file under client/.
func Path(name string) string { return filepath.Join(harness.Root(), "client", name) }

// toolPath returns the path of a file that client/install-tools puts in the user's cache folder.
func toolPath(name string) string {
	cache := cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(os.Getenv("HOME"), ".cache"))
	return filepath.Join(cache, "nexcached", name)
}

// needInstalled skips the test, or fails it under CI=true, unless a list of packages equals the copy that
// client/install-tools leaves with what it has installed. Those of another commit may lack one that a client imports.
func needInstalled(t *testing.T, list, installedCopy string) {
	t.Helper()
	wanted, err := os.ReadFile(list)
	harness.Check(t, err)
	installed, err := os.ReadFile(installedCopy)
	if err == nil && bytes.Equal(installed, wanted) {
		return
	}
	stop := t.Skipf
	if harness.CI() {
		stop = t.Fatalf
	}
	stop("the packages in %s are missing or out of date: %s", filepath.Dir(installedCopy), installHint)
}

// NeedNodeModules skips the test, or fails it under CI=true, unless client/js/node_modules is up to date.
func NeedNodeModules(t *testing.T) {
	t.Helper()
	needInstalled(t, Path("js/package-lock.json"), Path("js/node_modules/.installed"))
}

// Node returns a command that runs in a new folder, where it can import nexcached.
func Node(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	node := harness.Need(t, "node", "install Node 20 or later")
	NeedNodeModules(t)
	watch(t, "js/src", "js/test")
	cmd := exec.CommandContext(t.Context(), node, args...)
	cmd.Dir = t.TempDir()
	harness.Check(t, os.Mkdir(filepath.Join(cmd.Dir, "node_modules"), 0o700))
	harness.Check(t, os.Symlink(Path("js"), filepath.Join(cmd.Dir, "node_modules", "nexcached")))
	return cmd
}

// Python returns a command that runs in a new folder, and can import nexcached.
func Python(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	needInstalled(t, Path("python/conda-packages.txt"), toolPath("python/installed"))
	watch(t, "python/src", "python/tests")
	cmd := exec.CommandContext(t.Context(), toolPath("python/bin/python"), args...)
	cmd.Dir = t.TempDir()
	cmd.Env = append(cmd.Environ(), "PYTHONPATH="+Path("python/src"), "PYTHONDONTWRITEBYTECODE=1")
	return cmd
}

// watch opens folders that only a child process reads, or go test would reuse its result after an edit there.
func watch(t *testing.T, dirs ...string) {
	t.Helper()
	for _, dir := range dirs {
		harness.Check(t, filepath.WalkDir(Path(dir), func(_ string, _ fs.DirEntry, err error) error { return err }))
	}
}
