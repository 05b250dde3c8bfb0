package deploy

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/nexcached/nexcached/e2e/harness"
	"github.com/nexcached/nexcached/internal/config"
)

// chartSettings is the chart's settings.yaml.
type chartSettings struct {
	General, Loader, Refused map[string]string
	Forms                    map[string]struct{ Is, Not string }
}

// readChartSettings gives General the settings of a loader named a too.
func readChartSettings(t *testing.T) (known chartSettings) {
	harness.Check(t, yaml.Unmarshal([]byte(readFile(t, chart+"/settings.yaml")), &known))
	for suffix, form := range known.Loader {
		known.General["LOADER_A_"+suffix] = form
	}
	return known
}

func programsSettings() (names []string) {
	for _, match := range regexp.MustCompile(`(?m)^  NEXCACHED_(\S+)`).FindAllStringSubmatch(config.Usage(), -1) {
		names = append(names, strings.Replace(match[1], "<NAME>", "A", 1))
	}
	return names
}

func TestChartKnowsEverySetting(t *testing.T) {
	known := readChartSettings(t)
	maps.Copy(known.General, known.Refused)
	for _, name := range programsSettings() {
		if known.General[name] == "" {
			t.Errorf("add %s to deploy/%s/settings.yaml", name, chart)
		}
		delete(known.General, name)
	}
	if len(known.General) > 0 {
		t.Errorf("the program has none of these: %v", known.General)
	}
}

func TestChartsFormsAreThePrograms(t *testing.T) {
	samples := map[string][]string{
		"duration": {"90", "1.5", ".5", "500ms", "0.5s", "1h30m", "7d", "1d12h", "0", "0s", "0.0", "never", "5 m", "5M", "1w", "-1", "1h30"},
		"size":     {"67108864", "64MiB", "64mib", "64Mi", "64 MB", "64M", "0.07GiB", "0", "0MiB", "1,5GiB", "64MiBs", "-64M"},
		"switch":   {"true", "False", "TRUE", "1", "0", "t", "yes", "on", "tRUE"},
		"count":    {"1", "064", "0", "1.5", "-1", "1k"},
		"rate":     {"5/s", "600/m", "0.5 / h", "0/s", "5/min", "5", "/s"},
		"reserve":  {"flags/=2MiB", "flags/=2MiB sessions/=16MiB", "flags/", "flags/=", "2MiB"},
		"url":      {"http://a:3128", "https://b", "ftp://a", "a:3128"},
		"proxy":    {"http://a:3128", "http://u:p@a/", "https://a", "http://a/path", "a:3128"},
		"routes":   {"http://a/{key}", "u/=http://a/{key} v/=https://b/{+key}", "a/{key}", "u/=a"},
		"names":    {"a", "a,", "a b"},
		"hosts":    {"a.test", "a.test, b.test:80", "*.test", "http://a.test"},
		"object":   {"{}", `{"A": "b"}`, "A: b", "[]"},
		"dump":     {"off", "/data/dump.json", "false", "None", "0"},
		"level":    {"debug", "WARN", "trace"},
		"format":   {"json", "Console", "text"},
	}
	samples["period"], samples["lifetime"] = samples["duration"], samples["duration"]
	known := readChartSettings(t)
	for _, name := range programsSettings() {
		kind := known.General[name]
		if kind == "text" || known.Refused[name] != "" {
			continue
		}
		if samples[kind] == nil {
			t.Errorf("%s has the form %q, of which there are no samples", name, kind)
		}
		t.Run(name, func(t *testing.T) {
			t.Setenv("NEXCACHED_MAX_MEMORY", "1GiB")
			t.Setenv("NEXCACHED_LOADERS", "a")
			t.Setenv("NEXCACHED_LOADER_A_URL", "http://a")
			form := known.Forms[kind]
			is, not := regexp.MustCompile("^("+form.Is+")$"), regexp.MustCompile("^("+form.Not+")$")
			for _, value := range slices.Concat(samples[kind], []string{"banana"}) {
				if name == "LOADERS" && value == "banana" { // a good name, whose URL is missing
					continue
				}
				t.Setenv("NEXCACHED_"+name, value)
				c, err := config.Read()
				if err == nil {
					err = c.Complete()
				}
				if accepted := is.MatchString(value) && !not.MatchString(value); accepted != (err == nil) {
					t.Errorf("%q: the chart accepts it: %v; the program says: %v", value, accepted, err)
				}
			}
		})
	}
}

func TestChartAcceptsGoodSettings(t *testing.T) {
	for _, values := range []string{
		"settings: null",
		"settings: {TTL: '', MAX_MEMORY: 1GiB, DUMP_PATH: 'off', RESERVE: flags/=2MiB}",
		"settings: {MAX_MEMORY: 67108864}",
		"settings: {LOADERS: 'my-shop, b', LOADER_MY_SHOP_URL: 'http://a', LOADER_MY_SHOP_FORCE_TTL: true, LOADER_B_TTL: never, LOADER_B_RATE: 5/s}",
		"{settings: {LOADER_SHOP_FORCE_TTL: true, LOADER_SHOP_IGNORE_HEADERS: X-Id}, envFrom: [{configMapRef: {name: loaders}}]}",
		"{settings: {TOKENS_FILE: /tokens/list}, standalone: {tokenSecret: ''}}",
	} {
		renderChart(t, chart, values)
	}
}

func TestChartRefusesBadValues(t *testing.T) {
	for values, cause := range map[string]string{
		"replicas: 2":                       "replicas",
		"mode: fleet":                       "mode",
		"standalone: {replicas: 2}":         "needs fleet.enabled",
		"standalone: {memory: 1G}":          "memory",
		"standalone: {memory: 32Mi}":        "at least 38Mi",
		"standalone: {pod: {volumes: []}}":  "volumes",
		"standalone: {tokenSecret: ''}":     "TOKENS_FILE",
		"volumeMounts: [{name: a}]":         "mountPath",
		"settings: {ttl: 5m}":               "ttl",
		"settings: {NEXCACHED_TTL: 5m}":     "leave out NEXCACHED_",
		"settings: {ADDR: ':80'}":           "the chart sets this",
		"settings: {TOKEN: abc}":            "keep it in a Secret",
		"settings: {VALKEY_URL: 'redis:x'}": "under fleet",
		"settings: {TTLL: 5m}":              "settings.TTLL: there is no such setting",
		"settings: {TTL: banana}":           "settings.TTL: use seconds",
		"settings: {TTL: 0}":                "settings.TTL: use seconds",
		"settings: {DUMP_PATH: off}":        "in quotes",
		"settings: {MAX_MEMORY: 1025MiB}":   "the container's memory of 1Gi",
		"settings: {MAX_MEMORY: 1.1GB}":     "the container's memory of 1Gi",
		"settings: {MAX_MEMORY: 32MB}":      "from 32MiB",

		"settings: {LOADERS: shop, LOADER_SHOPP_TTL: 5m}":   "no such setting",
		"settings: {LOADERS: shop, LOADER_SHOP_WRITES: 5m}": "true or false",
	} {
		out, err := helmTemplate(t, chart, values).CombinedOutput()
		if err == nil || !strings.Contains(string(out), cause) {
			t.Errorf("%s: want a refusal that says %q, got %v: %.300s", values, cause, err, out)
		}
	}
	out, err := helmTemplate(t, appChart(t), "nexcached: {settings: {MAX_MEMORY: 256MiB}}").CombinedOutput()
	if err == nil || !strings.Contains(string(out), "the container's memory of 128Mi") {
		t.Errorf("a sidecar may outgrow its container: %v: %.300s", err, out)
	}
}
