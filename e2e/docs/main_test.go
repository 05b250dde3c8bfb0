// Package docs holds the examples and the pages under docs/ to what the built binary does.
package docs

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// read returns a file of the repository.
func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(harness.Root(), path))
	harness.Check(t, err)
	return string(text)
}

// captures returns the first group of each match, sorted and with no repeats.
func captures(pattern, text string) []string {
	var found []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// wantOutput runs a command, and expects it to succeed and print want. There, "…" stands for any part of a line,
// and the amount of white space is free.
func wantOutput(t *testing.T, cmd *exec.Cmd, want string) {
	t.Helper()
	out, err := cmd.CombinedOutput()
	words := strings.Fields(strings.ReplaceAll(regexp.QuoteMeta(want), "…", ".*"))
	if err != nil || !regexp.MustCompile(`^\s*`+strings.Join(words, `\s+`)+`\s*$`).Match(out) {
		t.Errorf("got error %v and output:\n%s\nwant:\n%s", err, out, want)
	}
}
