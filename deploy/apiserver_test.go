package deploy

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

// startCluster runs a control plane with no nodes, and returns a kubectl for it.
func startCluster(t *testing.T) (kubectl func(args ...string) *exec.Cmd) {
	t.Helper()
	dir, port := t.TempDir(), harness.FreePort(t)
	store, peer := "http://127.0.0.1:"+harness.FreePort(t), "http://127.0.0.1:"+harness.FreePort(t)
	background(t, command(t, "etcd", "--data-dir", dir+"/etcd", "--unsafe-no-fsync",
		"--listen-client-urls", store, "--advertise-client-urls", store,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer))

	harness.Check(t, os.WriteFile(dir+"/tokens", []byte(token+",admin,admin,system:masters\n"), 0o600))
	// The server makes this key and its certificate before it reads the service accounts' key.
	key, cert := dir+"/apiserver.key", dir+"/apiserver.crt"
	background(t, command(t, "kube-apiserver", "--etcd-servers", store, "--cert-dir", dir, "--token-auth-file", dir+"/tokens",
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port", port, "--endpoint-reconciler-type=none",
		"--service-cluster-ip-range=10.0.0.0/24", "--service-account-issuer=https://localhost",
		"--service-account-key-file", key, "--service-account-signing-key-file", key))

	kubectl = func(args ...string) *exec.Cmd {
		return command(t, "kubectl", append([]string{
			"--kubeconfig", os.DevNull, "--cache-dir", dir + "/cache", "--server=https://127.0.0.1:" + port,
			"--certificate-authority", cert, "--token", token,
		}, args...)...)
	}
	awaitPort(t, port)
	harness.Eventually(t, "the API server", func() bool { return kubectl("get", "--raw=/readyz").Run() == nil })
	return kubectl
}

func TestAPIServerAcceptsManifestsAsRestricted(t *testing.T) {
	harness.Slow(t)
	kubectl := startCluster(t)
	output(t, kubectl("create", "namespace", "strict"))
	// Enforcement is of pods alone. For a workload's template, a violation is a warning.
	output(t, kubectl("label", "namespace", "strict", "pod-security.kubernetes.io/warn=restricted"))
	apply := func(manifests string) (string, error) {
		cmd := kubectl("apply", "--namespace=strict", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "--filename=-")
		cmd.Stdin = strings.NewReader(manifests)
		out, err := cmd.CombinedOutput()
		return string(out), err
	}

	for name, manifests := range map[string]string{
		"example":             render(t, "example"),
		"standalone":          render(t, "standalone"),
		"fleet":               render(t, "fleet"),
		"the chart":           renderChart(t, chart, "standalone: {storageClass: fast, cpu: 1, podAnnotations: {a: b}, pod: {nodeSelector: {disk: ssd}}}"),
		"a meshed fleet":      withComponent(t, render(t, "fleet"), "mesh"),
		"the chart's files":   renderChart(t, chart, "{"+tokensVolume+", standalone: {networkPolicy: {mesh: true}}}"),
		"the chart's fleet":   renderChart(t, chart, "{fleet: {enabled: true}, standalone: {replicas: 3}}"),
		"the chart's sidecar": renderChart(t, appChart(t), "nexcached: {"+tokensVolume+"}"),
	} {
		// The server hears of the namespace's label a moment later; this also shows that the check can fail.
		harness.Eventually(t, "a lax copy of "+name+" to be refused", func() bool {
			out, err := apply(strings.ReplaceAll(manifests, "allowPrivilegeEscalation: false", "allowPrivilegeEscalation: true"))
			return err != nil && strings.Contains(out, "PodSecurity")
		})
		if out, err := apply(manifests); err != nil {
			t.Errorf("%s: %v\n%s", name, err, out)
		}
	}
}
