package deploy

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

// scrape returns the metrics of an instance that has served a load and a hit.
func scrape(t *testing.T, env harness.Env) string {
	t.Helper()
	env["LOADER_URL"] = harness.NewLoader(t, harness.Respond(http.StatusOK, "v")).URL
	in := harness.Start(t, env)
	in.Get("/keys/k").WantValue("v")
	in.Get("/keys/k").WantValue("v")
	return in.Get("/metrics").Want(http.StatusOK).Body
}

func TestMetricsAreValidAndAllThatAreQueriedExist(t *testing.T) {
	fleet := newNode(t, render(t, "fleet"))
	fleet.runValkey()
	var live strings.Builder
	for _, env := range []harness.Env{{}, fleet.settings()} {
		metrics := scrape(t, env)
		check := command(t, "promtool", "check", "metrics")
		check.Stdin = strings.NewReader(metrics)
		output(t, check)
		live.WriteString(metrics)
	}

	// A series is a metric's name, and its factor if the query names one.
	series := regexp.MustCompile(`\b(nexcached|go|process)_\w+(\{factor="[^"]*"\})?`)
	for _, file := range []string{"monitoring/dashboard.json", "monitoring/alerts.yaml", "../docs/operations.md"} {
		names := series.FindAllString(readFile(t, file), -1)
		if len(names) == 0 {
			t.Errorf("%s names no metric", file)
		}
		for _, name := range names {
			if strings.HasPrefix(name, "process_") && runtime.GOOS != "linux" {
				continue // read from /proc
			}
			if !regexp.MustCompile(`(?m)^(# TYPE )?` + regexp.QuoteMeta(name) + `[{ ]`).MatchString(live.String()) {
				t.Errorf("%s names %s, which /metrics lacks", file, name)
			}
		}
	}
}

func TestAlertRules(t *testing.T) {
	output(t, command(t, "promtool", "check", "rules", "--lint-fatal", "monitoring/alerts.yaml"))
	output(t, command(t, "promtool", "test", "rules", "monitoring/alerts_test.yaml"))
}

func TestDashboardQueriesParse(t *testing.T) {
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	harness.Check(t, json.Unmarshal([]byte(readFile(t, "monitoring/dashboard.json")), &dashboard))

	// promtool parses queries only as rules.
	rules := []byte("groups:\n- name: dashboard\n  rules:\n")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			rules = fmt.Appendf(rules, "  - {record: query, expr: %q}\n", strings.NewReplacer("$__rate_interval", "1m", "$__range", "1h").Replace(target.Expr))
		}
	}
	file := filepath.Join(t.TempDir(), "rules.yaml")
	harness.Check(t, os.WriteFile(file, rules, 0o600))
	if report := output(t, command(t, "promtool", "check", "rules", "--lint=none", file)); strings.Contains(report, " 0 rules") {
		t.Errorf("the dashboard has no queries: %s", report)
	}
}
