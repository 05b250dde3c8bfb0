package clients

import (
	"net/http"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

func TestGoSuite(t *testing.T) {
	t.Parallel()
	watch(t, "go")
	runSuite(t, goCommand(t.Context(), "test", "-count=1", "."))
}

func TestGoClientIsAModuleWithNoDependencies(t *testing.T) {
	watch(t, "go")
	if got := run(t, goCommand(t.Context(), "list", "-m", "all")); got != "github.com/nexcached/nexcached/client/go\n" {
		t.Errorf("it needs the modules %q", got)
	}
}

// The JavaScript client's own tests, and Keyv's suite on its store.
func TestJavaScriptSuite(t *testing.T) {
	t.Parallel()
	runSuite(t, Node(t, Path("js/node_modules/.bin/vitest"), "run", "--testTimeout=45000", "--root", Path("js")))
}

// The Python client's own tests, and Django on its backend.
func TestPythonSuite(t *testing.T) {
	t.Parallel()
	runSuite(t, Python(t, "-m", "unittest", "discover", "--start-directory", Path("python/tests")))
}

// The tests that Django holds its own backends to.
func TestDjangosCacheTests(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	source := toolPath("django")
	harness.Need(t, filepath.Join(source, "tests/runtests.py"), installHint)
	runSuite(t, Python(t, Path("python/tests/django_suite.py"), source))
}

// runSuite gives a suite two servers: one with no loader, and one whose loader answers "loaded" for every key.
func runSuite(t *testing.T, cmd *exec.Cmd) {
	loader := harness.NewLoader(t, harness.Respond(http.StatusOK, `"loaded"`))
	loading := harness.Start(t, harness.Env{"LOADER_URL": loader.URL + "/{key}"})
	cmd.Env = append(cmd.Environ(), "NEXCACHED_TEST_URL="+harness.Start(t, nil).URL, "NEXCACHED_TEST_LOADING_URL="+loading.URL, "NO_COLOR=1")
	t.Log(run(t, cmd))
}

// run returns the output of a command that must succeed.
func run(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}
