// Package memory holds the built binary to MAX_MEMORY, by the kernel's own count
// of its peak resident size, and traffic to its share of the entries' room. Run it with -v
// to see each figure.
package memory

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

const (
	kib = 1 << 10
	mib = 1 << 20

	sidecar = 108 * mib
)

var (
	all   = flag.Bool("all", harness.CI(), "run every scenario with MAX_MEMORY of 108MiB, and some with 32MiB")
	large = flag.Bool("large", false, "run every scenario with 32, 64 and 108MiB, with and without TLS")
)

func TestMain(m *testing.M) { harness.Main(m) }

func needProc(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("resident memory is read from Linux's /proc")
	}
}

// resident returns a size from /proc/PID/status, in bytes.
func resident(t *testing.T, in *harness.Instance, field string) int {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", in.PID()))
	harness.Check(t, err)
	_, rest, _ := strings.Cut(string(status), field+":")
	var size int
	_, err = fmt.Sscan(rest, &size)
	harness.Check(t, err)
	return size * kib
}

func wantPeakWithin(t *testing.T, in *harness.Instance, limit int) {
	t.Helper()
	inMiB := func(bytes int) float64 { return float64(bytes) / mib }
	peak := resident(t, in, "VmHWM")
	t.Logf("peak %.1f MiB of %.0f (files mapped now %.1f, room for entries %.1f)",
		inMiB(peak), inMiB(limit), inMiB(resident(t, in, "RssFile")), inMiB(in.Stats().MaxBytes))
	if peak > limit {
		t.Errorf("the peak is %.1f MiB over the limit", inMiB(peak-limit))
	}
}
