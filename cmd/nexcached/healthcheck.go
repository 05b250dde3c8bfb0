package main

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/nexcached/nexcached/internal/config"
)

const healthcheckTimeout = 3 * time.Second

// healthcheck asks the instance that the same settings describe whether it is ready.
func healthcheck() error {
	cfg, err := config.Read()
	if err != nil {
		return err
	}
	addr := append(cfg.AdminAddr, cfg.Addr...)[0]
	client := &fasthttp.HostClient{
		Addr: "localhost",
		Dial: func(string) (net.Conn, error) {
			conn, err := net.DialTimeout(addr.Network, addr.Address, healthcheckTimeout)
			if err == nil && len(cfg.AdminAddr) == 0 && addr.Network == "tcp" && cfg.TLSCertFile != "" {
				// The certificate names the service, not this machine, and nothing secret is sent.
				conn = tls.Client(conn, &tls.Config{InsecureSkipVerify: true})
			}
			return conn, err
		},
	}
	status, _, err := client.GetTimeout(nil, "http://localhost/readyz", healthcheckTimeout)
	if err == nil && status != http.StatusOK {
		err = fmt.Errorf("/readyz answered %d", status)
	}
	if err != nil {
		return fmt.Errorf("not ready: %w", err)
	}
	return nil
}
