package sdks

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
	"github.com/nexcached/nexcached/e2e/launch"
)

// giteaConfig takes the port. CI runs as root, and nothing may leave loopback.
const giteaConfig = `
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %[1]s
ROOT_URL = http://127.0.0.1:%[1]s/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[log]
LEVEL = Warn
`

// startGitea returns its API's URL, and the tokens of alice and bob.
func startGitea(t *testing.T) (api, alice, bob string) {
	program := harness.Need(t, "gitea", "install conda-forge's gitea")
	dir, port := t.TempDir(), harness.FreePort(t)
	config := filepath.Join(dir, "app.ini")
	harness.Check(t, os.WriteFile(config, fmt.Appendf(nil, giteaConfig, port), 0o600))
	gitea := func(args ...string) launch.Command {
		args = append([]string{program, "--work-path", dir, "--config", config}, args...)
		return launch.Command{Dir: dir, Args: args, Env: []string{"HOME=" + dir}}
	}
	api = "http://127.0.0.1:" + port + "/api/v1"
	serve(t, gitea("web"), api+"/version")
	addUser := func(name string) (token string) {
		out := run(t, gitea("admin", "user", "create", "--username", name, "--email", name+"@example.test",
			"--random-password", "--must-change-password=false", "--access-token"))
		return regexp.MustCompile(`\b[0-9a-f]{40}\b`).FindString(out)
	}
	return api, addUser("alice"), addUser("bob")
}

func TestOctokitOnGitea(t *testing.T) {
	t.Parallel()
	api, alice, bob := startGitea(t)
	runScript(t, "octokit.js", api, alice, bob, "direct")

	// Gitea forbids reuse of its replies, so it takes FORCE_TTL to show that hits are kept apart, and dropped by writes.
	for _, forced := range []string{"false", "true"} {
		t.Run("FORCE_TTL="+forced, func(t *testing.T) {
			in := harness.Start(t, env{"LOADER_URL": api + "/{+key}", "LOADER_WRITES": "true", "LOADER_FORCE_TTL": forced})
			runScript(t, "octokit.js", in.URL+"/through", alice, bob, "forced-"+forced)
			if forced == "true" {
				wantHits(t, in, 10)
			}
		})
	}
}
