package docs

import (
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

// rows returns the cells of every table on a page whose first column has this heading, less their backquotes.
func rows(t *testing.T, page, heading string) [][]string {
	t.Helper()
	var all [][]string
	for paragraph := range strings.SplitSeq(strings.ReplaceAll(read(t, page), "`", ""), "\n\n") {
		if strings.HasPrefix(paragraph, "| "+heading+" |") {
			for _, line := range strings.Split(strings.TrimSpace(paragraph), "\n")[2:] {
				all = append(all, strings.Split(strings.Trim(line, "| "), " | "))
			}
		}
	}
	if len(all) == 0 {
		t.Fatalf("%s has no table headed %q", page, heading)
	}
	return all
}

func TestSettingsPageAgreesWithHelp(t *testing.T) {
	inHelp, onPage := map[string]string{}, map[string]string{}
	help, _ := harness.New(t, nil).Run("--help")
	for _, match := range regexp.MustCompile(`(?m)^  NEXCACHED_(\w+) \(default: (.*)\)$`).FindAllStringSubmatch(help, -1) {
		inHelp[match[1]] = match[2]
	}
	for _, row := range rows(t, "docs/settings.md", "Name") {
		for name := range strings.SplitSeq(row[0], ", ") {
			onPage[name] = row[1]
		}
	}
	all := maps.Clone(inHelp)
	maps.Copy(all, onPage)
	for name := range all {
		if onPage[name] != inHelp[name] {
			t.Errorf("the default of %s is %q on the page, and %q in --help", name, onPage[name], inHelp[name])
		}
	}
}

func TestAPIPageListsEveryRoute(t *testing.T) {
	var onPage []string
	for _, row := range rows(t, "docs/api.md", "Request") {
		onPage = append(onPage, strings.Split(strings.ToLower(row[0]), ", ")...)
	}
	var inSpec []string
	var path string
	for _, match := range regexp.MustCompile(`(?m)^  (/.*):$|^    (get|put|post|patch|delete):`).FindAllStringSubmatch(read(t, "openapi.yaml"), -1) {
		if match[1] != "" {
			path = match[1]
		} else {
			inSpec = append(inSpec, match[2]+" "+path)
		}
	}
	slices.Sort(onPage)
	if slices.Sort(inSpec); !slices.Equal(onPage, inSpec) {
		t.Errorf("the page has %q\nthe spec has %q", onPage, inSpec)
	}
}

func TestLoaderPageURLs(t *testing.T) {
	for _, row := range rows(t, "docs/loader.md", "LOADER_URL") {
		echo := harness.NewLoader(t, func(w http.ResponseWriter, r *http.Request) {
			harness.Respond(http.StatusOK, r.RequestURI)(w, r)
		})
		before, after, found := strings.Cut(row[0], "http://app/")
		if !found {
			t.Fatalf("%s is not a URL of http://app", row[0])
		}
		harness.Start(t, harness.Env{"LOADER_URL": before + echo.URL + "/" + after}).Get(row[1]).WantValue(row[2])
	}
}

// Some details take a race or a full memory to bring about, so they are read from the source.
func TestLoaderPageListsEveryDetail(t *testing.T) {
	var source strings.Builder
	for _, file := range []string{"readthrough/call", "readthrough/pass", "readthrough/get", "readthrough/lease", "readthrough/load", "readthrough/share", "origin/reply", "origin/verdict"} {
		source.WriteString(read(t, "internal/"+file+".go"))
	}
	sent := captures(`(?:(?:Detail|Unstored|\.private)\b[^"\n]*[:=,]|return|Unstored,|pass\(ctx, &c,) (?:token, )?"([a-z-]+)"`, source.String())
	sent = slices.DeleteFunc(sent, func(word string) bool { return word == "stored" }) // a load's outcome
	listed := captures("`detail=([a-z-]+)`", read(t, "docs/loader.md"))
	if len(sent) == 0 || !slices.Equal(sent, listed) {
		t.Errorf("the code sends %q\nthe page lists %q", sent, listed)
	}
}
