package through

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
	"github.com/nexcached/nexcached/e2e/launch"
)

// A probe is a request, with what shows that the origin has understood it as meant.
type probe struct {
	target string // and after a space, a form to POST
	status int
	holds  string // in the body or in a header
}

func (p probe) send(t *testing.T, c *harness.Client, base string) answer {
	method, headers := "GET", []string(nil)
	target, form, isPost := strings.Cut(p.target, " ")
	if isPost {
		method, headers = "POST", []string{"Content-Type: application/x-www-form-urlencoded"}
	}
	got, err := send(t.Context(), c, method, base+target, form, headers...)
	harness.Check(t, err)
	return got
}

func TestJSONServer(t *testing.T) {
	t.Parallel()
	program := harness.Need(t, "json-server", "npm install --global json-server@0.17.4")
	port := harness.FreePort(t)
	origin := startOrigin(t, port, "/posts", map[string]string{"db.json": `{"posts":[
		{"id":1,"title":"R&D"}, {"id":2,"title":"red boots"}, {"id":3,"title":"C++"}, {"id":4,"title":"100% wool"},
		{"id":5,"title":"Zürich 東京"}, {"id":"@me","title":"Rust"}, {"id":7,"title":"red+boots"}]}`},
		program, "--quiet", "--host", "127.0.0.1", "--port", port, "db.json")

	// json-server says no-cache and sends an ETag, so each later read is a revalidation.
	compare(t, origin, "fwd=stale; fwd-status=304", []probe{
		{"/posts", 200, "Rust"},
		{"/posts?_page=2&_limit=2", 200, `rel="next"`},
		{"/posts?_sort=title&_order=desc&_start=1&_end=3", 200, "X-Total-Count: 7"},
		{"/posts?title=R%26D", 200, `"id": 1`},
		{"/posts?title=red+boots", 200, `"id": 2`},
		{"/posts?title=red%2Bboots", 200, `"id": 7`},
		{"/posts?q=C%2B%2B", 200, `"id": 3`},
		{"/posts?q=100%25", 200, `"id": 4`},
		{"/posts?q=Z%C3%BCrich%20%E6%9D%B1", 200, `"id": 5`},
		{"/posts?id[]=1&id[]=3&load=never&ttl=x", 200, "C++"},
		{"/posts/@me", 200, "Rust"},
		{"/posts/99", 404, "{}"},
		{"/posts/%E0%A4", 500, "URIError"},
		{"/posts?title_like=(", 500, "SyntaxError"},
	})
}

func TestPrometheus(t *testing.T) {
	t.Parallel()
	program := harness.Need(t, "prometheus", "install the package prometheus")
	port := harness.FreePort(t)
	origin := startOrigin(t, port, "/-/ready", map[string]string{"empty.yaml": ""},
		program, "--config.file=empty.yaml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:"+port)

	const query = "/api/v1/query?time=1000&query="
	compare(t, origin, "; hit", []probe{
		{query + "1%2B2", 200, `"3"`},
		{query + "7+%25+4", 200, `"3"`},
		{query + "%22R%26D%22", 200, `"R\u0026D"`},
		{query + "%22Z%C3%BCrich%22", 200, "Zürich"},
		{"/api/v1/query_range?query=time()&start=1970-01-01T01:00:00%2B01:00&end=30&step=15", 200, `[15,"15"]`},
		{"/api/v1/series?match[]=up&start=0&end=1", 200, `"data":[]`},
		{query + "1+2", 400, "parse error"},
		{query + "sum(", 400, "parse error"},
		{"/api/v1/query time=1000&query=1%2B2", 200, `"3"`},
		{"/api/v1/query time=1000&query=2%2B2", 200, `"4"`},
		{"/api/v1/query_range query=time()&start=0&end=30&step=15", 200, `[15,"15"]`},
		{"/api/v1/query query=sum(", 400, "parse error"},
		{"/api/v1/nothing", 404, "not found"},
	})
}

