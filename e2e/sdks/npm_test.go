package sdks

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
	"github.com/nexcached/nexcached/e2e/launch"
)

// pack returns the tarball of a package that has one file, named data.
func pack(t *testing.T, name string, data []byte) []byte {
	var tarball bytes.Buffer
	zipped := gzip.NewWriter(&tarball)
	archive := tar.NewWriter(zipped)
	for file, content := range map[string][]byte{"package.json": fmt.Appendf(nil, `{"name":%q,"version":"1.0.0"}`, name), "data": data} {
		harness.Check(t, archive.WriteHeader(&tar.Header{Name: "package/" + file, Mode: 0o644, Size: int64(len(content))}))
		_, err := archive.Write(content)
		harness.Check(t, err)
	}
	harness.Check(t, archive.Close())
	harness.Check(t, zipped.Close())
	return tarball.Bytes()
}

// mockRegistry serves these packages. Bodies are not rewritten, so it names its tarballs under the URL that npm is given.
func mockRegistry(t *testing.T, registryURL string, packages map[string][]byte) http.HandlerFunc {
	replies := map[string]http.HandlerFunc{}
	for name, data := range packages {
		tarball, path := pack(t, name, data), "/"+name+"/-/1.0.0.tgz"
		sum := sha512.Sum512(tarball)
		replies[path] = harness.Respond(200, string(tarball), "Cache-Control: public, max-age=31557600, immutable")
		replies["/"+name] = harness.Respond(200, fmt.Sprintf(
			`{"name":%[1]q,"dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{"name":%[1]q,"version":"1.0.0","dist":{"tarball":%q,"integrity":"sha512-%s"}}}}`,
			name, registryURL+path, base64.StdEncoding.EncodeToString(sum[:]),
		), "Content-Type: application/json", "Cache-Control: public, max-age=300")
	}
	return func(w http.ResponseWriter, r *http.Request) {
		if reply, ok := replies[r.URL.Path]; ok {
			reply(w, r)
		} else {
			http.NotFound(w, r)
		}
	}
}

func TestNpmInstallsAPackageOverMaxValue(t *testing.T) {
	t.Parallel()
	npm := harness.Need(t, "npm", "install Node 20 or later")
	large := make([]byte, 3<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large) // it does not fail
	packages := map[string][]byte{"large": large, "@shop/small": []byte("small")}
	install := func(registryURL string) {
		dir := t.TempDir()
		run(t, launch.Command{Dir: dir, Args: []string{
			npm, "install", "large", "@shop/small", "--prefix", dir, "--cache", filepath.Join(dir, "cache"), "--registry", registryURL + "/",
			"--noproxy=127.0.0.1", "--fetch-retries=0", "--no-audit", "--no-fund", "--no-update-notifier", "--ignore-scripts",
		}})
		for name, want := range packages {
			if got, err := os.ReadFile(filepath.Join(dir, "node_modules", name, "data")); !bytes.Equal(got, want) {
				t.Errorf("%s has %d bytes that are not the %d published: %v", name, len(got), len(want), err)
			}
		}
	}
	direct := harness.NewLoader(t, nil)
	direct.Serve(mockRegistry(t, direct.URL, packages))
	install(direct.URL)

	origin := harness.NewLoader(t, nil)
	in := harness.Start(t, env{"LOADER_URL": origin.URL + "/{+key}", "MAX_VALUE": "1MiB"})
	origin.Serve(mockRegistry(t, in.URL+"/through", packages))
	install(in.URL + "/through")
	cold := len(origin.Calls())
	install(in.URL + "/through")
	for _, call := range origin.Calls()[cold:] {
		if call.URL.Path != "/large/-/1.0.0.tgz" {
			t.Errorf("the second install loaded %s again, with %v", call.URL, call.Header)
		}
	}
}
