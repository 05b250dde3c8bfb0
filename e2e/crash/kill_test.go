package crash

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
)

var (
	kills = flag.Int("kills", 15, "how often TestKills sends SIGKILL")
	seed  = flag.Uint64("seed", 1, "the seed of TestKills")
)

const (
	writers   = 4
	groups    = 50 // of each writer; a group's keys share a prefix and a tag
	groupSize = 20
)

// A writer changes keys of its own, one request at a time, so it knows what they hold.
type writer struct {
	id     int
	random *rand.Rand
	serial int
	values map[string]string // as acknowledged
	// doubt is the request that got no reply: what each key holds if it was applied, empty for nothing.
	doubt map[string]string
}

func (w *writer) group(group int) string     { return fmt.Sprintf("w%d-g%d-", w.id, group) }
func (w *writer) key(group, item int) string { return w.group(group) + strconv.Itoa(item) }

// value returns one that has never been used. A few are long, since those are stored another way.
func (w *writer) value() string {
	w.serial++
	if w.random.IntN(100) == 0 {
		return strconv.Itoa(w.serial) + strings.Repeat(".", 20_000)
	}
	return strconv.Itoa(w.serial)
}

// A change is a request, and what it leaves in each key.
type change struct {
	method, target, body, tag string
	leaves                    map[string]string
}

func (w *writer) fillGroup(group int) change {
	c := change{method: http.MethodPost, target: "/batch/put", leaves: map[string]string{}}
	lines := make([]string, groupSize)
	for i := range lines {
		key, value := w.key(group, i), w.value()
		c.leaves[key], lines[i] = value, fmt.Sprintf(`{"key":%q,"value":%q,"tags":[%q]}`, key, value, w.group(group))
	}
	c.body = `{"entries":[` + strings.Join(lines, ",") + `]}`
	return c
}

func (w *writer) purgeGroup(group int, selector string) change {
	c := change{method: http.MethodDelete, target: "/keys?" + selector + "=" + w.group(group), leaves: map[string]string{}}
	for i := range groupSize {
		c.leaves[w.key(group, i)] = ""
	}
	return c
}

func (w *writer) next() change {
	group := w.random.IntN(groups)
	key := w.key(group, w.random.IntN(groupSize))
	switch roll := w.random.IntN(100); {
	case roll < 40:
		value := w.value()
		return change{http.MethodPut, "/keys/" + key, value, w.group(group), map[string]string{key: value}}
	case roll < 55:
		return change{method: http.MethodDelete, target: "/keys/" + key, leaves: map[string]string{key: ""}}
	case roll < 58:
		return w.purgeGroup(group, "prefix")
	case roll < 61:
		return w.purgeGroup(group, "tag")
	case roll < 76:
		return w.fillGroup(group)
	}
	return change{method: http.MethodGet, target: "/keys/" + key} // moves an entry under a running dump
}

// apply reports whether the change was answered.
func (w *writer) apply(t *testing.T, client *harness.Client, c change) bool {
	reply, err := client.Try(c.method, c.target, strings.NewReader(c.body), "Cache-Tag: "+c.tag)
	if err != nil {
		w.doubt = c.leaves
		return false
	}
	if reply.Status >= http.StatusMultipleChoices && c.method != http.MethodGet {
		t.Errorf("%v", reply)
	}
	maps.Copy(w.values, c.leaves)
	return true
}

// audit checks the entries that came back, and takes them as the new truth. Of the dump's entries
// that were surely still cached at the kill, it counts how many there are and how many returned.
func (w *writer) audit(t *testing.T, dumped, restored map[string]string) (due, warm int) {
	for key, acknowledged := range w.values {
		doubtful, inDoubt := w.doubt[key]
		got := restored[key]
		if got != "" && got != acknowledged && got != doubtful {
			t.Errorf("%s came back as %.20q; last acknowledged: %.20q", key, got, acknowledged)
		}
		if acknowledged != "" && dumped[key] == acknowledged && !inDoubt {
			if due++; got == acknowledged {
				warm++
			}
		}
		w.values[key] = got
	}
	w.doubt = nil
	return due, warm
}

func valuesOf(entries []entry) map[string]string {
	values := map[string]string{}
	for _, e := range entries {
		values[e.Key] = e.Value
	}
	return values
}

// The seed fixes the requests and the pauses; where a kill lands among them is up to the scheduler.
func TestKills(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(*seed, 0))
	pause := func(most time.Duration) { time.Sleep(time.Duration(random.Int64N(int64(most)))) }
	in := harness.Start(t, harness.Env{"MAX_MEMORY": "64MiB", "TTL": "never", "DUMP_INTERVAL": "40ms"})
	team := make([]*writer, writers)
	for i := range team {
		team[i] = &writer{id: i, random: rand.New(rand.NewPCG(*seed, uint64(i+1))), values: map[string]string{}}
		for group := range groups {
			team[i].apply(t, in.Client, team[i].fillGroup(group))
		}
	}
	save(in)

	lowest, midDump, checked := 1.0, 0, 0
	for round := 0; round < *kills && !t.Failed(); round++ {
		var traffic sync.WaitGroup
		for _, w := range team {
			traffic.Go(func() {
				for answered := true; answered; {
					answered = w.apply(t, in.Client, w.next())
				}
			})
		}
		if round%2 == 0 {
			traffic.Go(func() {
				for err := error(nil); err == nil; {
					_, err = in.Try(http.MethodPost, "/dump", nil)
				}
			})
		}
		pause(200 * time.Millisecond)
		in.Kill()
		traffic.Wait()
		if _, err := os.Stat(in.Path(dumpName + ".marks.tmp")); err == nil {
			midDump++
		}
		dumped := valuesOf(parse(t, in.ReadFile(dumpName)))
		if round%4 == 0 { // and once more, somewhere in the start
			in.Launch()
			pause(30 * time.Millisecond)
			in.Kill()
		}

		in.Start()
		wantFiles(t, in.Dir, "", ".lock", ".marks")
		restored, due, warm := valuesOf(cached(t, in)), 0, 0
		for _, w := range team {
			d, n := w.audit(t, dumped, restored)
			due, warm = due+d, warm+n
		}
		if warm*100 < due*95 || due == 0 {
			t.Errorf("kill %d: %d of %d entries came back, want 95%%", round, warm, due)
		}
		lowest, checked = min(lowest, float64(warm)/float64(due)), checked+due
	}
	t.Logf("seed %d: %d kills, %d of them during a dump; of %d entries due back, the lowest warm share was %.2f%%",
		*seed, *kills, midDump, checked, 100*lowest)
}
