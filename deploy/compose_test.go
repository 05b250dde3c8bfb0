package deploy

import (
	"os"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

func TestComposeFileNeedsAToken(t *testing.T) {
	compose := command(t, "docker-compose", "--file=compose.yaml", "config")
	compose.Env = append(os.Environ(), "NEXCACHED_TOKEN="+token)
	wantText(t, output(t, compose), "NEXCACHED_TOKEN: "+token, "host_ip: 127.0.0.1", "context: "+harness.Root()+"\n")

	compose = command(t, "docker-compose", "--file=compose.yaml", "config")
	compose.Env = append(os.Environ(), "NEXCACHED_TOKEN=")
	refusal, err := compose.CombinedOutput()
	if err == nil {
		t.Error("the file is accepted with no token")
	}
	wantText(t, string(refusal), "NEXCACHED_TOKEN")
}
