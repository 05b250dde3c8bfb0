package main

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"iter"
	"path/filepath"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

var (
	nexcached = contender{"nexcached", func(r *rig, s setup) (*server, error) { return startNexcached(r, s, *binaryFile) }}
	baseline  = contender{"baseline", func(r *rig, s setup) (*server, error) { return startNexcached(r, s, *baselineFile) }}
)

// fleetSettling is how long a write may take to reach every instance. Until then it can drop near copies.
const fleetSettling = time.Second

func startNexcached(r *rig, s setup, binary string) (*server, error) {
	binary, err := filepath.Abs(binary)
	if err != nil {
		return nil, err
	}
	n, err := r.newServer(s)
	if err != nil {
		return nil, err
	}
	settings := append([]string{"ADDR=" + n.client.address, "MAX_MEMORY=" + s.memoryBytes(), fmt.Sprint("TTL=", lifetime)}, s.settings...)
	switch {
	case s.through:
		settings = append(settings, "LOADER_URL=http://"+r.origin.address+"/through/{+key}")
	case s.loader:
		settings = append(settings, "LOADER_URL=http://"+r.origin.address+"/keys/{key}")
	case s.tls:
		settings = append(settings, "TLS_CERT_FILE="+certificateFile, "TLS_KEY_FILE="+certificateFile)
	case s.fleet:
		shared, err := startRedis(r, setup{memory: 4096 * mib}, "valkey-server", "maxmemory-policy allkeys-lfu")
		if err != nil {
			return nil, err
		}
		n.backend = shared.process
		settings = append(settings, "VALKEY_URL=redis://"+shared.client.address, "VALKEY_NAMESPACE=bench")
	}
	n.command.Env = each(settings, func(setting string) string { return "NEXCACHED_" + setting })
	n.command.Args = []string{binary}

	n.put = func(i item) call { return call{method: "PUT", path: "/keys/" + i.key(), body: i.value()} }
	n.batchGet = func(batch []item) call { return batchGetCall(batch, s.rawBatch) }
	n.batchPut = batchPutCall
	n.ready = func() error { return n.client.do(call{method: "GET", path: "/readyz"}) }
	n.fill = func(all iter.Seq[item]) error {
		for batch := range batches(all) {
			if err := n.client.do(batchPutCall(batch)); err != nil {
				return err
			}
		}
		if s.fleet {
			time.Sleep(fleetSettling)
		}
		return nil
	}
	n.counters = func() (c counters, err error) {
		err = n.client.do(call{method: "GET", path: "/stats", accepts: func(body []byte) bool { return json.Unmarshal(body, &c) == nil }})
		return c, err
	}
	return n, r.launch(n)
}

func getByKey(i item) call {
	return call{method: "GET", path: "/keys/" + i.key(), accepts: isValueOf(i)}
}

func batchGetCall(batch []item, raw bool) call {
	body := `{"keys":["` + strings.Join(each(batch, item.key), `","`) + `"]}`
	c := call{method: "POST", path: "/batch/get", body: body, accepts: holdsAll(batch, raw)}
	if raw {
		c.accept = "application/vnd.nexcached.values"
	}
	return c
}

func batchPutCall(batch []item) call {
	entries := each(batch, func(i item) string {
		value := i.value()
		if utf8.ValidString(value) {
			return `{"key":"` + i.key() + `","value":` + quoted(value) + "}"
		}
		return `{"key":"` + i.key() + `","value_base64":"` + base64.StdEncoding.EncodeToString([]byte(value)) + `"}`
	})
	body := `{"entries":[` + strings.Join(entries, ",") + "]}"
	return call{method: "POST", path: "/batch/put", body: body, accepts: is(fmt.Sprintf(`{"stored":%d}`, len(batch)))}
}

func isValueOf(i item) func([]byte) bool {
	return func(body []byte) bool { return string(body) == i.value() }
}

func is(want string) func([]byte) bool {
	return func(body []byte) bool { return string(bytes.TrimSpace(body)) == want }
}

// holdsAll accepts a body in which the items' values stand in order, raw or as JSON strings.
func holdsAll(batch []item, raw bool) func([]byte) bool {
	return func(body []byte) (found bool) {
		for _, i := range batch {
			value := i.value()
			if !raw {
				value = quoted(value)
			}
			if _, body, found = bytes.Cut(body, []byte(value)); !found {
				return false
			}
		}
		return true
	}
}

func quoted(utf8Text string) string {
	text, _ := jsontext.AppendQuote(nil, utf8Text) // It fails only on invalid UTF-8.
	return string(text)
}
