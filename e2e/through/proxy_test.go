package through

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

// forwardProxy leads to one host, for the user "user" with the password "p@ss".
func forwardProxy(t *testing.T, host string) *harness.Loader {
	forward := &httputil.ReverseProxy{Rewrite: func(*httputil.ProxyRequest) {}}
	return harness.NewLoader(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Proxy-Authorization") != "Basic dXNlcjpwQHNz":
			w.WriteHeader(http.StatusProxyAuthRequired)
		case r.URL.Host != host:
			w.WriteHeader(http.StatusForbidden)
		case r.Method == http.MethodConnect:
			tunnel(t, w, host)
		default:
			// Or the server would close the request's body at the reply's head, before the transport has seen its end.
			_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/1.1 supports it
			forward.ServeHTTP(w, r)
		}
	})
}

func tunnel(t *testing.T, w http.ResponseWriter, host string) {
	server, err := new(net.Dialer).DialContext(t.Context(), "tcp", host)
	if err != nil {
		panic(err)
	}
	defer server.Close()
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		panic(err)
	}
	defer client.Close()
	// Errors show at the ends of the tunnel.
	_, _ = io.WriteString(client, "HTTP/1.1 200 Connection established\r\n\r\n")
	go func() { _, _ = io.Copy(client, server) }()
	_, _ = io.Copy(server, client)
}

func TestForwardProxy(t *testing.T) {
	t.Parallel()
	for scheme, firstMethod := range map[string]string{"http": "GET", "https": "CONNECT"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			origin := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Header.Get("Proxy-Authorization") != "" {
					t.Error("the origin got the proxy's password")
				}
				echoRequest(w, r)
			}))
			certificate := harness.NewCertificate(t)
			if scheme == "https" {
				pair, err := tls.X509KeyPair([]byte(certificate.CertPEM), []byte(certificate.KeyPEM))
				harness.Check(t, err)
				origin.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
				origin.StartTLS()
			} else {
				origin.Start()
			}
			t.Cleanup(origin.Close)
			proxy := forwardProxy(t, origin.Listener.Addr().String())
			url := origin.URL + "/base/{+key}"
			in := harness.New(t, env{
				"LOADERS":        "api,wrong",
				"LOADER_API_URL": url, "LOADER_API_PROXY": strings.Replace(proxy.URL, "//", "//user:p%40ss@", 1), "LOADER_API_WRITES": "true",
				"LOADER_WRONG_URL": url, "LOADER_WRONG_PROXY": strings.Replace(proxy.URL, "//", "//user:hunter2@", 1),
			}, harness.Environ("SSL_CERT_FILE=ca.pem"))
			in.WriteFile("ca.pem", certificate.CertPEM)
			in.Start()

			for _, cacheStatus := range []string{loaded, hit} {
				wantReply(t, in.Get("/through/api/a?b=%26"), 200, "GET /base/a?b=%26 ", cacheStatus)
			}
			if call := lastCall(t, proxy); call.Method != firstMethod {
				t.Errorf("the proxy got %s %s", call.Method, call.RequestURI)
			}
			in.Put("/through/api/a", large).WantValue("PUT /base/a " + large)

			refused := in.Get("/through/wrong/a").WantProblem(502, "proxy")
			if strings.Contains(refused.Body+in.Log(), "hunter2") {
				t.Error("the proxy's password was shown")
			}
		})
	}
}
