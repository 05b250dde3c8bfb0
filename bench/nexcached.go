package main

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"iter"
	"strings"
)

var (
	nexcached = contender{"nexcached", []string{"nexcached"}, func(r *rig, s setup) (*server, error) {
		return startNexcached(r, s, "")
	}}
	nexcachedWithToken = contender{"nexcached, token", []string{"nexcached"}, func(r *rig, s setup) (*server, error) {
		token := rand.Text()
		return startNexcached(r, s, "Authorization: Bearer "+token+"\r\n", "TOKEN="+token)
	}}
)

// startNexcached takes header lines for every request, and settings without their prefix.
func startNexcached(r *rig, s setup, headers string, settings ...string) (*server, error) {
	n, err := r.newServer(s)
	if err != nil {
		return nil, err
	}
	settings = append(settings, "ADDR="+n.listenAddress(), "MAX_MEMORY="+s.memoryBytes(), fmt.Sprint("TTL=", lifetime))
	if s.capacity > 0 {
		settings = append(settings, fmt.Sprint("CAPACITY=", s.capacity))
	}
	if s.misses {
		settings = append(settings, "LOADER_URL=http://"+r.origin.address+"/keys/{key}")
	}
	if s.tls {
		settings = append(settings, "TLS_CERT_FILE="+certificateFile, "TLS_KEY_FILE="+certificateFile)
	}
	for _, setting := range settings {
		n.command.env = append(n.command.env, "NEXCACHED_"+setting)
	}
	n.command.args = []string{r.binary}
	n.client.headers += headers

	n.get, n.batchGet = getByKey, batchGetCall
	n.put = func(i item) call { return call{method: "PUT", path: "/keys/" + i.key(), body: i.value()} }
	n.incr = func(i item) call { return call{method: "POST", path: "/incr/" + i.key(), accepts: isCount} }
	n.batchPut = func(batch []item) call { return batchPutCall(batch, s.tagged) }
	n.ready = func() error { return n.client.do(call{method: "GET", path: "/readyz"}) }
	n.fill = func(all iter.Seq[item]) error {
		return inBatches(all, func(batch []item) error { return n.client.do(n.batchPut(batch)) })
	}
	n.counters = func() (c counters, err error) {
		err = n.client.do(call{method: "GET", path: "/stats", accepts: func(body []byte) bool { return json.Unmarshal(body, &c) == nil }})
		return c, err
	}
	return n, r.launch(n)
}

func batchGetCall(batch []item) call {
	body := `{"keys":["` + strings.Join(each(batch, item.key), `","`) + `"]}`
	return call{method: "POST", path: "/batch/get", body: body, accepts: holdsAll(batch)}
}

func batchPutCall(batch []item, tagged bool) call {
	body := []byte(`{"entries":[`)
	for n, i := range batch {
		if n > 0 {
			body = append(body, ',')
		}
		body = appendQuoted(append(body, `{"key":`...), i.key())
		body = appendQuoted(append(body, `,"value":`...), i.value())
		if tagged {
			body = fmt.Appendf(body, `,"tags":[%q]`, i.tag())
		}
		body = append(body, '}')
	}
	return call{method: "POST", path: "/batch/put", body: string(body) + "]}", accepts: reports("stored", len(batch))}
}

// reports accepts a JSON object that gives this count under this name.
func reports(name string, count int) func([]byte) bool {
	return func(body []byte) bool {
		var counts map[string]int
		return json.Unmarshal(body, &counts) == nil && counts[name] == count
	}
}
