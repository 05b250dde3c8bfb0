package e2e

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

// startWithSocket starts an instance whose first listener is a Unix socket, and whose second is TCP.
func startWithSocket(t *testing.T, in *harness.Instance) {
	t.Helper()
	in.Env["ADDR"] = "unix:" + in.Path("cache.sock") + ",127.0.0.1:0"
	in.Start()
}

func TestListenersShareOneCache(t *testing.T) {
	t.Parallel()
	in := harness.New(t, nil)
	startWithSocket(t, in)
	want(t, "first address", in.Started.Addrs[0], "unix:"+in.Path("cache.sock"))
	in.Put("/keys/k", "v", "Host: no-browser-comes-this-way").Want(201)
	tcp := harness.NewClient(t, in.Started.Addrs[1], nil)
	tcp.Get("/keys/k").WantValue("v")
	tcp.Get("/keys/k", "Host: other.example").Want(403)

	in.Stop()
	if _, err := os.Stat(in.Path("cache.sock")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the socket is left after a clean stop: %v", err)
	}
}

func TestSocketOfAKilledInstanceIsReplaced(t *testing.T) {
	t.Parallel()
	in := harness.New(t, nil)
	startWithSocket(t, in)
	in.Kill()
	in.Start()
	in.Get("/readyz").Want(200)
}

func TestTakenAddressStopsTheStart(t *testing.T) {
	t.Parallel()
	in := harness.New(t, nil)
	startWithSocket(t, in)
	putAll(in, "k")
	for _, addr := range append(in.Started.Addrs, "unix:"+in.WriteFile("notes", "mine")) {
		harness.WantText(t, harness.New(t, env{"ADDR": addr}).FailStart(), strings.TrimPrefix(addr, "unix:"))
	}
	harness.NewClient(t, in.Started.Addrs[0], nil).Get("/keys/k").WantValue("k")
	want(t, "the file that is no socket", in.ReadFile("notes"), "mine")
}

func TestAdminListenerServesProbesAndMetricsAlone(t *testing.T) {
	t.Parallel()
	in := harness.Start(t, env{"ADMIN_ADDR": "127.0.0.1:0", "TOKEN": token})
	putAll(in, "k")
	admin := in.Admin()
	admin.Get("/healthz").Want(200)
	admin.Get("/readyz").Want(200)
	harness.WantText(t, admin.Get("/metrics").Want(200).Body, "nexcached_entries 1\n")

	admin.Token = token
	for _, target := range []string{"/keys", "/dump", "/stats", "/openapi.yaml", "/"} {
		admin.Get(target).WantProblem(404)
	}
	admin.Do("HEAD", "/keys/k", "").Want(404)
	wantWritesRefused(t, in, admin, 404)
}

func wantHealthy(t *testing.T, settings env, healthy bool) {
	t.Helper()
	if said, status := harness.New(t, settings).Run("healthcheck"); (status == 0) != healthy {
		t.Errorf("healthcheck with %v: exit status %d and %q, want healthy = %t", settings, status, said, healthy)
	}
}

func TestHealthcheck(t *testing.T) {
	t.Parallel()
	in := harness.New(t, env{"ADMIN_ADDR": "127.0.0.1:0", "TOKEN": token})
	startWithSocket(t, in)
	socket, tcp, nowhere := in.Started.Addrs[0], in.Started.Addrs[1], refusingAddr(t)
	unready := strings.TrimPrefix(harness.NewLoader(t, harness.Respond(503, "")).URL, "http://")

	wantHealthy(t, env{"ADDR": tcp + "," + nowhere}, true)
	wantHealthy(t, env{"ADDR": socket}, true)
	wantHealthy(t, env{"ADDR": nowhere, "ADMIN_ADDR": in.Started.AdminAddr}, true)
	wantHealthy(t, env{"ADDR": nowhere + "," + tcp}, false)
	wantHealthy(t, env{"ADDR": tcp, "ADMIN_ADDR": nowhere}, false)
	wantHealthy(t, env{"ADDR": unready}, false)
}

func newWithTLS(t *testing.T, cert harness.Certificate) *harness.Instance {
	t.Helper()
	in := harness.New(t, nil, harness.TLS(cert.Trust))
	in.Env["TLS_CERT_FILE"], in.Env["TLS_KEY_FILE"] = in.WriteFile("cert.pem", cert.CertPEM), in.WriteFile("key.pem", cert.KeyPEM)
	return in
}

func TestTLSCoversTheTCPListenersOfAddr(t *testing.T) {
	t.Parallel()
	cert := harness.NewCertificate(t)
	in := newWithTLS(t, cert)
	in.Env["ADMIN_ADDR"] = "127.0.0.1:0"
	startWithSocket(t, in)
	tcp := in.Started.Addrs[1]

	large := strings.Repeat(everyByte(), 4096)
	secure := harness.NewClient(t, tcp, cert.Trust)
	secure.Put("/keys/k", large).Want(201)
	secure.Get("/keys/k").WantValue(large)
	secure.Get("/keys/k", "Host: other.example").Want(403)
	harness.NewClient(t, in.Started.Addrs[0], nil).Get("/keys/k").WantValue(large)
	in.Admin().Get("/readyz").Want(200)
	if reply, err := harness.NewClient(t, tcp, nil).Try("GET", "/keys/k", nil); err == nil {
		reply.Want(400)
	}
	wantHealthy(t, env{"ADDR": tcp, "TLS_CERT_FILE": in.Path("cert.pem"), "TLS_KEY_FILE": in.Path("key.pem")}, true)
}

func TestCertificateIsRereadWhenItChanges(t *testing.T) {
	t.Parallel()
	old, renewed := harness.NewCertificate(t), harness.NewCertificate(t)
	in := newWithTLS(t, old)
	in.Start()
	serves := func(cert harness.Certificate) bool {
		client := harness.NewClient(t, in.Started.Addrs[0], cert.Trust)
		_, err := client.Try("GET", "/healthz", nil, "Connection: close")
		return err == nil
	}
	open := in.Dial()

	in.WriteFile("cert.pem", renewed.CertPEM)
	want(t, "the old pair serves while only half of the new one is written", serves(old), true)
	in.WriteFile("key.pem", renewed.KeyPEM)
	harness.Eventually(t, "the new certificate", func() bool { return serves(renewed) })
	want(t, "the old certificate serves", serves(old), false)
	open.Begin("GET", "/healthz").Reply().Want(200)

	in.Stop()
	in.WriteFile("key.pem", old.KeyPEM)
	harness.WantText(t, in.FailStart(), "TLS_")
}
