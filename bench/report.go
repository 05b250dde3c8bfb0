package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// A table names what its rows measure.
type table struct {
	figure       string // the column that ratios compare
	moreIsBetter bool
	details      []string // further columns
}

// A result is what one server did in a row.
type result struct {
	server  string
	rounds  []float64 // the table's figure, for each round
	details []float64
}

func isBaseline(r result) bool { return r.server == baseline.name }

// formatLine returns Markdown that also lines up on a terminal.
func formatLine(row, server string, cells ...string) string {
	padded := each(cells, func(cell string) string { return fmt.Sprintf("%13s", cell) })
	return fmt.Sprintf("| %-20s | %-9s | %s |\n", row, server, strings.Join(padded, " | "))
}

func (t *table) header() string {
	return formatLine("Row", "Server", append([]string{t.figure, "Ratio"}, t.details...)...)
}

// ratio is above 1 if ours is the better figure.
func (t *table) ratio(ours, theirs float64) float64 {
	if t.moreIsBetter {
		return ours / theirs
	}
	return theirs / ours
}

// lines gives times two digits, since runs differ by a tenth, and counts three.
func (r row) lines(results []result) (text string) {
	digits := 2
	if r.table.moreIsBetter || r.table == traceTable {
		digits = 3
	}
	for n, res := range results {
		cells := []string{"", ""}
		if len(res.rounds) > 0 {
			cells[0] = figure(median(res.rounds), digits)
		}
		if n > 0 {
			cells[1] = fmt.Sprintf("%.1fx", r.table.ratio(median(results[0].rounds), median(res.rounds)))
		}
		for _, detail := range res.details {
			cells = append(cells, figure(detail, digits))
		}
		text += formatLine(r.name, res.server, cells...)
	}
	return text
}

// againstBaseline gives the row's ratio to the baseline, if that ran, and the range of that ratio round by round.
func (r row) againstBaseline(results []result) string {
	at := slices.IndexFunc(results, isBaseline)
	if at < 0 {
		return ""
	}
	ours, theirs := results[0].rounds, results[at].rounds
	var ratios []float64
	for round := range ours {
		ratios = append(ratios, r.table.ratio(ours[round], theirs[round]))
	}
	line := fmt.Sprintf("%-20s %.2f", r.name, r.table.ratio(median(ours), median(theirs)))
	if len(ratios) > 1 {
		line += fmt.Sprintf("  (%.2f to %.2f)", slices.Min(ratios), slices.Max(ratios))
	}
	return line + "\n"
}

// figure rounds to so many significant digits.
func figure(value float64, digits int) string {
	return humanize.Commaf(parseFigure(strconv.FormatFloat(value, 'g', digits, 64)))
}

// parseFigure returns 0 for what is no number.
func parseFigure(text string) float64 {
	value, _ := strconv.ParseFloat(strings.ReplaceAll(text, ",", ""), 64)
	return value
}

func each[T, U any](values []T, convert func(T) U) []U {
	converted := make([]U, len(values))
	for n, value := range values {
		converted[n] = convert(value)
	}
	return converted
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// quantile returns the least value that this share of the values doesn't exceed.
func quantile(values []float64, share float64) float64 {
	return slices.Sorted(slices.Values(values))[int(math.Ceil(share*float64(len(values))))-1]
}
