package access

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/nexcached/nexcached/e2e/harness"
)

// A volume is a folder that is laid out and updated as the kubelet does a Secret's.
type volume struct {
	t   *testing.T
	dir string
}

func (v volume) path(name string) string { return filepath.Join(v.dir, name) }

// swap puts the files in a new folder, and points the link ..data at that.
func (v volume) swap(files map[string]string) {
	v.t.Helper()
	data, err := os.MkdirTemp(v.dir, "..")
	harness.Check(v.t, err)
	for name, content := range files {
		rewrite(v.t, filepath.Join(data, name), content)
		_ = os.Symlink("..data/"+name, v.path(name)) // it is there from the second time on
	}
	harness.Check(v.t, os.Symlink(filepath.Base(data), v.path("..data_tmp")))
	harness.Check(v.t, os.Rename(v.path("..data_tmp"), v.path("..data")))
}

// asPowerShellSaves returns text in UTF-16, with a byte order mark.
func asPowerShellSaves(text string) string {
	var encoded []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text + "\r\n")) {
		encoded = binary.LittleEndian.AppendUint16(encoded, unit)
	}
	return string(encoded)
}

func oneToken(name string) string {
	return fmt.Sprintf(`[{"name":%q,"token":"%[1]s-secret","access":"write"}]`, name)
}

func awaitAdmitted(t *testing.T, in *harness.Instance, name string) {
	t.Helper()
	harness.Eventually(t, name+" to be admitted", func() bool { return in.Get("/keys", as(name)).Status == 200 })
}

func TestTokensChangeUnderARunningInstance(t *testing.T) {
	t.Parallel()
	v := volume{t, t.TempDir()}
	v.swap(map[string]string{"token": asPowerShellSaves("root1-secret"), "tokens": asPowerShellSaves(oneToken("team1"))})
	in := harness.Start(t, harness.Env{"TOKEN_FILE": v.path("token"), "TOKENS_FILE": v.path("tokens")})
	in.Put("/keys/k", "v", as("team1")).Want(201)
	in.Get("/stats", as("root1")).Want(200)

	v.swap(map[string]string{"token": "root2-secret\n", "tokens": oneToken("team2")})
	awaitAdmitted(t, in, "root2")
	awaitAdmitted(t, in, "team2")
	in.Get("/keys/k", as("root1")).WantProblem(401)
	in.Get("/keys/k", as("team1")).WantProblem(401)
	in.Get("/keys/k", as("team2")).WantValue("v")
	wantNoSecret(t, in.Log())
}

func TestBadFileLeavesTheOldTokensInForce(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ setting, good, bad, cause string }{
		"empty token":     {"TOKEN_FILE", "old-secret", "", "not empty"},
		"missing token":   {"TOKEN_FILE", "old-secret", "gone", "no such file"},
		"empty list":      {"TOKENS_FILE", oneToken("old"), "", "JSON array"},
		"missing list":    {"TOKENS_FILE", oneToken("old"), "gone", "no such file"},
		"broken list":     {"TOKENS_FILE", oneToken("old"), oneToken("new")[:40], "line 1 is not valid JSON"},
		"misspelt prefix": {"TOKENS_FILE", oneToken("old"), strings.Replace(oneToken("new"), "}", `,"prefx":"a/"}`, 1), "a field other than"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := writeFile(t, c.good)
			in := harness.Start(t, harness.Env{c.setting: path})
			if rewrite(t, path, c.bad); c.bad == "gone" {
				harness.Check(t, os.Remove(path))
			}
			in.AwaitLog(c.cause)
			in.Get("/keys", as("old")).Want(200)
			in.Get("/keys", as("new")).WantProblem(401)
			in.Get("/keys").WantProblem(401)
			in.Get("/keys", "Authorization: Bearer", "Nexcached-Token:").WantProblem(401)

			in.Stop()
			harness.WantText(t, in.FailStart(), "NEXCACHED_"+c.setting, c.cause)
			wantNoSecret(t, in.Log())
		})
	}
}

func TestEmptyArrayRevokesEveryToken(t *testing.T) {
	t.Parallel()
	path := writeFile(t, oneToken("last"))
	in := harness.Start(t, harness.Env{"TOKENS_FILE": path})
	rewrite(t, path, "[]")
	harness.Eventually(t, "the token to be revoked", func() bool { return in.Get("/keys", as("last")).Status == 401 })
	in.Get("/keys").WantProblem(401)
}