// startOrigin runs a server in a folder with these files, and waits until a path answers 200.
func startOrigin(t *testing.T, port, readyPath string, files map[string]string, args ...string) *harness.Client {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		harness.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	process, err := launch.Command{Dir: dir, Args: args}.Start(context.Background())
	harness.Check(t, err)
	t.Cleanup(process.Kill)
	origin := harness.NewClient(t, "127.0.0.1:"+port, nil)
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	harness.Check(t, process.Await(ctx, func() error {
		got, err := send(ctx, origin, "GET", readyPath, "")
		if err == nil && got.status != http.StatusOK {
			return errors.New(got.body)
		}
		return err
	}))
	return origin
}

// compare expects each probe to give through the cache what it gives directly: on a
// miss, when it is cached, and after a restart. Cached is a 200's Cache-Status by then.
func compare(t *testing.T, origin *harness.Client, cached string, probes []probe) {
	in := harness.Start(t, env{"LOADER_URL": origin.URL + "/{+key}", "LOADER_CACHE_POST": "api/v1/query,api/v1/query_range"})
	round := func(when, cacheStatus string) {
		for _, p := range probes {
			want := p.send(t, origin, "")
			if want.status != p.status || !strings.Contains(want.String(), p.holds) {
				t.Fatalf("%s gave %v directly, want %d with %s", p.target, want, p.status, p.holds)
			}
			got := p.send(t, in.Client, "/through")
			if status := got.header.Get("Cache-Status"); p.status == 200 && !strings.Contains(status, cacheStatus) {
				t.Errorf("%s, %s: Cache-Status is %q, want %q", p.target, when, status, cacheStatus)
			}
			if want.header.Get("ETag") == "" {
				got.header.Del("ETag") // the cache's own
			}
			if got, want := got.comparable(in.URL+"/through"), want.comparable(origin.URL); !reflect.DeepEqual(got, want) {
				t.Errorf("%s, %s: got %v\nwant %v", p.target, when, got, want)
			}
		}
	}
	round("on a miss", "fwd=uri-miss; fwd-status=200; stored")
	round("when cached", cached)
	in.Restart()
	round("after a restart", cached)
}

type answer struct {
	status int
	header http.Header
	body   string
}

func headerOf(lines []string) http.Header {
	header := http.Header{}
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ": ")
		header.Add(name, value)
	}
	return header
}

// send is Client.Do without its check against the cache's own spec.
func send(ctx context.Context, c *harness.Client, method, target, body string, headers ...string) (answer, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.URL+target, strings.NewReader(body))
	if err != nil {
		return answer{}, err
	}
	req.Header = headerOf(headers)
	resp, err := c.HTTP.Do(req)
	if err != nil {
		return answer{}, err
	}
	defer resp.Body.Close()
	content, err := io.ReadAll(resp.Body)
	return answer{resp.StatusCode, resp.Header, string(content)}, err
}

func (a answer) String() string {
	var header strings.Builder
	_ = a.header.Write(&header) // a Builder does not fail
	return fmt.Sprintf("%d\n%s\n%s", a.status, &header, a.body)
}

// comparable returns a without the headers that the cache is documented to drop, add or replace,
// and with links that are relative to the API's base URL.
func (a answer) comparable(base string) answer {
	a.header = a.header.Clone()
	for i, link := range a.header["Link"] {
		a.header["Link"][i] = strings.ReplaceAll(link, base, "")
	}
	maps.DeleteFunc(a.header, func(name string, _ []string) bool { return strings.HasPrefix(name, "Access-Control-") })
	for _, name := range []string{
		"Connection", "Keep-Alive", "Content-Length", "Date", "Age", "Cache-Status",
		"X-Content-Type-Options", "Content-Security-Policy", "Cross-Origin-Resource-Policy",
	} {
		a.header.Del(name)
	}
	return a
}
