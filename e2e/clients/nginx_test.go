package clients

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

// With a path in proxy_pass, as in many a first configuration, nginx decodes a request's path, merges its slashes and
// resolves its dots. The longest key, escaped, needs more than its usual buffers.
const nginxConfig = `
daemon off;
master_process off;
pid pid;
events {}
http {
	access_log off;
	client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
	large_client_header_buffers 4 16k;
	server {
		listen %s;
		location / { proxy_pass %s/; }
	}
}`

// startNginx returns the URL of an nginx in front of an instance.
func startNginx(t *testing.T, in *harness.Instance) string {
	nginx := harness.Need(t, "nginx", "install Debian's nginx")
	dir, address := t.TempDir(), "127.0.0.1:"+harness.FreePort(t)
	harness.Check(t, os.WriteFile(filepath.Join(dir, "nginx.conf"), fmt.Appendf(nil, nginxConfig, address, in.URL), 0o600))
	startServer(t, exec.CommandContext(t.Context(), nginx, "-p", dir, "-c", "nginx.conf", "-e", "stderr"), address)
	return "http://" + address
}

// startServer starts a command that ends with the test's context, and waits until it listens.
func startServer(t *testing.T, cmd *exec.Cmd, address string) {
	log, err := os.CreateTemp(t.TempDir(), "log")
	harness.Check(t, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	harness.Check(t, cmd.Start())
	var waiter sync.WaitGroup
	waiter.Go(func() {
		err := cmd.Wait()
		if t.Context().Err() == nil {
			t.Errorf("%s has exited: %v", cmd.Path, err)
		}
	})
	t.Cleanup(func() {
		waiter.Wait()
		if t.Failed() {
			text, _ := os.ReadFile(log.Name())
			t.Logf("the log of %s:\n%.4000s", cmd.Path, text)
		}
	})
	eventually(t, cmd.Path+" to listen", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
}
