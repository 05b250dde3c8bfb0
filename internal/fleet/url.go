package fleet

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/valkey-io/valkey-go"
)

var parameters = []string{"addr", "db", "master_set", "sentinel_username", "sentinel_password", "ca_file", "cert_file", "key_file"}

// parseURL returns the client's options. Its errors quote nothing of the URL, as
// the libraries' do: with a character left unescaped, any part may be the password.
func parseURL(text string) (valkey.ClientOption, error) {
	opt, err := valkey.ParseURL(text)
	_, afterScheme, _ := strings.Cut(text, "://")
	end := strings.IndexAny(afterScheme, "/?")
	if err != nil || afterScheme == "" || strings.Contains(text, "#") || end >= 0 && strings.Contains(afterScheme[end:], "@") {
		return opt, errors.New("it must be redis://[user:password@]host:port[/db], rediss://… for TLS, or unix:///path, with any password percent-encoded")
	}
	_, rawQuery, _ := strings.Cut(text, "?")
	query, err := url.ParseQuery(rawQuery)
	for name := range query {
		if !slices.Contains(parameters, name) {
			err = errors.ErrUnsupported
		}
	}
	if err != nil {
		return opt, fmt.Errorf("its parameters may be %s, percent-encoded", strings.Join(parameters, ", "))
	}
	if err := readCertificates(opt.TLSConfig, query); err != nil {
		return opt, err
	}

	opt.ClientName = "nexcached"
	// Redis 7.0 lacks CLIENT SETINFO, so no one ACL could allow it on every server.
	opt.ClientSetInfo = valkey.DisableClientSetInfo
	opt.DisableCache = true     // it would be a second near copy, outside the memory bound
	opt.DisableRetry = true     // the next poll is the retry
	opt.AlwaysPipelining = true // else a connection that closes while idle goes unnoticed
	opt.PipelineMultiplex = -1  // one connection to each server
	opt.RingScaleEachConn = 3   // enough to discover the servers; a node takes more
	opt.ReadBufferEachConn, opt.WriteBufferEachConn = 4<<10, 4<<10
	// Nothing watches an idle stream's connection, so none is kept long enough to time out.
	opt.BlockingPoolCleanup = 2 * time.Second
	opt.Dialer.Timeout, opt.ConnWriteTimeout = pollTimeout*9/10, callTimeout
	opt.ClusterOption.ShardsRefreshInterval = 5 * time.Second
	opt.Sentinel.TopologyRefreshInterval = time.Second
	opt.Sentinel.Dialer, opt.Sentinel.TLSConfig = opt.Dialer, opt.TLSConfig
	opt.Sentinel.Username, opt.Sentinel.Password = query.Get("sentinel_username"), query.Get("sentinel_password")
	return opt, nil
}

func readCertificates(config *tls.Config, query url.Values) error {
	own := query.Has("cert_file") || query.Has("key_file")
	if config == nil && (own || query.Has("ca_file")) {
		return errors.New("ca_file, cert_file and key_file need TLS: begin it with rediss://")
	}
	if query.Has("ca_file") {
		config.RootCAs = x509.NewCertPool()
		if pem, err := os.ReadFile(query.Get("ca_file")); err != nil || !config.RootCAs.AppendCertsFromPEM(pem) {
			return errors.New("its ca_file must be a readable file of PEM certificates")
		}
	}
	if !own {
		return nil
	}
	// Read for each connection, so that a renewed certificate is picked up.
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(query.Get("cert_file"), query.Get("key_file"))
		if err != nil {
			return nil, errors.New("its cert_file and key_file must be a readable PEM certificate and its key")
		}
		return &pair, nil
	}
	_, err := config.GetClientCertificate(nil)
	return err
}

// redact returns an error's text for the log. A server may quote the command that
// it refuses, and that may be the one with the password.
func (s *Store) redact(err error) string {
	text := err.Error()
	for _, secret := range []string{s.server.Password, s.server.Sentinel.Password} {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "…")
		}
	}
	return text
}
