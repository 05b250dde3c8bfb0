package main

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

var panels = []struct{ row, title string }{
	{"hit/256B", "GET hit, 256 B"},
	{"hit/16KiB", "GET hit, 16 KiB"},
	{"through/hit-256B", "Hit under /through/, 256 B and ten headers"},
	{"miss/256B", "Miss through the loader, 256 B"},
	{"put/1KiB", "PUT, 1 KiB"},
	{"batch/get-100", "Batch get of 100 keys"},
}

const (
	panelWidth, panelHeight = 420, 136
	headingHeight           = 44
	labelWidth, barWidth    = 100, 190
	barPitch                = 23
)

// The chart brings its own background, so it stays legible where the page's theme differs from the system's.
const chartHead = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %[1]d %[2]d" width="%[1]d" height="%[2]d" role="img" font-family="system-ui, sans-serif" font-size="13">
<title>Server CPU per request</title>
<style>
svg { --paper: #fff; --ink: #1f2328; --ours: #0969da; --peer: #9aa4af }
@media (prefers-color-scheme: dark) { svg { --paper: #0d1117; --ink: #e6edf3; --ours: #4493f8; --peer: #656c76 } }
text { fill: var(--ink) } .paper { fill: var(--paper) } .ours { fill: var(--ours) } .peer { fill: var(--peer) }
</style>
<rect class="paper" width="100%%" height="100%%" rx="8"/>
<text x="16" y="27" font-size="15"><tspan font-weight="600">Server CPU per request.</tspan> Shorter is better; each panel has its own scale.</text>
`

// drawChart draws a panel of bars for each headline row that the page has figures for.
func drawChart(page string) string {
	var body strings.Builder
	drawn := 0
	for _, panel := range panels {
		var lines [][]string
		for l := range strings.Lines(linesOf(panel.row).FindString(page)) {
			lines = append(lines, each(strings.Split(l, "|")[1:], strings.TrimSpace))
		}
		costs := each(lines, func(cells []string) float64 { return parseFigure(cells[2]) })
		if len(costs) == 0 || slices.Min(costs) == 0 {
			continue
		}
		fmt.Fprintf(&body, `<g transform="translate(%d %d)">`+"\n"+`<text y="18" font-weight="600">%s</text>`+"\n",
			16+drawn%2*panelWidth, headingHeight+drawn/2*panelHeight, panel.title)
		for n, l := range lines {
			name, label, class := l[1], l[2]+" µs", "ours"
			if name != nexcached.name {
				label, class = label+" ("+l[3]+")", "peer"
			}
			y, width := 30+n*barPitch, barWidth*costs[n]/slices.Max(costs)
			fmt.Fprintf(&body, `<text y="%d">%s</text><rect class="%s" x="%d" y="%d" width="%.1f" height="16" rx="2"/><text x="%.1f" y="%d">%s</text>`+"\n",
				y+13, html.EscapeString(name), class, labelWidth, y, width, labelWidth+width+6, y+13, html.EscapeString(label))
		}
		body.WriteString("</g>\n")
		drawn++
	}
	return fmt.Sprintf(chartHead, 2*panelWidth+16, headingHeight+(drawn+1)/2*panelHeight) + body.String() + "</svg>\n"
}
