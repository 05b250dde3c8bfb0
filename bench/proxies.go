package main

import (
	"fmt"
	"path/filepath"
	"strings"
)

var (
	nginx   = contender{"nginx", startNginx}
	varnish = contender{"Varnish", startVarnish}
)

func startNginx(r *rig, s setup) (*server, error) {
	p, err := newProxy(r, s)
	if err != nil {
		return nil, err
	}
	values := confValues{Listen: p.client.address, Origin: r.origin.address, Misses: s.misses, Sendfile: s.size >= 16*kib}
	values.Variants = strings.Contains(s.headers, "Authorization:")
	if s.tls {
		values.Cert = filepath.Join(p.command.Dir, certificateFile)
	}
	conf, err := r.render("nginx.conf", values)
	if err != nil {
		return nil, err
	}
	p.command.Args = []string{"nginx", "-p", r.memory, "-c", conf, "-e", "stderr"}
	return p, r.launch(p)
}

// varnishLogMask turns off the records that Varnish writes for each request, since no other server logs them.
const varnishLogMask = "-ReqStart,-ReqMethod,-ReqURL,-ReqProtocol,-ReqHeader,-ReqUnset,-ReqAcct," +
	"-RespProtocol,-RespStatus,-RespReason,-RespHeader,-RespUnset," +
	"-BereqMethod,-BereqURL,-BereqProtocol,-BereqHeader,-BereqUnset,-BereqAcct," +
	"-BerespProtocol,-BerespStatus,-BerespReason,-BerespHeader,-BerespUnset," +
	"-BackendOpen,-BackendClose,-Fetch_Body,-Length,-Storage,-TTL,-ExpKill,-Filters,-Hit,-Link," +
	"-SessOpen,-SessClose,-Timestamp,-VCL_call,-VCL_return,-VCL_use"

func startVarnish(r *rig, s setup) (*server, error) {
	p, err := newProxy(r, s)
	if err != nil {
		return nil, err
	}
	conf, err := r.render("varnish.vcl", confValues{Origin: r.origin.address})
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(r.memory, "varnish")
	p.counters = func() (c counters, err error) {
		text, err := output(r.ctx, "varnishstat", "-n", dir, "-1", "-I", "MAIN.n_object", "-I", "MAIN.n_lru_nuked")
		for l := range strings.Lines(text) {
			_, _ = fmt.Sscanf(l, "MAIN.n_object %d", &c.Entries) // Each line matches one of the two.
			_, _ = fmt.Sscanf(l, "MAIN.n_lru_nuked %d", &c.Evictions)
		}
		return c, err
	}
	p.command.Args = []string{
		"varnishd", "-F", "-j", "none", "-T", "none", "-n", dir,
		"-a", p.client.address, "-f", conf, "-s", "malloc," + s.memoryBytes(),
		"-p", "thread_pools=1", "-p", "thread_pool_min=200", "-p", "timeout_idle=3600",
		"-p", "vsl_mask=" + varnishLogMask,
	}
	return p, r.launch(p)
}

// newProxy returns a server that is filled by reading through it.
func newProxy(r *rig, s setup) (*server, error) {
	p, err := r.newServer(s)
	if err != nil {
		return nil, err
	}
	p.fill = p.read
	p.ready = func() error { return p.client.do(call{method: "GET", path: "/keys/" + text(99)(0).key()}) }
	return p, nil
}
