package browser

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/cdproto/security"
	"github.com/chromedp/chromedp"

	"github.com/nexcached/nexcached/e2e/harness"
	"github.com/nexcached/nexcached/e2e/launch"
)

// startNginx serves a folder with these directives, and returns its address.
func startNginx(t *testing.T, folder, directives string) string {
	t.Helper()
	program, addr := harness.Need(t, "nginx", "install Debian's nginx"), "127.0.0.1:"+harness.FreePort(t)
	config := filepath.Join(folder, "nginx.conf")
	harness.Check(t, os.WriteFile(config, fmt.Appendf(nil, `daemon off; master_process off; pid nginx.pid; events {}
		http {
			access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
			server { listen %s; root .; %s }
		}`, addr, directives), 0o600))
	process, err := launch.Command{Dir: folder, Args: []string{program, "-e", "stderr", "-p", folder, "-c", config}}.Start(context.Background())
	harness.Check(t, err)
	t.Cleanup(process.Kill)
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	harness.Check(t, process.Await(ctx, func() error {
		conn, err := net.Dial("tcp", addr)
		if err != nil {
			return err
		}
		return conn.Close()
	}))
	return addr
}

// useEveryRoute browses to an entry and removes it and its prefix, which takes every request that the page can make.
func (b tab) useEveryRoute(in *harness.Instance) {
	b.t.Helper()
	in.Put("/keys/pages/https:%2F%2Fa.example", "a page").Want(http.StatusCreated)
	in.Put("/keys/pages/other", "").Want(http.StatusCreated)
	in.Get("/keys/pages/other").Want(http.StatusOK)
	b.await("#hot-keys", "pages/other 1 0 0 B")
	b.press("#prefixes", "pages/")
	b.press("#keys", "pages/https://a.example")
	b.await("#value", "a page")
	b.press("#look-up", "Remove this key…")
	b.confirm("Removed.")
	b.press("#keys", "Remove this prefix…")
	b.confirm("Removed 1 entry.")
	if left := in.Stats().Entries; left != 0 {
		b.t.Errorf("%d entries are left", left)
	}
}

func TestPageOverTLS(t *testing.T) {
	cert := harness.NewCertificate(t)
	in := harness.New(t, harness.Env{"TOKEN": "a-token-for-tests"}, harness.TLS(cert.Trust))
	in.Env["TLS_CERT_FILE"], in.Env["TLS_KEY_FILE"] = in.WriteFile("cert.pem", cert.CertPEM), in.WriteFile("key.pem", cert.KeyPEM)
	in.Start()
	b := newTab(t)
	_, err := chromedp.Call(b.ctx, security.SetIgnoreCertificateErrors, security.SetIgnoreCertificateErrorsParams{Ignore: true}) // it is self-signed
	harness.Check(t, err)
	b.open("https://anyone:a-token-for-tests@" + in.Started.Addrs[0] + "/")
	b.await("#first-step", "curl https://"+in.Started.Addrs[0]+"/keys/greeting")
	b.useEveryRoute(in)
}

func TestPageUnderASubPathOfAReverseProxy(t *testing.T) {
	in := harness.Start(t, nil)
	proxy := startNginx(t, t.TempDir(), fmt.Sprintf("location /ops/cache/ { proxy_pass %s/; }", in.URL))
	b := openStatus(t, "http://"+proxy+"/ops/cache") // nginx adds the slash
	b.await("#first-step", "curl http://"+proxy+"/ops/cache/keys/greeting")
	b.useEveryRoute(in)
	b.awaitTrue(`[...document.links].every(link => link.pathname.startsWith("/ops/cache/"))`)

	in.Stop()
	b.await("#offline", "it answered 502")
}

func TestNamedLoadersOfARealOrigin(t *testing.T) {
	folder := t.TempDir()
	harness.Check(t, os.WriteFile(filepath.Join(folder, "jacket.json"), []byte(`{"price":129}`), 0o600))
	origin := "http://" + startNginx(t, folder, `default_type application/json;
		location /fresh/ { alias ./; expires 1h; add_header Cache-Tag clothes; add_header Age 600; }
		location /brief/ { alias ./; expires 1s; }`)
	in := harness.Start(t, harness.Env{
		"LOADERS": "shop,stock", "LOADER_SHOP_URL": origin + "/fresh/{+key}", "LOADER_STOCK_URL": origin + "/brief/{key}",
	})
	for range 4 {
		in.Get("/through/shop/jacket.json").Want(http.StatusOK)
	}
	in.Get("/keys/stock/jacket.json").Want(http.StatusOK)
	b := openStatus(t, in.URL)
	b.await("#loaders", "shop shop/ Hits 3 Misses 1 Hit ratio 75% Calls 1 Calls spared 3 Wait spared ")
	b.await("#loaders", "stored 1 Half of the calls took up to ")
	b.await("#loaders", "stock stock/ Hits 0 Misses 1 Hit ratio 0% Calls 1 Calls spared 0")

	b.press("#hot-keys", "shop/jacket.json")
	b.await("#facts", "Value 13 B · application/json Source Loaded by shop Reply 10 min")
	b.await("#tags", "clothes")
	b.await("#value", `{"price":129}`)

	b.press("#hot-keys", "stock/jacket.json")
	b.await("#verdict", "Stale, and still held: stock/jacket.json") // for its ETag
	b.await("#facts", "Source Loaded by stock")
	b.press("#loaders", "stock/")
	b.await("#keys", "stock/jacket.json Loaded 13 B Stale for ")
	b.press("#keys", "Remove this prefix…")
	b.await("dialog", "Stale, and held in case the origin fails: 1.")
	b.confirm("Removed 1 entry.")
}

func TestRefusalsAreInTheBanner(t *testing.T) {
	const connections = 8
	in := harness.Start(t, harness.Env{"MAX_CONNECTIONS": fmt.Sprint(connections), "MAX_VALUE": "1KiB"})
	var uploads []*harness.Conn
	for i := range connections {
		upload := in.Dial().Begin("PUT", fmt.Sprintf("/keys/%d", i), "Content-Length: 1", "Expect: 100-continue", "Connection: close")
		upload.Reply().Want(http.StatusContinue)
		uploads = append(uploads, upload)
	}
	in.Get("/keys/0").Want(http.StatusServiceUnavailable)
	for _, upload := range uploads {
		upload.Send("v").Reply().Want(http.StatusCreated)
	}
	b := openStatus(t, in.URL)
	b.await(lead, "Connections are refused")
	b.await(lead, "raise NEXCACHED_MAX_CONNECTIONS")
	b.awaitTrue(`state.dataset.level === "error"`)

	in.Put("/keys/large", string(noise(2000))).Want(http.StatusRequestEntityTooLarge)
	b.await("#too-large", "Writes are refused as too large (1 of late): send less, or raise NEXCACHED_MAX_VALUE, which is 1024 bytes")
}
