package main

import (
	"fmt"
	"iter"
	"net"
	"os"
	"strconv"
	"strings"

	valkeygo "github.com/valkey-io/valkey-go"

	"github.com/nexcached/nexcached/e2e/launch"
)

var (
	webdis = contender{"Webdis", startWebdis}
	valkey = contender{"Valkey", func(r *rig, s setup) (*server, error) {
		v, err := startRedis(r, s, "valkey-server", "shutdown-on-sigterm save", "rdbcompression no")
		return v.server, err
	}}
)

// A redis is a Redis or a Valkey, spoken to in its own protocol.
type redis struct {
	*server
	config *launch.Valkey
	rig    *rig
	conn   valkeygo.Client // for all but the measured requests
}

func startRedis(r *rig, s setup, program string, config ...string) (*redis, error) {
	d := &redis{rig: r}
	dir, err := r.folder(os.TempDir())
	if err != nil {
		return d, err
	}
	config = append([]string{"maxmemory " + s.memoryBytes(), "maxmemory-policy allkeys-lru"}, config...)
	d.config, err = launch.NewValkey(program, dir, config...)
	if err != nil {
		return d, err
	}
	d.server = &server{
		client:  r.client(endpoint{address: d.config.Addr(), resp: true}),
		command: d.config.Command(), cpus: s.cpus,
		ready: d.connect, fill: d.setAll, counters: d.count,
		get: func(i item) call { return call{method: "GET", path: i.key(), accepts: isValueOf(i)} },
	}
	return d, r.launch(d.server)
}

// connect succeeds once the server has loaded its data.
func (d *redis) connect() error {
	if err := d.config.Ping(d.rig.ctx); err != nil {
		return err
	}
	conn, err := d.config.Connect()
	if err == nil {
		d.conn = conn
		d.rig.onClose(conn.Close)
	}
	return err
}

func (d *redis) setAll(all iter.Seq[item]) error {
	for batch := range batches(all) {
		commands := each(batch, func(i item) valkeygo.Completed {
			return d.conn.B().Setex().Key(i.key()).Seconds(lifetime).Value(i.value()).Build()
		})
		for _, result := range d.conn.DoMulti(d.rig.ctx, commands...) {
			if err := result.Error(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *redis) count() (counters, error) {
	info, err := d.conn.Do(d.rig.ctx, d.conn.B().Info().Section("stats").Build()).ToString()
	if err != nil {
		return counters{}, err
	}
	evictions, err := strconv.Atoi(launch.InfoField(info, "evicted_keys"))
	if err != nil {
		return counters{}, err
	}
	entries, err := d.conn.Do(d.rig.ctx, d.conn.B().Dbsize().Build()).AsInt64()
	return counters{Entries: int(entries), Evictions: evictions}, err
}

// startWebdis has single values sent as they are, which costs Webdis least.
func startWebdis(r *rig, s setup) (*server, error) {
	backend, err := startRedis(r, s, "redis-server")
	if err != nil {
		return nil, err
	}
	w, err := r.newServer(s)
	if err != nil {
		return nil, err
	}
	_, port, _ := net.SplitHostPort(w.client.address)
	conf, err := r.render("webdis.json", confValues{Port: port, Socket: backend.config.Socket()})
	if err != nil {
		return nil, err
	}
	w.command.Args = []string{"webdis", conf}
	w.backend, w.fill, w.counters = backend.process, backend.fill, backend.counters

	w.ready = func() error { return w.client.do(call{method: "GET", path: "/PING.raw", accepts: is("+PONG")}) }
	w.get = func(i item) call { return call{method: "GET", path: "/GET/" + i.key() + ".txt", accepts: isValueOf(i)} }
	w.put = func(i item) call {
		return call{method: "PUT", path: fmt.Sprintf("/SETEX/%s/%d.raw", i.key(), lifetime), body: i.value(), accepts: is("+OK")}
	}
	batchFormat := "json"
	if s.rawBatch {
		batchFormat = "raw"
	}
	w.batchGet = func(batch []item) call {
		return call{method: "POST", path: "/", body: "MGET/" + strings.Join(each(batch, item.key), "/") + "." + batchFormat, accepts: holdsAll(batch, s.rawBatch)}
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
