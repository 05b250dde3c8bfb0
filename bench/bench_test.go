package main

import (
	"encoding/xml"
	"os"
	"strings"
	"testing"
)

func TestRoundChecks(t *testing.T) {
	const requests, replySize, connections = 10_000, 400, 64
	for _, tc := range []struct {
		name  string
		load  load
		bytes int
		used  usage
		good  bool
	}{
		{"hits", hits(256, 1), replySize, usage{}, true},
		{"a hit that was a miss", hits(256, 1), replySize, usage{loads: 1}, false},
		{"replies without their values", hits(256, 1), 150, usage{}, false},
		{"misses, some still under way", misses(256), replySize, usage{loads: requests + connections}, true},
		{"a miss that was a hit", misses(256), replySize, usage{loads: requests - 1}, false},
		{"misses loaded twice", misses(256), replySize, usage{loads: 2 * requests}, false},
		{"puts that evicted nothing", evictingPuts(256), replySize, usage{}, false},
	} {
		err := tc.load.check(outcome{requests: requests, bytes: requests * tc.bytes}, tc.used, replySize, connections)
		if (err == nil) != tc.good {
			t.Errorf("%s: got %v", tc.name, err)
		}
	}
}

func TestPageHasEveryRowUnderItsHeader(t *testing.T) {
	page, err := os.ReadFile("../" + pagePath)
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range rows() {
		at := linesOf(r.name).FindAllIndex(page, -1)
		if len(at) != 1 {
			t.Fatalf("%s stands in %d places", r.name, len(at))
		}
		before := string(page[:at[0][0]])
		if !strings.HasPrefix(before[strings.LastIndex(before, "\n\n")+2:], r.table.header()) {
			t.Errorf("%s is not under %s", r.name, r.table.header())
		}
	}
}

func TestResultsBecomeRatiosAndBars(t *testing.T) {
	r := row{name: "hit/256B", table: loadTable}
	results := []result{{"nexcached", []float64{301, 200, 400}, nil}, {"baseline", []float64{602, 600, 400}, nil}}
	if got := strings.Join(strings.Fields(r.againstBaseline(results)), " "); got != "hit/256B 1.99 (1.00 to 3.00)" {
		t.Errorf("got %q", got)
	}
	var chart struct {
		Bars []struct {
			Width float64 `xml:"width,attr"`
		} `xml:"g>rect"`
	}
	if err := xml.Unmarshal([]byte(drawChart(r.lines(results))), &chart); err != nil {
		t.Fatal(err)
	}
	if len(chart.Bars) != 2 || chart.Bars[1].Width != 2*chart.Bars[0].Width {
		t.Errorf("got bars %v, want two, the second twice the first", chart.Bars)
	}
}
