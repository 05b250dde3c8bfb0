package main

import (
	"encoding/xml"
	"os"
	"reflect"
	"strings"
	"testing"
)

func TestRoundChecks(t *testing.T) {
	const requests, replySize, connections = 10_000, 400, 64
	for _, tc := range []struct {
		name         string
		bytes, loads int
		misses, good bool
	}{
		{"hits", requests * replySize, 0, false, true},
		{"a hit that was a miss", requests * replySize, 1, false, false},
		{"replies without their values", requests * 150, 0, false, false},
		{"misses, some still under way", requests * replySize, requests + connections, true, true},
		{"a miss that was a hit", requests * replySize, requests - 1, true, false},
		{"misses loaded twice", requests * replySize, 2 * requests, true, false},
	} {
		round := loadRound{outcome{requests: requests, bytes: tc.bytes}, usage{loads: tc.loads}}
		if err := round.check(replySize, connections, tc.misses); (err == nil) != tc.good {
			t.Errorf("%s: got %v", tc.name, err)
		}
	}
}

func TestPageHasABlockForEverySection(t *testing.T) {
	text, err := os.ReadFile("../" + pagePath)
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range append(each(sections(), func(s section) string { return s.name }), "machine") {
		if _, _, _, err := page(text).cut(name); err != nil {
			t.Error(err)
		}
	}
}

func TestUpdateReplacesOnlyTheRowsThatRan(t *testing.T) {
	const opening, rest = "Prose.\n<!-- bench:hit -->\n", "<!-- /bench -->\n<!-- bench:put -->\nKept.\n<!-- /bench -->\n"
	p := page(opening + rest)
	for _, fresh := range [][]line{
		{{"hit/256B", "nexcached", "99"}, {"hit/1MiB", "nexcached", "300"}, {"hit/1MiB", "Webdis", "3,000", "10.00x"}},
		{{"hit/256B", "failed"}},
	} {
		if err := p.update("hit", fresh); err != nil {
			t.Fatal(err)
		}
	}
	if !strings.HasPrefix(string(p), opening) || !strings.HasSuffix(string(p), rest) {
		t.Errorf("text outside the block changed:\n%s", p)
	}
	_, block, _, _ := p.cut("hit")
	got := each(parseTable(block), func(l line) line { return l[:3] })
	want := []line{{"hit/256B", "failed", ""}, {"hit/1MiB", "nexcached", "300"}, {"hit/1MiB", "Webdis", "3,000"}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}

	var chart struct {
		Bars []struct {
			Width float64 `xml:"width,attr"`
		} `xml:"g>rect"`
	}
	if err := xml.Unmarshal([]byte(drawChart(p)), &chart); err != nil {
		t.Fatal(err)
	}
	if len(chart.Bars) != 2 || chart.Bars[1].Width != 10*chart.Bars[0].Width {
		t.Errorf("got bars %v, want two, the second ten times the first", chart.Bars)
	}
}
