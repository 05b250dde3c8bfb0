package memory

import (
	"bufio"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"

	"github.com/nexcached/nexcached/e2e/harness"
)

// files are the kernel's account of a container, by path.
type files map[string]string

func cgroupV1(limit string) files {
	return files{
		"proc/self/cgroup":    "5:cpu,cpuacct:/docker/a1\n4:memory:/docker/a1\n",
		"proc/self/mountinfo": "35 30 0:31 /docker/a1 /sys/fs/cgroup/memory ro,relatime - cgroup cgroup rw,memory\n",

		"sys/fs/cgroup/memory/memory.limit_in_bytes": limit + "\n",
		"sys/fs/cgroup/memory/memory.stat":           "cache 0\nhierarchical_memory_limit " + limit + "\n",
	}
}

func cgroupV2(podLimit, limit string) files {
	return files{
		"proc/self/cgroup":    "0::/pod/app\n",
		"proc/self/mountinfo": "30 24 0:26 / /sys/fs/cgroup ro,relatime - cgroup2 cgroup2 rw\n",

		"sys/fs/cgroup/pod/memory.max":     podLimit + "\n",
		"sys/fs/cgroup/pod/app/memory.max": limit + "\n",
	}
}

func TestMaxMemoryFollowsTheContainer(t *testing.T) {
	t.Parallel()
	limit := strconv.Itoa(200 * mib)
	for _, c := range []struct {
		name, setting string
		files         files
		want          int64
	}{
		{"v1", "", cgroupV1(limit), 170 * mib},
		{"v1 with no limit", "", cgroupV1("9223372036854771712"), 256 * mib},
		{"v2", "", cgroupV2("max", limit), 170 * mib},
		{"v2 with a limit on the parent", "", cgroupV2(limit, "max"), 170 * mib},
		{"v2 with no limit", "", cgroupV2("max", "max"), 256 * mib},
		{"no cgroup", "", files{}, 256 * mib},
		{"the setting wins", "48MiB", cgroupV2("max", limit), 48 * mib},
	} {
		t.Run(c.name, func(t *testing.T) {
			line := firstLineIn(t, c.files, c.setting)
			var started harness.Startup
			if err := json.Unmarshal([]byte(line), &started); err != nil || started.MaxMemory != c.want {
				t.Errorf("got %s, want max_memory %d", line, c.want)
			}
		})
	}
	t.Run("too small a container", func(t *testing.T) {
		if line := firstLineIn(t, cgroupV2("max", strconv.Itoa(32*mib)), ""); !strings.Contains(line, "container's limit") {
			t.Errorf("got %s, want a refusal that names the container's limit", line)
		}
	})
}

// firstLineIn runs the program in a root folder that holds only itself and the files.
func firstLineIn(t *testing.T, container files, maxMemory string) string {
	binary, err := os.ReadFile(harness.PlainBinary(t))
	harness.Check(t, err)
	root, tree := t.TempDir(), fstest.MapFS{"nexcached": {Data: binary, Mode: 0o755}}
	for path, content := range container {
		tree[path] = &fstest.MapFile{Data: []byte(content)}
	}
	// A fork by another test while the copy is open for writing would make it "text file busy".
	syscall.ForkLock.RLock()
	err = os.CopyFS(root, tree)
	syscall.ForkLock.RUnlock()
	harness.Check(t, err)

	cmd := exec.CommandContext(t.Context(), "/nexcached")
	cmd.Env = []string{"NEXCACHED_ADDR=127.0.0.1:0", "NEXCACHED_DUMP_PATH=off", "NEXCACHED_MAX_MEMORY=" + maxMemory}
	cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Chroot: root}
	if os.Geteuid() != 0 {
		cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
	}
	log, err := cmd.StderrPipe()
	harness.Check(t, err)
	if err = cmd.Start(); errors.Is(err, os.ErrPermission) {
		t.Skipf("a chroot needs root, or user namespaces: %v", err)
	}
	harness.Check(t, err)
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has killed it
	line, err := bufio.NewReader(log).ReadString('\n')
	harness.Check(t, err)
	return line
}
