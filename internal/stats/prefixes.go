package stats

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nexcached/nexcached/internal/entry"
)

// Prefixes is the body of /stats/prefixes.
type Prefixes struct {
	Prefixes []Prefix `json:"prefixes"`
}

// Prefix is one row of Prefixes. With no name it sums the keys that have no other row.
type Prefix struct {
	Prefix string `json:"prefix"`
	Figures
}

// Figures are what some keys hold now, and what has happened to them.
type Figures struct {
	Entries   int64 `json:"entries"`
	Bytes     int64 `json:"bytes"`
	Hits      int64 `json:"hits"`
	Misses    int64 `json:"misses"`
	Evictions int64 `json:"evictions"`
}

func (f Figures) plus(g Figures) Figures {
	return Figures{f.Entries + g.Entries, f.Bytes + g.Bytes, f.Hits + g.Hits, f.Misses + g.Misses, f.Evictions + g.Evictions}
}

func (f Figures) minus(g Figures) Figures {
	return Figures{f.Entries - g.Entries, f.Bytes - g.Bytes, f.Hits - g.Hits, f.Misses - g.Misses, f.Evictions - g.Evictions}
}

func (f Figures) reads() int64 { return f.Hits + f.Misses }

// Prefixes divides the keys that begin with parent by the prefix of what follows it, the
// most bytes first. It passes every entry of the cache, unless nothing has happened since.
func (m *Meter) Prefixes(parent string) *Prefixes {
	store := m.sources.Cache.Stats()
	now := basis{parent: strings.Clone(parent), reads: m.reads(), changes: store.Changes, bytes: store.Bytes}
	return m.prefixes.get(now, func() *Prefixes { return m.tallyPrefixes(now.parent) })
}

func (m *Meter) tallyPrefixes(parent string) *Prefixes {
	usage, t := m.sources.Usage, &tally{parent: parent, rows: map[string]*Figures{}}
	usage.reads.visit(func(key string, e event, weight int64) { t.add(key, e.figures(weight)) })
	usage.evictions.visit(func(key string, _ event, weight int64) { t.add(key, Figures{Evictions: weight}) })
	counted := *usage.counted.Load()
	if parent == "" {
		t.replaceEstimates(counted, usage.others.load())
	}
	m.sources.Cache.Census(func(name string, bytes int) {
		t.add(entry.KeyOf(name), Figures{Entries: 1, Bytes: int64(bytes)})
	})

	rows := t.report()
	if parent == "" && len(counted) == maxPrefixes {
		usage.countOnly(rows)
	}
	if others := t.without(rows); others != (Figures{}) {
		rows = append(rows, Prefix{Figures: others})
	}
	return &Prefixes{rows}
}

func (e event) figures(weight int64) Figures {
	if e.hit {
		return Figures{Hits: weight}
	}
	return Figures{Misses: weight}
}

// maxTallied bounds a tally's rows. At that number it forgets the lighter three quarters.
const maxTallied = 8 * maxPrefixes

// A tally sums figures by the prefix that follows parent in their key.
type tally struct {
	parent  string
	rows    map[string]*Figures
	total   Figures
	ranking []rank // scratch space
}

type rank struct {
	prefix string
	weight float64
}

// add keeps no reference to key.
func (t *tally) add(key string, f Figures) {
	rest, within := strings.CutPrefix(key, t.parent)
	if !within {
		return
	}
	t.total = t.total.plus(f)
	prefix := prefixOf(rest)
	if prefix == "" {
		return
	}
	row := t.rows[prefix]
	if row == nil {
		if len(t.rows) >= maxTallied {
			t.keepHeaviest(maxTallied / 4)
		}
		row = new(Figures)
		t.rows[strings.Clone(prefix)] = row
	}
	*row = row.plus(f)
}

// replaceEstimates puts the counts in place of what the samples gave.
func (t *tally) replaceEstimates(counted map[string]*prefixCounts, others Figures) {
	t.total = others
	for prefix, counts := range counted {
		row := counts.load()
		t.rows[prefix] = &row
		t.total = t.total.plus(row)
	}
}

// keepHeaviest keeps the n rows with the largest share of the bytes plus share of the reads.
func (t *tally) keepHeaviest(n int) {
	t.ranking = t.ranking[:0]
	for prefix, f := range t.rows {
		t.ranking = append(t.ranking, rank{prefix, share(f.Bytes, t.total.Bytes) + share(f.reads(), t.total.reads())})
	}
	slices.SortFunc(t.ranking, func(a, b rank) int {
		if a.weight == b.weight { // so that the same rows are reported each time
			return cmp.Compare(a.prefix, b.prefix)
		}
		return cmp.Compare(b.weight, a.weight)
	})
	for _, light := range t.ranking[min(n, len(t.ranking)):] {
		delete(t.rows, light.prefix)
	}
}

// report returns the heaviest rows, the most bytes first.
func (t *tally) report() (rows []Prefix) {
	t.keepHeaviest(maxPrefixes)
	for prefix, figures := range t.rows {
		rows = append(rows, Prefix{t.parent + prefix, *figures})
	}
	slices.SortFunc(rows, func(a, b Prefix) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(b.reads(), a.reads()), cmp.Compare(a.Prefix, b.Prefix))
	})
	return rows
}

// without returns what is left of the total. Estimates may take more than there is.
func (t *tally) without(rows []Prefix) Figures {
	left := t.total
	for _, row := range rows {
		left = left.minus(row.Figures)
	}
	return Figures{left.Entries, left.Bytes, max(left.Hits, 0), max(left.Misses, 0), max(left.Evictions, 0)}
}
