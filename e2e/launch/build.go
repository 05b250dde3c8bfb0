package launch

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
)

// Root returns the repository's root folder.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Build compiles nexcached to an absolute path. As in a release, cgo is off and a profile guides the
// compiler, unless the flags ask for -race.
func Build(ctx context.Context, path string, flags ...string) error {
	cgo, profile := "CGO_ENABLED=0", "-pgo=cmd/nexcached/release.pgo"
	if slices.Contains(flags, "-race") {
		cgo, profile = "CGO_ENABLED=1", "-pgo=off"
	}
	args := slices.Concat([]string{"build", "-buildvcs=false", profile, "-o", path}, flags, []string{"./cmd/nexcached"})
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir, cmd.Env = Root(), append(os.Environ(), cgo)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, out)
	}
	return nil
}
