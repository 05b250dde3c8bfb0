package main

import (
	"bytes"
	"cmp"
	"fmt"
	"iter"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// A setup is what a row asks of its servers beyond their defaults.
type setup struct {
	size     int    // of the values, for peers that can be tuned to it
	memory   int    // bytes; 0 means memoryLimit
	capacity int    // most entries in nexcached; 0 means no limit
	cpus     string // "" means the server's core
	unix     bool
	tls      bool
	closing  bool // every request asks to close its connection
	misses   bool // requests go through to the origin
	tagged   bool
}

func (s setup) memoryBytes() string { return strconv.Itoa(cmp.Or(s.memory, memoryLimit)) }

// A server is a cache under test. What a server can't do is left nil.
type server struct {
	name    string
	client  *client
	command command
	process *process
	backend *process // the Redis or Valkey behind it, whose CPU counts too

	ready    func() error
	fill     func(iter.Seq[item]) error
	counters func() (counters, error)

	get, put, incr     func(item) call
	batchGet, batchPut func([]item) call
}

// counters are a server's own account of what it holds and did.
type counters struct {
	Entries   int `json:"entries"`
	Evictions int `json:"evictions"`
	Fleet     struct {
		NearHits   int `json:"near_hits"`
		SharedHits int `json:"shared_hits"`
	} `json:"fleet"`
}

// A contender is a way to run a server, and the programs of -servers that it takes.
type contender struct {
	name  string
	needs []string
	start func(*rig, setup) (*server, error)
}

// startAll starts those of the contenders that -servers allows.
func (r *rig) startAll(s setup, contenders ...contender) ([]*server, error) {
	var servers []*server
	for _, c := range contenders {
		if !r.picked(c.needs...) {
			continue
		}
		started, err := c.start(r, s)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.name, err)
		}
		started.name = c.name
		servers = append(servers, started)
	}
	return servers, nil
}

// newServer chooses a folder, cores and an endpoint. The caller adds the arguments and launches it.
func (r *rig) newServer(s setup) (*server, error) {
	dir, err := r.folder(r.disk)
	if err != nil {
		return nil, err
	}
	e := endpoint{network: "unix", address: filepath.Join(dir, "socket")}
	if !s.unix {
		e.network = "tcp"
		if e.address, err = r.freeAddress(); err != nil {
			return nil, err
		}
	}
	if s.tls {
		if e.tls, err = writeCertificate(filepath.Join(dir, certificateFile)); err != nil {
			return nil, err
		}
	}
	if s.closing {
		e.headers = "Connection: close\r\n"
	}
	return &server{client: r.client(e), command: command{cpus: cmp.Or(s.cpus, r.serverCPU), dir: dir}}, nil
}

// launch starts a server's process and waits until it answers.
func (r *rig) launch(s *server) (err error) {
	if s.process, err = r.start(s.command); err != nil {
		return err
	}
	return r.await(s.process, s.ready)
}

// listenAddress is the address as nginx and nexcached spell it.
func (s *server) listenAddress() string {
	if s.client.network == "unix" {
		return "unix:" + s.client.address
	}
	return s.client.address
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

// interleave gives every server one turn in each round, and another server the first turn each time.
// It returns each server's results.
func interleave[T any](r *rig, servers []*server, turn func(s *server, round int) (T, error)) (map[*server][]T, error) {
	results := map[*server][]T{}
	for round := range r.rounds {
		for i := range servers {
			s := servers[(round+i)%len(servers)]
			result, err := turn(s, round)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", s.name, err)
			}
			results[s] = append(results[s], result)
		}
	}
	return results, nil
}

func getByKey(i item) call {
	return call{method: "GET", path: "/keys/" + i.key(), accepts: isValueOf(i)}
}

func isValueOf(i item) func([]byte) bool {
	return func(body []byte) bool { return string(body) == i.value() }
}

func is(want string) func([]byte) bool {
	return func(body []byte) bool { return string(bytes.TrimSpace(body)) == want }
}

func isCount(body []byte) bool {
	count, err := strconv.Atoi(string(bytes.TrimSpace(body)))
	return err == nil && count > 0
}

// holdsAll accepts a body in which each item's value stands, as it is or as a JSON string.
func holdsAll(batch []item) func([]byte) bool {
	return func(body []byte) bool {
		return !slices.ContainsFunc(batch, func(i item) bool {
			return !bytes.Contains(body, appendQuoted(nil, i.value())) && !bytes.Contains(body, []byte(i.value()))
		})
	}
}

func appendQuoted(dst []byte, ascii string) []byte {
	dst, _ = jsontext.AppendQuote(dst, ascii) // It fails only on invalid UTF-8.
	return dst
}
