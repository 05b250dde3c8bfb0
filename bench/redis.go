package main

import (
	"fmt"
	"iter"
	"net"
	"path/filepath"
	"strconv"
	"strings"

	valkeygo "github.com/valkey-io/valkey-go"
)

var (
	webdis    = contender{"Webdis", []string{"webdis"}, func(r *rig, s setup) (*server, error) { return startWebdis(r, s, "json") }}
	webdisRaw = contender{"Webdis, raw", []string{"webdis"}, func(r *rig, s setup) (*server, error) { return startWebdis(r, s, "raw") }}
	valkey    = contender{"Valkey", []string{"valkey"}, func(r *rig, s setup) (*server, error) {
		v, err := startRedis(r, s, "valkey-server", "--shutdown-on-sigterm", "save", "--rdbcompression", "no")
		return v.server, err
	}}
)

// A redis is a Redis or a Valkey, spoken to in its own protocol.
type redis struct {
	*server
	rig  *rig
	conn valkeygo.Client
}

const redisSocket = "redis.sock"

func startRedis(r *rig, s setup, program string, args ...string) (*redis, error) {
	d := &redis{rig: r}
	var err error
	if d.server, err = r.newServer(s); err != nil {
		return d, err
	}
	d.command.args = append([]string{
		program, "--bind", "127.0.0.1", "--port", d.port(), "--unixsocket", redisSocket, "--save", "",
		"--maxmemory", s.memoryBytes(), "--maxmemory-policy", "allkeys-lru",
	}, args...)
	d.ready, d.fill = d.connect, d.setAll
	d.counters = func() (c counters, err error) {
		info, err := d.info()
		if err != nil {
			return c, err
		}
		entries, err := d.conn.Do(r.ctx, d.conn.B().Dbsize().Build()).AsInt64()
		return counters{Entries: int(entries), Evictions: info["evicted_keys"]}, err
	}
	return d, r.launch(d.server)
}

func (s *server) port() string {
	_, port, _ := net.SplitHostPort(s.client.address)
	return port
}

// connect succeeds once the server has loaded its data.
func (d *redis) connect() error {
	if d.conn == nil {
		conn, err := valkeygo.NewClient(valkeygo.ClientOption{
			InitAddress: []string{d.client.address}, DisableCache: true, DisableRetry: true, ForceSingleClient: true,
		})
		if err != nil {
			return err
		}
		d.conn = conn
		d.rig.onClose(conn.Close)
	}
	return d.conn.Do(d.rig.ctx, d.conn.B().Dbsize().Build()).Error()
}

func (d *redis) setAll(all iter.Seq[item]) error {
	return inBatches(all, func(batch []item) error {
		commands := make(valkeygo.Commands, len(batch))
		for n, i := range batch {
			commands[n] = d.conn.B().Setex().Key(i.key()).Seconds(lifetime).Value(i.value()).Build()
		}
		for _, result := range d.conn.DoMulti(d.rig.ctx, commands...) {
			if err := result.Error(); err != nil {
				return err
			}
		}
		return nil
	})
}

// info returns the whole numbers of INFO stats.
func (d *redis) info() (map[string]int, error) {
	text, err := d.conn.Do(d.rig.ctx, d.conn.B().Info().Section("stats").Build()).ToString()
	numbers := map[string]int{}
	for field := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(field, ":")
		if number, err := strconv.Atoi(value); err == nil {
			numbers[name] = number
		}
	}
	return numbers, err
}

// startWebdis takes the format of MGET's reply. Single values come as they are, which costs Webdis least.
func startWebdis(r *rig, s setup, batchFormat string) (*server, error) {
	backend, err := startRedis(r, s, "redis-server")
	if err != nil {
		return nil, err
	}
	w, err := r.newServer(s)
	if err != nil {
		return nil, err
	}
	conf, err := r.render("webdis.json", confValues{Port: w.port(), Socket: filepath.Join(backend.command.dir, redisSocket)})
	if err != nil {
		return nil, err
	}
	w.command.args = []string{"webdis", conf}
	w.backend, w.fill, w.counters = backend.process, backend.fill, backend.counters

	w.ready = func() error { return w.client.do(call{method: "GET", path: "/PING.raw", accepts: is("+PONG")}) }
	w.get = func(i item) call { return call{method: "GET", path: "/GET/" + i.key() + ".txt", accepts: isValueOf(i)} }
	w.incr = func(i item) call { return call{method: "GET", path: "/INCR/" + i.key() + ".txt", accepts: isCount} }
	w.put = func(i item) call {
		return call{method: "PUT", path: fmt.Sprintf("/SETEX/%s/%d.raw", i.key(), lifetime), body: i.value(), accepts: is("+OK")}
	}
	w.batchGet = func(batch []item) call {
		return call{method: "POST", path: "/", body: "MGET/" + strings.Join(each(batch, item.key), "/") + "." + batchFormat, accepts: holdsAll(batch)}
	}
	w.batchPut = func(batch []item) call {
		parts := []string{"MSET"}
		for _, i := range batch {
			parts = append(parts, i.key(), i.value()) // No value holds a byte that Webdis would want escaped.
		}
		return call{method: "POST", path: "/", body: strings.Join(parts, "/") + ".raw", accepts: is("+OK")}
	}
	return w, r.launch(w)
}
