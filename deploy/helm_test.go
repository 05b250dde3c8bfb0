package deploy

import (
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/nexcached/nexcached/e2e/harness"
)

const chart = "helm/nexcached"

// appChart returns a user's chart that includes the sidecar, laid out as docs/kubernetes.md says.
func appChart(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	harness.Check(t, os.CopyFS(dir, os.DirFS("testdata/app")))
	harness.Check(t, os.CopyFS(filepath.Join(dir, "charts", "nexcached"), os.DirFS(chart)))
	return dir
}

// helmTemplate prepares to render a chart with these values, as the release "nexcached". It reaches no cluster.
func helmTemplate(t testing.TB, dir, values string) *exec.Cmd {
	t.Helper()
	cmd := command(t, "helm", "template", "nexcached", dir, "--namespace=strict", "--kubeconfig", os.DevNull, "--values=-")
	cmd.Stdin = strings.NewReader(values)
	return cmd
}

func renderChart(t testing.TB, dir, values string) string {
	t.Helper()
	return output(t, helmTemplate(t, dir, values))
}

// field returns what an object of this kind holds under a path of keys, whatever its shape.
func field(t *testing.T, rendered, kind, path string) any {
	t.Helper()
	for document := range strings.SplitSeq(rendered, "\n---\n") {
		var object map[string]any
		harness.Check(t, yaml.Unmarshal([]byte(document), &object))
		if object["kind"] != kind {
			continue
		}
		var value any = object
		for key := range strings.SplitSeq(path, ".") {
			members, _ := value.(map[string]any)
			value = members[key]
		}
		if value != nil {
			return value
		}
	}
	t.Fatalf("no %s has %s in:\n%s", kind, path, rendered)
	return nil
}

func wantSameField(t *testing.T, helm, kustomize, kind, path string) {
	t.Helper()
	got, want := field(t, helm, kind, path), field(t, kustomize, kind, path)
	if !reflect.DeepEqual(got, want) {
		t.Errorf("the %s's %s differs:\n     helm: %v\nkustomize: %v", kind, path, got, want)
	}
}

func TestChartPassesLint(t *testing.T) {
	output(t, command(t, "helm", "lint", "--strict", "--kubeconfig", os.DevNull, chart))
}

func TestChartMatchesTheStandaloneManifests(t *testing.T) {
	helm := renderChart(t, chart, "envFrom: [{configMapRef: {name: nexcached, optional: true}}]")
	kustomize := render(t, "standalone")
	for kind, paths := range map[string][]string{
		"StatefulSet":   {"metadata.name", "spec.replicas", "spec.serviceName", "spec.template.spec", "spec.volumeClaimTemplates"},
		"Service":       {"metadata.name", "spec.ports"},
		"NetworkPolicy": {"spec.policyTypes", "spec.ingress"},
	} {
		for _, path := range paths {
			wantSameField(t, helm, kustomize, kind, path)
		}
	}
}

func TestChartMatchesTheSidecarComponent(t *testing.T) {
	helm := renderChart(t, appChart(t),
		"nexcached: {envFrom: [{configMapRef: {name: nexcached, optional: true}}, {secretRef: {name: nexcached, optional: true}}]}")
	for _, path := range []string{"metadata.annotations", "spec.initContainers", "spec.volumes"} {
		wantSameField(t, helm, readFile(t, "sidecar/sidecar.yaml"), "Deployment", "spec.template."+path)
	}
	if objects := parse(t, helm); len(objects) != 1 {
		t.Errorf("got %d objects, want only the app's own Deployment", len(objects))
	}
}

func TestChartsSettingsReachTheProgram(t *testing.T) {
	rendered := renderChart(t, appChart(t), `nexcached:
  settings: {CAPACITY: 2000000, LOADER_FORCE_TTL: false, DRAIN_TIMEOUT: 0, LOADER_URL: "http://127.0.0.1:1/{key}?a=\"b\""}`)
	settings := newNode(t, rendered).settings()
	want := harness.Env{
		"ADDR": "127.0.0.1:0", "ADMIN_ADDR": "127.0.0.1:0", "CAPACITY": "2000000", "LOADER_FORCE_TTL": "false",
		"DRAIN_TIMEOUT": "0", "LOADER_URL": `http://127.0.0.1:1/{key}?a="b"`,
	}
	if !maps.Equal(settings, want) {
		t.Errorf("the settings are %v, want %v", settings, want)
	}
	if capacity := harness.Start(t, settings).Stats().Capacity; capacity != 2_000_000 {
		t.Errorf("the capacity is %d", capacity)
	}
}

func TestChartsSidecarStorageFollowsItsMemory(t *testing.T) {
	app := appChart(t)
	for values, want := range map[string][2]string{
		"{sidecar: {memory: 1Gi}}":         {"4096Mi", "10240Mi"},
		"{sidecar: {limitStorage: false}}": {"512Mi", ""},
		"{fleet: {enabled: true}}":         {"", ""},
	} {
		r := parse(t, renderChart(t, app, "nexcached: "+values)).container(t, "nexcached").Resources
		if got := [2]string{r.Requests.Storage, r.Limits.Storage}; got != want {
			t.Errorf("%s: the request and the limit are %q, want %q", values, got, want)
		}
	}
}

