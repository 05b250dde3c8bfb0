// Package statuspage holds the status page. Its style and scripts are written as
// separate files and served inside the one document, so the page needs one route
// and no build step.
package statuspage

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"strings"
	"sync"
)

var (
	//go:embed page.html
	document string
	//go:embed page.css
	style string
	//go:embed js/*.js
	scripts embed.FS
)

// scriptOrder is that in which the scripts run. They share one scope.
var scriptOrder = []string{
	"format", "dom", "server", "latest", "plots", "sizing", "summary", "loaders", "prefixes", "keys", "value", "entry", "remove", "poll",
}

// Page returns the document, and a policy that lets it run its own script and style
// and nothing else.
func Page() (html, contentSecurityPolicy string) { return page() }

var page = sync.OnceValues(func() (string, string) {
	script := joinScripts()
	html := strings.NewReplacer(
		"<style></style>", "<style>"+style+"</style>",
		"<script></script>", "<script>"+script+"</script>",
	).Replace(document)
	policy := "default-src 'none'; script-src " + hashSource(script) + "; style-src " + hashSource(style) +
		"; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
	return html, policy
})

func joinScripts() string {
	var all strings.Builder
	for _, name := range scriptOrder {
		script, err := scripts.ReadFile("js/" + name + ".js")
		if err != nil {
			panic(err)
		}
		all.Write(script)
	}
	return all.String()
}

func hashSource(content string) string {
	sum := sha256.Sum256([]byte(content))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
