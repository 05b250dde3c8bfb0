package clients

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

// inOwnProcess runs a body that fails or skips as this test in another process, and returns what that printed.
func inOwnProcess(t *testing.T, body func(*testing.T), env ...string) string {
	const marker = "NEXCACHED_TEST_OWN_PROCESS"
	if os.Getenv(marker) != "" {
		body(t)
		t.Fatal("the test went on")
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(append(cmd.Environ(), marker+"=true"), env...)
	out, _ := cmd.CombinedOutput() // the output tells how it ended
	return string(out)
}

func TestPackagesOfAnotherCommitStopATest(t *testing.T) {
	t.Parallel()
	cache := t.TempDir()
	python := filepath.Join(cache, "nexcached", "python")
	harness.Check(t, os.MkdirAll(python, 0o700))
	harness.Check(t, os.WriteFile(filepath.Join(python, "installed"), []byte("python=3.11\n"), 0o600))
	for ci, ending := range map[string]string{"": "--- SKIP", "true": "--- FAIL"} {
		out := inOwnProcess(t, func(t *testing.T) { Python(t) }, "XDG_CACHE_HOME="+cache, "CI="+ci)
		harness.WantText(t, out, ending, "out of date", installHint)
	}
}

func TestAProcessThatExitsEndsEveryWait(t *testing.T) {
	t.Parallel()
	crash := func(t *testing.T, _ string) *exec.Cmd {
		return exec.CommandContext(t.Context(), "sh", "-c", "echo a module is missing >&2; exit 1")
	}
	for name, wait := range map[string]func(*testing.T){
		"event": func(t *testing.T) { newApp(t, crash).connect("").next() },
		"condition": func(t *testing.T) {
			newApp(t, crash).connect("")
			eventually(t, "what never comes", func() bool { return false })
		},
		"server": func(t *testing.T) { startServer(t, crash(t, ""), "127.0.0.1:0") },
	} {
		t.Run(name, func(t *testing.T) {
			harness.WantText(t, inOwnProcess(t, wait), "--- FAIL", "has exited", "stopped waiting", "a module is missing")
		})
	}
}
