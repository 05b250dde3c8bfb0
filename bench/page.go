package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
)

const (
	pagePath  = "docs/performance.md"
	chartPath = "docs/performance.svg"
)

// linesOf matches the lines of a Markdown table whose first cell is the name.
func linesOf(name string) *regexp.Regexp {
	return regexp.MustCompile(`(?m)(^\| ` + regexp.QuoteMeta(name) + ` +\|.*\n)+`)
}

// publish replaces the page's lines of one name, and draws the chart from the page.
func publish(name, lines string) error {
	old, err := os.ReadFile(pagePath)
	if err != nil {
		return err
	}
	if !linesOf(name).Match(old) {
		return fmt.Errorf("%s has no line for %s", pagePath, name)
	}
	page := linesOf(name).ReplaceAllLiteralString(string(old), lines)
	return errors.Join(os.WriteFile(pagePath, []byte(page), 0o644), os.WriteFile(chartPath, []byte(drawChart(page)), 0o644))
}

// publishMachine puts the hardware, the versions and the rounds on the page.
func publishMachine(ctx context.Context) error {
	webdisFile, _ := exec.LookPath("webdis") // If it is missing, so is its version below.
	var found []string
	for _, fact := range []struct {
		format, pattern string
		command         []string
	}{
		{"%s", `model name\s*: (.*)`, []string{"cat", "/proc/cpuinfo"}},
		{"%s cores", `(\d+)`, []string{"nproc"}},
		{"Linux %s", `([\d.]+)`, []string{"uname", "-r"}},
		{"nginx %s", `nginx/(\S+)`, []string{"nginx", "-v"}},
		{"Varnish %s", `varnish-(\S+)`, []string{"varnishd", "-V"}},
		{"Webdis %s", `Webdis (\d[\d.]+)`, []string{"cat", webdisFile}}, // Given any flag, it serves on every interface.
		{"Redis %s", `v=(\S+)`, []string{"redis-server", "--version"}},
		{"Valkey %s", `v=(\S+)`, []string{"valkey-server", "--version"}},
		{"wrk %s", `wrk \D*([\d.]+)`, []string{"wrk", "-v"}},
	} {
		text, err := output(ctx, fact.command[0], fact.command[1:]...) // wrk prints its version and fails.
		match := regexp.MustCompile(fact.pattern).FindStringSubmatch(text)
		if match == nil {
			return errors.Join(fmt.Errorf("%s printed nothing like %s", fact.command, fact.pattern), err)
		}
		found = append(found, fmt.Sprintf(fact.format, match[1]))
	}
	return publish("This run", fmt.Sprintf("| This run | %s, %s | %d of %v |\n", strings.Join(found, ", "), runtime.Version(), *rounds, *roundLength))
}
