package docs

import (
	"fmt"
	"maps"
	"net/http"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/nexcached/nexcached/e2e/clients"
	"github.com/nexcached/nexcached/e2e/harness"
)

// The addresses that the pages use. The tests put their own in their place.
const cacheURL, apiURL = "http://127.0.0.1:7070", "http://127.0.0.1:8080"

var (
	fence   = regexp.MustCompile("(?ms)^```(\\w+)\n(.*?)^```$")
	setting = regexp.MustCompile(`NEXCACHED_(\w+)='?([^' ]+)`)
	printed = regexp.MustCompile(`(?m)(?:#|//) →(.*)$`)

	interpreters = map[string]func(t *testing.T, code string) *exec.Cmd{
		"sh":     bash,
		"python": func(t *testing.T, code string) *exec.Cmd { return clients.Python(t, "-c", code) },
		"js": func(t *testing.T, code string) *exec.Cmd {
			return clients.Node(t, "--input-type=module", "--eval", code)
		},
	}
)

func bash(t *testing.T, code string) *exec.Cmd {
	for _, program := range append(captures(`\b(curl|openssl|ccache|cc) `, code), "bash") {
		harness.Need(t, program, "install it to run this page's code")
	}
	cmd := exec.CommandContext(t.Context(), "bash", "-euo", "pipefail", "-c", code)
	cmd.Dir = t.TempDir()
	return cmd
}

// A section is the code under one heading of a page.
type section struct {
	title string
	env   harness.Env       // from a block that starts nexcached
	code  map[string]string // by language
}

func sections(t *testing.T, page string) []section {
	t.Helper()
	var all []section
	for text := range strings.SplitSeq(read(t, page), "\n## ") {
		s := section{env: harness.Env{}, code: map[string]string{}}
		s.title, _, _ = strings.Cut(text, "\n")
		for _, block := range fence.FindAllStringSubmatch(text, -1) {
			if language, code := block[1], block[2]; strings.HasSuffix(code, " nexcached\n") {
				for _, pair := range setting.FindAllStringSubmatch(code, -1) {
					s.env[pair[1]] = pair[2]
				}
			} else if language != "groovy" { // Gradle is too heavy a tool to ask for
				s.code[language] += code
			}
		}
		if len(s.code) > 0 {
			all = append(all, s)
		}
	}
	if len(all) == 0 {
		t.Fatalf("found no code in %s", page)
	}
	return all
}

// run runs each language's code, after that of setUp, against a new instance. It must print what its comments say.
func (s section) run(t *testing.T, setUp section) {
	for language, code := range s.code {
		t.Run(s.title+"/"+language, func(t *testing.T) {
			interpreter, known := interpreters[language]
			if !known {
				t.Fatalf("no interpreter for %q", language)
			}
			code = setUp.code[language] + code
			want := promisedOutput(t, code)

			env := maps.Clone(setUp.env)
			for name, value := range env {
				env[name] = strings.ReplaceAll(value, apiURL, harness.NewLoader(t, readersAPI().ServeHTTP).URL)
			}
			in := harness.Start(t, env)
			cmd := interpreter(t, strings.ReplaceAll(code, cacheURL, in.URL))
			cmd.Env = append(cmd.Environ(), "no_proxy=*", "CCACHE_DIR="+cmd.Dir)
			wantOutput(t, cmd, want)
		})
	}
}

// promisedOutput returns what the comments in some code say that it prints.
func promisedOutput(t *testing.T, code string) string {
	t.Helper()
	var want strings.Builder
	for _, line := range printed.FindAllStringSubmatch(code, -1) {
		want.WriteString(line[1] + "\n")
	}
	if want.Len() == 0 || strings.Contains(strings.ReplaceAll(code, cacheURL, ""), "://") {
		t.Fatalf("the code must say what it prints, and talk only to %s", cacheURL)
	}
	return want.String()
}

// readersAPI is the service that the recipes put behind the cache.
func readersAPI() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/search", func(w http.ResponseWriter, r *http.Request) {
		harness.Respond(http.StatusOK, `{"query":"`+r.FormValue("q")+`","found":3}`)(w, r)
	})
	mux.Handle("/users/42", harness.Respond(http.StatusOK, `{"id":42}`, "Cache-Tag: user-42"))
	var carts sync.Map
	carts.Store("Bearer ada", `"boots"`)
	mux.HandleFunc("GET /cart", func(w http.ResponseWriter, r *http.Request) {
		items, _ := carts.LoadOrStore(r.Header.Get("Authorization"), "")
		harness.Respond(http.StatusOK, fmt.Sprintf("[%s]\n", items), "Cache-Control: private, max-age=60")(w, r)
	})
	mux.HandleFunc("POST /cart", func(w http.ResponseWriter, r *http.Request) {
		carts.Store(r.Header.Get("Authorization"), strconv.Quote(r.FormValue("item")))
		fmt.Fprintln(w, "added")
	})
	mux.Handle("POST /graphql", harness.Respond(http.StatusOK, `{"data":{"shoes":[]}}`, "Content-Type: application/json"))
	mux.Handle("/news", harness.Respond(http.StatusOK, `[]`, "Set-Cookie: visitor=1"))
	return mux
}

func TestRecipes(t *testing.T) {
	all := sections(t, "docs/recipes.md")
	for _, recipe := range all[1:] {
		recipe.run(t, all[0])
	}
}

func TestAPIPageCode(t *testing.T) {
	for _, s := range sections(t, "docs/api.md") {
		s.run(t, section{})
	}
}
