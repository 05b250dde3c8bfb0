package main

import (
	"cmp"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/nexcached/nexcached/e2e/launch"
)

// A setup is what a row asks of its servers beyond their defaults.
type setup struct {
	size     int    // of the values, for peers that can be tuned to it
	memory   int    // bytes; 0 means memoryLimit
	cpus     string // "" means the server's core
	headers  string // more lines for every request
	tls      bool
	loader   bool     // nexcached loads from the origin, as the proxies always do
	through  bool     // the same, under /through/ and with the origin's headers
	misses   bool     // every request goes to the origin
	rawBatch bool     // a batch get is answered with the values as they are, not as JSON
	fleet    bool     // nexcached has a Valkey behind it
	settings []string // of nexcached: NAME=value, without the prefix
}

func (s setup) memoryBytes() string { return strconv.Itoa(cmp.Or(s.memory, memoryLimit)) }

// A server is a cache under test. What a server can't do is left nil.
type server struct {
	name    string
	client  *client
	command launch.Command
	cpus    string
	process *launch.Process
	backend *launch.Process // the Redis or Valkey behind it, whose CPU counts too

	ready    func() error
	fill     func(iter.Seq[item]) error
	counters func() (counters, error)

	get, put           func(item) call
	batchGet, batchPut func([]item) call
}

// counters are a server's own account of what it holds and did.
type counters struct {
	Entries    int `json:"entries"`
	Evictions  int `json:"evictions"`
	Bytes      int `json:"bytes"`
	MaxBytes   int `json:"max_bytes"`
	ValueBytes int `json:"value_bytes"`
	Fleet      struct {
		NearHits   int `json:"near_hits"`
		SharedHits int `json:"shared_hits"`
	} `json:"fleet"`
}

// A contender is a way to run a server.
type contender struct {
	name  string
	start func(*rig, setup) (*server, error)
}

// contenders returns nexcached, and the baseline and the peers as far as the flags ask for them.
func contenders(peers ...contender) []contender {
	all := []contender{nexcached}
	if *baselineFile != "" {
		all = append(all, baseline)
	}
	if *withPeers {
		all = append(all, peers...)
	}
	return all
}

// inTurn starts and measures one contender after another, once each. measure returns what a [turn] does.
func (r *rig) inTurn(s setup, measure func(*server) ([]float64, error), peers ...contender) (results []result, err error) {
	for _, c := range contenders(peers...) {
		started, err := c.start(r, s)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.name, err)
		}
		started.name = c.name
		figures, err := measure(started)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.name, err)
		}
		started.process.Kill()
		results = append(results, summarize(c.name, [][]float64{figures}))
	}
	return results, nil
}

// A turn is one server's part of a round. It returns the table's figure, and then its details.
type turn func(s *server, round int) ([]float64, error)

// interleaved starts and prepares all contenders. Then each has a turn in every round, and another one goes first each time.
func (r *rig) interleaved(s setup, prepare func(*server) error, take turn, peers ...contender) ([]result, error) {
	var servers []*server
	for _, c := range contenders(peers...) {
		started, err := c.start(r, s)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.name, err)
		}
		started.name = c.name
		switch err := prepare(started); {
		case err == nil:
			servers = append(servers, started)
		case c.name == baseline.name: // It may be older than what the row measures.
			fmt.Printf("The baseline can't run the next row: %.120q\n", err)
		default:
			return nil, fmt.Errorf("%s: %w", c.name, err)
		}
	}
	turns := map[*server][][]float64{}
	for round := range *rounds {
		for n := range servers {
			next := servers[(round+n)%len(servers)]
			figures, err := take(next, round)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", next.name, err)
			}
			turns[next] = append(turns[next], figures)
		}
	}
	return each(servers, func(s *server) result { return summarize(s.name, turns[s]) }), nil
}

// summarize keeps the figure of each turn, and the median of each detail.
func summarize(server string, turns [][]float64) result {
	column := func(n int) []float64 { return each(turns, func(figures []float64) float64 { return figures[n] }) }
	res := result{server: server, rounds: column(0)}
	for n := 1; n < len(turns[0]); n++ {
		res.details = append(res.details, median(column(n)))
	}
	return res
}

// certificateFile, in a server's folder, holds both its certificate and its key.
const certificateFile = "tls.pem"

// newServer chooses a folder, cores and an endpoint. The caller adds the arguments and launches it.
func (r *rig) newServer(s setup) (*server, error) {
	dir, err := r.folder(os.TempDir())
	if err != nil {
		return nil, err
	}
	port, err := launch.FreePort()
	if err != nil {
		return nil, err
	}
	e := endpoint{address: "127.0.0.1:" + port, headers: s.headers}
	if s.tls {
		certificate, err := launch.NewCertificate()
		if err != nil {
			return nil, err
		}
		if err := os.WriteFile(filepath.Join(dir, certificateFile), []byte(certificate.CertPEM+certificate.KeyPEM), 0o600); err != nil {
			return nil, err
		}
		e.tls = certificate.Trust
		e.tls.ServerName = "127.0.0.1"
	}
	get := getByKey
	if s.through {
		get = getThrough
	}
	return &server{client: r.client(e), command: launch.Command{Dir: dir}, cpus: s.cpus, get: get}, nil
}

// read gets each item and checks its bytes.
func (s *server) read(all iter.Seq[item]) error {
	for i := range all {
		if err := s.client.do(s.get(i)); err != nil {
			return err
		}
	}
	return nil
}

// fillUntil writes batches of items until the counters and the number written satisfy done, and returns both.
func (s *server) fillUntil(values series, done func(c counters, written int) bool) (c counters, written int, err error) {
	for batch := range batches(values.items(0, 100*million)) {
		if err := s.fill(slices.Values(batch)); err != nil {
			return c, written, err
		}
		written += len(batch)
		if c, err = s.counters(); err != nil || done(c, written) {
			return c, written, err
		}
	}
	return c, written, fmt.Errorf("it is not full at %d entries", c.Entries)
}

func evicted(c counters, _ int) bool { return c.Evictions > 0 }
