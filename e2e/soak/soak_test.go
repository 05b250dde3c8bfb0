// Package soak keeps the built binary under mixed traffic, across restarts. It checks every value and who got it, what
// a clean stop keeps, the memory bound, and that nothing stays borrowed at rest. -soak=20m makes it a long run.
package soak

import (
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
)

const (
	maxMemory = 32 << 20
	maxValue  = 1 << 20
	clients   = 8
	loads     = 8 // at once, for each loader; so many connections to the origin may stay open

	defaultLength = 4 * time.Second
	longestRound  = 30 * time.Second
	fewestRounds  = 4

	tokenHeader = "Nexcached-Token"
	adminToken  = tokenHeader + ": admin"
	reserved    = "flags"
)

// Each team has a prefix, a token and a loader.
var teams = []string{"shop", "blog"}

var (
	length = flag.Duration("soak", defaultLength, "how long the traffic lasts")
	pause  = flag.Duration("pause", 0, "how long each client rests between its actions")
)

// An event is a kind of check that a run must have made, or it has proved nothing.
type event string

const (
	values         event = "values"
	variantHits    event = "hits of variants"
	queryHits      event = "hits of queries"
	streams        event = "streams"
	writesPassedOn event = "writes passed on"
	batchLeases    event = "batches of leases"
	reservedHits   event = "hits in reserved room"
)

var events = []event{values, variantHits, queryHits, streams, writesPassedOn, batchLeases, reservedHits}

// A soak is one run: an instance, its origin and its clients.
type soak struct {
	t       *testing.T
	in      *harness.Instance
	clients []*client
	round   atomic.Int64
	counts  map[event]*atomic.Int64
	applied sync.Map // by path, the instant of the origin's last write
	changes sync.Map // by path, the last change
}

func TestMain(m *testing.M) { harness.Main(m) }

func TestSoak(t *testing.T) {
	if *length == defaultLength {
		harness.Slow(t)
	}
	if runtime.GOOS != "linux" {
		t.Skip("the process's figures come from Linux's /proc")
	}
	s := start(t)
	fresh := s.scrape()
	for i := 0; s.in.Stats().Evictions == 0 && !t.Failed(); i++ {
		s.clients[i%clients].flood()
	}

	rounds := max(fewestRounds, int(*length/longestRound))
	for round := 0; round < rounds && !t.Failed(); round++ {
		s.round.Store(int64(round))
		s.runRound(*length / time.Duration(rounds))
		s.awaitRest(fresh)
		s.wantHealthy()
		switch {
		case round >= rounds/2: // one process serves the second half, which gives a leak time to reach the bound
		case round%3 == 1:
			s.crash()
		default:
			s.restart()
		}
	}
	s.restart()
	s.wantHealthy()

	for _, e := range events {
		t.Logf("%d %s", s.counts[e].Load(), e)
	}
	s.in.Delete("/keys?all=true").Want(http.StatusOK)
	if stats := s.in.Stats(); stats.Entries != 0 || stats.Bytes != 0 {
		t.Errorf("%d entries and %d bytes are left in an emptied cache", stats.Entries, stats.Bytes)
	}
	s.in.Stop()
}

func start(t *testing.T) *soak {
	s := &soak{t: t, counts: map[event]*atomic.Int64{}}
	for _, e := range events {
		s.counts[e] = new(atomic.Int64)
	}
	origin := httptest.NewServer(s)
	t.Cleanup(origin.Close)
	s.in = harness.New(t, harness.Env{
		"MAX_MEMORY": fmt.Sprint(maxMemory), "MAX_VALUE": fmt.Sprint(maxValue), "RESERVE": reserved + "/=1MiB",
		"CLEANUP_INTERVAL": "200ms", "DUMP_INTERVAL": min(*length/8, 10*time.Second).String(), "TOKEN": "admin",
		"LOADERS": strings.Join(teams, ","), "LOADER_TIMEOUT": "500ms", "LOADER_CONCURRENCY": fmt.Sprint(loads),
		"STALE_WHILE_REVALIDATE": "1s", "STALE_IF_ERROR": "3s", "NEGATIVE_TTL": "500ms",
	}, harness.Plain)
	for _, team := range teams {
		loader := "LOADER_" + strings.ToUpper(team)
		s.in.Env[loader+"_PREFIX"] = team + "/api/"
		s.in.Env[loader+"_URL"] = origin.URL + "/" + team + "/api/{+key}"
		s.in.Env[loader+"_WRITES"] = "true"
		s.in.Env[loader+"_CACHE_POST"] = "search"
	}
	var tokens []string
	for _, name := range append([]string{reserved}, teams...) {
		tokens = append(tokens, fmt.Sprintf(`{"name":%q,"token":%[1]q,"prefix":"%[1]s/","access":"write"}`, name))
	}
	s.in.Env["TOKENS_FILE"] = s.in.WriteFile("tokens.json", "["+strings.Join(tokens, ",")+"]")
	s.in.Start()
	for id := range clients {
		s.clients = append(s.clients, &client{
			soak: s, id: id, team: teams[id%len(teams)], own: map[string]string{},
			http: harness.NewClient(t, s.in.Started.Addrs[0], nil),
		})
	}
	return s
}

// tokenOf returns the header for the token that covers a key: its first segment.
func tokenOf(key string) string {
	name, _, _ := strings.Cut(key, "/")
	return tokenHeader + ": " + name
}

// runRound has all clients act for the given time, and then until each event has happened.
func (s *soak) runRound(length time.Duration) {
	end := time.Now().Add(length)
	var all sync.WaitGroup
	for _, c := range s.clients {
		all.Go(func() {
			defer c.http.HTTP.CloseIdleConnections()
			for !s.t.Failed() && (time.Now().Before(end) || s.lacking() != "") {
				c.act()
				time.Sleep(*pause)
				if time.Since(end) > harness.Patience {
					s.t.Errorf("the round did not end; it may lack %q", s.lacking())
				}
			}
		})
	}
	all.Wait()
}

func (s *soak) count(e event) { s.counts[e].Add(1) }

// lacking returns an event that has not happened yet, if there is one.
func (s *soak) lacking() event {
	for _, e := range events {
		if s.counts[e].Load() == 0 {
			return e
		}
	}
	return ""
}

func (s *soak) content(size int) []byte { return content(int(s.round.Load()), size) }
