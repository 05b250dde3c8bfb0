// Package sdks points stock SDKs at /through/, with real servers behind it where there are any to install.
// Each SDK first talks to its server directly, which shows that what the test expects is what the API gives.
package sdks

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
	"github.com/nexcached/nexcached/e2e/launch"
)

type env = harness.Env

func TestMain(m *testing.M) { harness.Main(m) }

// script returns the command line that runs a file in js/.
func script(t *testing.T, name string, args ...string) []string {
	t.Helper()
	dir := filepath.Join(harness.Root(), "e2e", "sdks", "js")
	node := harness.Need(t, "node", "install Node 20 or later")
	if _, err := os.Stat(filepath.Join(dir, "node_modules")); err != nil {
		stop := t.Skip
		if harness.CI() {
			stop = t.Fatal
		}
		stop("the SDKs are missing: run npm ci in e2e/sdks/js")
	}
	_, err := os.ReadFile(filepath.Join(dir, name)) // or go test would reuse its result after an edit
	harness.Check(t, err)
	return append([]string{node, filepath.Join(dir, name)}, args...)
}

// run returns the output of a command that must succeed.
func run(t *testing.T, command launch.Command) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*harness.Patience)
	defer cancel()
	process, err := command.Start(ctx)
	harness.Check(t, err)
	if status := process.Wait(); status != 0 {
		t.Fatalf("%q ended with status %d:\n%s", command.Args, status, process.Log())
	}
	return process.Log()
}

func runScript(t *testing.T, name string, args ...string) {
	t.Helper()
	run(t, launch.Command{Args: script(t, name, args...)})
}

// serve runs a server until the test ends, and waits until the URL answers 200.
func serve(t *testing.T, command launch.Command, readyURL string) {
	t.Helper()
	process, err := command.Start(context.Background())
	harness.Check(t, err)
	t.Cleanup(process.Kill)
	ctx, cancel := context.WithTimeout(t.Context(), 2*harness.Patience)
	defer cancel()
	harness.Check(t, process.Await(ctx, func() error {
		resp, err := http.Get(readyURL)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusOK {
			return errors.New(resp.Status)
		}
		return nil
	}))
}

func wantHits(t *testing.T, in *harness.Instance, least int) {
	t.Helper()
	if hits := in.Stats().Hits; hits < least {
		t.Errorf("%d hits, want at least %d", hits, least)
	}
}