func TestChartsFleetIsOneCache(t *testing.T) {
	settings := newNode(t, renderChart(t, chart, "{fleet: {enabled: true}, standalone: {replicas: 2}}")).settings()
	if settings["VALKEY_URL"] != secret {
		t.Errorf("VALKEY_URL is %q, want it from a Secret", settings["VALKEY_URL"])
	}
	settings["VALKEY_URL"] = harness.StartValkey(t, harness.ValkeyServer).URL()
	a, b := harness.Start(t, settings), harness.Start(t, settings)
	a.Put("/keys/k", "v").Want(http.StatusCreated)
	b.Get("/keys/k").WantValue("v")
}

func TestPodMonitorFindsTheAdminPort(t *testing.T) {
	const values = "{podMonitor: {enabled: true, labels: {release: prometheus}}}"
	for _, rendered := range []string{renderChart(t, chart, values), renderChart(t, appChart(t), "nexcached: "+values)} {
		all := parse(t, rendered)
		monitor := all[slices.IndexFunc(all, func(o object) bool { return o.Kind == "PodMonitor" })]
		workload := all[slices.IndexFunc(all, func(o object) bool { return o.Spec.Template.Spec.Containers != nil })]
		if monitor.Metadata.Labels["release"] != "prometheus" || len(monitor.Spec.Selector.MatchLabels) == 0 {
			t.Errorf("want the given label and a selector in %+v", monitor)
		}
		for name, value := range monitor.Spec.Selector.MatchLabels {
			if got := workload.Spec.Template.Metadata.Labels[name]; got != value {
				t.Errorf("the pod's label %s is %q, but the monitor selects %q", name, got, value)
			}
		}
		if !slices.Contains(all.container(t, "nexcached").Ports, port{monitor.Spec.Endpoints[0].Port, "7071"}) {
			t.Errorf("%q is not the admin port", monitor.Spec.Endpoints[0].Port)
		}
	}
}

func TestSidecarCanBeSwitchedOff(t *testing.T) {
	app := appChart(t)
	for values, want := range map[string]int{"nexcached: {enabled: true}": 1, "nexcached: {enabled: false}": 0} {
		if got := len(parse(t, renderChart(t, app, values))[0].Spec.Template.Spec.InitContainers); got != want {
			t.Errorf("%s: got %d sidecars", values, got)
		}
	}
}

const tokensVolume = `settings: {TOKEN_FILE: /tokens/token},
  volumes: [{name: tokens, secret: {secretName: tokens}}], volumeMounts: [{name: tokens, mountPath: /tokens}]`

func TestChartMountsASecretsFile(t *testing.T) {
	for name, rendered := range map[string]string{
		"standalone": renderChart(t, chart, "{"+tokensVolume+"}"),
		"fleet":      renderChart(t, chart, "{"+tokensVolume+", fleet: {enabled: true}}"),
		"sidecar":    renderChart(t, appChart(t), "nexcached: {"+tokensVolume+"}"),
	} {
		n := newNode(t, rendered)
		mounts, volumes := n.container(t, "nexcached").Mounts, n.pod().Volumes
		mount, volume := mounts[len(mounts)-1], volumes[len(volumes)-1]
		if mount.Name != "tokens" || mount.Path != "/tokens" || volume.Name != "tokens" || (mounts[0].Path == "/data") == (name == "fleet") {
			t.Errorf("%s: the mounts are %v, and the volumes %v", name, mounts, volumes)
		}
		if settings := n.settings(); settings["TOKEN"] != "" || settings["TOKEN_FILE"] != "/tokens/token" {
			t.Errorf("%s: want TOKEN_FILE and no TOKEN, since both would stop the start: %v", name, settings)
		}
	}
}

func TestFleetsPodServesUntilItsEndpointHasGone(t *testing.T) {
	const values = "fleet: {enabled: true}"
	all := parse(t, renderChart(t, chart, values))
	const lag, drain = 2, 5
	if sleep := all.container(t, "nexcached").Lifecycle.PreStop.Sleep.Seconds; sleep < lag || sleep+drain >= all.pod().GracePeriod {
		t.Errorf("SIGTERM comes after %d s, and SIGKILL after %d s", sleep, all.pod().GracePeriod)
	}

	older := helmTemplate(t, chart, values)
	older.Args = append(older.Args, "--kube-version=1.29.4-eks-036c24b")
	if strings.Contains(output(t, older), "preStop") {
		t.Error("Kubernetes 1.29 is given a hook that it refuses")
	}
}

func TestMeshedCallersAreAdmittedAndNoOthers(t *testing.T) {
	standalone := withComponent(t, render(t, "standalone"), "mesh")
	wantSameField(t, renderChart(t, chart, "standalone: {networkPolicy: {mesh: true}}"), standalone, "NetworkPolicy", "spec.ingress")

	for _, dir := range []string{"standalone", "fleet"} {
		plain := field(t, render(t, dir), "NetworkPolicy", "spec.ingress").([]any)
		meshed := field(t, withComponent(t, render(t, dir), "mesh"), "NetworkPolicy", "spec.ingress").([]any)
		if len(meshed) != len(plain)+1 {
			t.Fatalf("%s: want one more rule, for the probes: %v", dir, meshed)
		}
		for i, rule := range plain {
			want := rule.(map[string]any)
			want["ports"] = append(want["ports"].([]any), map[string]any{"port": 15008}, map[string]any{"port": 4143})
			if !reflect.DeepEqual(meshed[i], want) {
				t.Errorf("%s: got %v, want %v", dir, meshed[i], want)
			}
		}
	}
}
