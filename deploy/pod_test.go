package deploy

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

// node stands in for a kubelet: it runs the manifests' containers as processes, on free ports of loopback.
type node struct {
	manifests

	t                   testing.TB
	appPort, valkeyPort string
	relocate            *strings.Replacer
}

func newNode(t testing.TB, rendered string) node {
	t.Helper()
	n := node{manifests: parse(t, rendered), t: t, appPort: harness.FreePort(t), valkeyPort: harness.FreePort(t)}
	www := t.TempDir()
	harness.Check(t, os.Mkdir(www+"/cgi-bin", 0o700))
	harness.Check(t, os.WriteFile(www+"/cgi-bin/load", []byte(readFile(t, "example/load")), 0o700)) // a script
	n.relocate = strings.NewReplacer(
		"127.0.0.1:7070", "127.0.0.1:0", ":7070", "127.0.0.1:0", ":7071", "127.0.0.1:0",
		"8080", n.appPort, "@valkey:", "@127.0.0.1:", "6379", n.valkeyPort, "/www", www)
	return n
}

func (n node) run(name, port string, extra ...string) {
	n.t.Helper()
	c := n.container(n.t, name)
	var args []string
	for _, arg := range c.Command[1:] {
		args = append(args, n.relocate.Replace(expand(arg, n.environment(c))))
	}
	cmd := command(n.t, c.Command[0], append(args, extra...)...)
	cmd.Dir = n.t.TempDir()
	background(n.t, cmd)
	awaitPort(n.t, port)
}

func (n node) runApp()    { n.run("app", n.appPort) }
func (n node) runValkey() { n.run("valkey", n.valkeyPort, "--bind", "127.0.0.1") }

// settings returns those of the nexcached container.
func (n node) settings() harness.Env {
	settings := harness.Env{}
	for name, value := range n.environment(n.container(n.t, "nexcached")) {
		if setting, ok := strings.CutPrefix(name, "NEXCACHED_"); ok {
			settings[setting] = n.relocate.Replace(value)
		}
	}
	return settings
}

func TestProbesReachTheAdminListener(t *testing.T) {
	for _, dir := range []string{"example", "standalone"} {
		t.Run(dir, func(t *testing.T) {
			n := newNode(t, render(t, dir))
			c, in := n.container(t, "nexcached"), harness.Start(t, n.settings())
			if c.Liveness == nil || c.Startup == nil && c.Readiness == nil {
				t.Error("want probes of both life and readiness")
			}
			addrs := map[string]string{}
			for _, port := range c.Ports {
				addrs[port.Name] = ":" + port.Number
			}
			for _, p := range []*probe{c.Readiness, c.Liveness} {
				if p == nil {
					continue
				}
				if got, want := addrs[p.HTTPGet.Port], n.environment(c)["NEXCACHED_ADMIN_ADDR"]; got != want {
					t.Errorf("%s is probed at %q, want %q", p.HTTPGet.Path, got, want)
				}
				in.Admin().Get(p.HTTPGet.Path, "Host: 10.1.2.3:7071").Want(http.StatusOK)
			}
			if strings.Contains(in.Log(), `"level":"warn"`) {
				t.Error("the manifest's settings draw a warning")
			}
		})
	}
}

// Istio rewrites every other kind of probe to go through its proxy, which may start after the sidecar.
func TestSidecarsStartupProbeIsACommand(t *testing.T) {
	n := newNode(t, render(t, "example"))
	probe := n.container(t, "nexcached").Startup.Exec.Command
	if len(probe) == 0 {
		t.Fatal("the startup probe is not a command")
	}
	wantText(t, readFile(t, "../Dockerfile"), `ENTRYPOINT ["`+probe[0]+`"]`)

	settings := n.settings()
	settings["ADMIN_ADDR"] = "127.0.0.1:" + harness.FreePort(t)
	kubelet := harness.New(t, settings)
	if _, status := kubelet.Run(probe[1:]...); status == 0 {
		t.Error("the probe passes with nothing running")
	}
	harness.Start(t, settings)
	if said, status := kubelet.Run(probe[1:]...); status != 0 {
		t.Errorf("the probe fails: %s", said)
	}
}

func TestStandaloneWantsTheSecretsToken(t *testing.T) {
	in := harness.Start(t, newNode(t, render(t, "standalone")).settings())
	in.Token = secret
	in.Put("/keys/k", "v").Want(http.StatusCreated)
	in.Token = ""
	in.Get("/keys/k").Want(http.StatusUnauthorized)
}

func TestExampleLoadsFromItsApp(t *testing.T) {
	n := newNode(t, render(t, "example"))
	n.runApp()
	in := harness.Start(t, n.settings())

	first := in.Get("/keys/users/42").Want(http.StatusOK)
	wantText(t, first.Body, "users/42, computed at")
	wantText(t, in.Get("/keys/users/42").WantValue(first.Body).Header.Get("Cache-Status"), "; hit")
}

func TestFleetOverlayMakesOneCache(t *testing.T) {
	n := newNode(t, render(t, "fleet"))
	n.runApp()
	n.runValkey()
	a, b := harness.Start(t, n.settings()), harness.Start(t, n.settings())

	loaded := a.Get("/keys/users/42").Want(http.StatusOK)
	b.Get("/keys/users/42?load=never").WantValue(loaded.Body)
}

// withComponent renders a user's kustomization of these resources and one of the components.
func withComponent(t *testing.T, resources, name string) string {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	harness.Check(t, err)
	component, err := filepath.Rel(dir, filepath.Join(harness.Root(), "deploy", name))
	harness.Check(t, err)
	for file, content := range map[string]string{
		"kustomization.yaml": "resources: [resources.yaml]\ncomponents: [" + component + "]\n",
		"resources.yaml":     resources,
	} {
		harness.Check(t, os.WriteFile(filepath.Join(dir, file), []byte(content), 0o600))
	}
	return render(t, dir)
}

func TestOneLineAddsTheSidecar(t *testing.T) {
	const deployment = `---
apiVersion: apps/v1
kind: Deployment
metadata: {name: %s, labels: {%s}}
spec: {template: {spec: {initContainers: [{name: migrate}], containers: [{name: app}]}}}
`
	apps := fmt.Sprintf(deployment, "web", "") + fmt.Sprintf(deployment, "worker", `nexcached/sidecar: "false"`)
	all := parse(t, withComponent(t, apps, "sidecar"))
	var got []string
	for _, o := range all {
		for _, c := range slices.Concat(o.Spec.Template.Spec.InitContainers, o.Spec.Template.Spec.Containers) {
			got = append(got, o.Metadata.Name+"/"+c.Name)
		}
	}
	if want := []string{"web/nexcached", "web/migrate", "web/app", "worker/migrate", "worker/app"}; !slices.Equal(got, want) {
		t.Errorf("the containers are %q, want %q", got, want)
	}
	sidecar := all.container(t, "nexcached")
	if sidecar.RestartPolicy != "Always" || sidecar.Startup == nil {
		t.Error("want a native sidecar, with a startup probe that holds the app back")
	}
	if addr := all.environment(sidecar)["NEXCACHED_ADDR"]; addr != "127.0.0.1:7070" {
		t.Errorf("the data is served on %q, want loopback", addr)
	}
}
