// Package config reads the settings from the environment, checks them against
// each other, and shares out the memory.
package config

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kelseyhightower/envconfig"

	"github.com/nexcached/nexcached/internal/loader"
)

const prefix = "NEXCACHED"

// Config holds the settings. The names come from split_words, because an
// envconfig tag would also match the bare name, such as TTL. An "unset" tag
// describes a default that is worked out at the start.
type Config struct {
	Addr           Addresses `default:"127.0.0.1:7070" desc:"Listeners, comma-separated: host:port or unix:/path"`
	AdminAddr      Addresses `split_words:"true" desc:"A listener for /healthz, /readyz and /metrics alone, with no token"`
	MaxMemory      Size      `split_words:"true" unset:"85% of the container's limit, else 256MiB" desc:"Bound on the whole process's resident memory; at least 32MiB"`
	Capacity       Count     `desc:"Most entries"`
	MaxValue       Size      `split_words:"true" unset:"a sixteenth of MAX_MEMORY, at most 64MiB" desc:"Largest value"`
	MaxConnections Count     `split_words:"true" unset:"two per MiB of MAX_MEMORY, from 128 to 10000" desc:"Most open connections"`

	TTL             Lifetime `default:"10m" desc:"Lifetime of an entry that names none, or never"`
	CleanupInterval Period   `split_words:"true" default:"1m" desc:"How often expired entries are swept"`

	LoaderURL               loader.Routes `split_words:"true" desc:"The webhook that fills misses: a URL with {key}, or prefix=URL pairs"`
	LoaderAuthorization     string        `split_words:"true" desc:"The Authorization header that the loader is sent"`
	LoaderAuthorizationFile string        `split_words:"true" desc:"A file that holds LOADER_AUTHORIZATION"`
	LoaderTimeout           Period        `split_words:"true" default:"10s" desc:"Time for one load, its wait for a slot and its body included"`
	LoaderConcurrency       Count         `split_words:"true" default:"64" desc:"Loader calls at once"`
	LoaderForceTTL          Switch        `split_words:"true" default:"false" desc:"Store every 200 for TTL, whatever its headers say"`
	StaleWhileRevalidate    Duration      `split_words:"true" default:"0" desc:"How long a stale loaded value is served while it is refreshed"`
	StaleIfError            Duration      `split_words:"true" default:"0" desc:"How long a stale loaded value stands in for a failing loader"`
	NegativeTTL             Duration      `split_words:"true" default:"0" desc:"How long a loader's 404 or 410 is remembered"`

	DumpPath     string   `split_words:"true" default:"cache_dump.json" desc:"The dump file, or off"`
	DumpInterval Duration `split_words:"true" default:"5m" desc:"Time between background dumps; 0 dumps at shutdown only"`
	DrainTimeout Duration `split_words:"true" default:"5s" desc:"Longest wait for open requests at shutdown"`

	Token          string `desc:"Required of clients, as Bearer or as the Basic password"`
	TokenFile      string `split_words:"true" desc:"A file that holds TOKEN"`
	AllowAnonymous Switch `split_words:"true" default:"false" desc:"Listen beyond loopback with no token"`
	AllowedHosts   Hosts  `split_words:"true" desc:"More Host names to accept when there is no token, comma-separated"`
	TLSCertFile    string `split_words:"true" desc:"Certificate for TLS on the TCP listeners of ADDR; reread when it changes"`
	TLSKeyFile     string `split_words:"true" desc:"Its private key"`

	ValkeyURL       string `split_words:"true" desc:"Fleet mode: the Valkey or Redis that instances share, as redis://host:port"`
	ValkeyURLFile   string `split_words:"true" desc:"A file that holds VALKEY_URL"`
	ValkeyNamespace string `split_words:"true" desc:"The fleet's name; required with VALKEY_URL"`

	LogLevel  Level  `split_words:"true" default:"info" desc:"debug, info, warn or error; debug logs each request, with its key"`
	LogFormat Format `split_words:"true" unset:"console on a terminal, else json" desc:"console or json"`

	Memory Shares `ignored:"true"`
}

// Read returns the settings as they are given. Its error is one line that names
// the variable and never its value.
func Read() (*Config, error) {
	for _, variable := range os.Environ() {
		// envconfig would take an empty value in place of the default.
		if name, value, _ := strings.Cut(variable, "="); value == "" && strings.HasPrefix(name, prefix+"_") {
			if err := os.Unsetenv(name); err != nil {
				return nil, err
			}
		}
	}
	var c Config
	err := envconfig.Process(prefix, &c)
	if bad, ok := errors.AsType[*envconfig.ParseError](err); ok {
		return nil, fmt.Errorf("%s: %w", bad.KeyName, bad.Err)
	}
	return &c, err
}

// Complete reads the secrets, checks the settings against each other, and works
// out the defaults that depend on others. DumpPath becomes absolute, or empty.
func (c *Config) Complete() error {
	for _, step := range []func() error{c.readSecrets, c.check, c.locateDump, c.shareMemory} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (c *Config) readSecrets() error {
	for _, secret := range []struct {
		name, file string
		value      *string
	}{
		{"NEXCACHED_TOKEN", c.TokenFile, &c.Token},
		{"NEXCACHED_LOADER_AUTHORIZATION", c.LoaderAuthorizationFile, &c.LoaderAuthorization},
		{"NEXCACHED_VALKEY_URL", c.ValkeyURLFile, &c.ValkeyURL},
	} {
		given := *secret.value != "" || secret.file != ""
		if secret.file != "" {
			if *secret.value != "" {
				return fmt.Errorf("%s and %[1]s_FILE are both set; keep one", secret.name)
			}
			text, err := os.ReadFile(secret.file)
			if err != nil { // its path may be the secret, set in the wrong variable
				return fmt.Errorf("%s_FILE: %w; name a readable file", secret.name, errors.Unwrap(err))
			}
			*secret.value, secret.name = strings.TrimPrefix(string(text), "\ufeff"), secret.name+"_FILE"
		}
		*secret.value = strings.TrimSpace(*secret.value)
		if given && (*secret.value == "" || strings.ContainsAny(*secret.value, "\r\n\x00")) {
			return fmt.Errorf("%s: the secret must be one line of UTF-8 text, and not empty", secret.name)
		}
	}
	return nil
}

func (c *Config) check() error {
	open := slices.ContainsFunc(c.Addr, func(a Address) bool { return a.Network == "tcp" && !a.Loopback() })
	switch {
	case open && c.Token == "" && !bool(c.AllowAnonymous):
		return errors.New("NEXCACHED_ADDR listens beyond loopback with no token: set NEXCACHED_TOKEN, or NEXCACHED_ALLOW_ANONYMOUS=true to let anyone in")
	case (c.TLSCertFile == "") != (c.TLSKeyFile == ""):
		return errors.New("NEXCACHED_TLS_CERT_FILE and NEXCACHED_TLS_KEY_FILE go together: set both")
	case c.LoaderAuthorization != "" && !c.LoaderURL.OneOrigin():
		return errors.New("NEXCACHED_LOADER_AUTHORIZATION would go to several origins: use one origin in NEXCACHED_LOADER_URL, or put credentials in each URL")
	case c.ValkeyURL != "" && c.ValkeyNamespace == "":
		return errors.New("NEXCACHED_VALKEY_NAMESPACE is required with NEXCACHED_VALKEY_URL: give the fleet a name")
	}
	return nil
}

func (c *Config) locateDump() (err error) {
	if c.DumpPath == "off" || c.ValkeyURL != "" {
		c.DumpPath = ""
		return nil
	}
	c.DumpPath, err = filepath.Abs(c.DumpPath)
	return err
}

// serviceLink matches what Kubernetes injects for a Service whose name starts with ours.
var serviceLink = regexp.MustCompile(`^\w*_(SERVICE_HOST=|SERVICE_PORT(_\w+)?=|PORT=\w+://|PORT_\d+_(TCP|UDP|SCTP)\w*=)`)

// Unknown returns the NEXCACHED_ variables that are no setting.
func Unknown() []string {
	var known strings.Builder
	_ = envconfig.Usagef(prefix, &Config{}, &known, "{{range .}} {{usage_key .}} {{end}}") // a fixed template
	var unknown []string
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, prefix+"_") && !strings.Contains(known.String(), " "+name+" ") && !serviceLink.MatchString(variable) {
			unknown = append(unknown, name)
		}
	}
	return unknown
}

// Usage writes every setting with its default.
func Usage(w io.Writer) error {
	return envconfig.Usagef(prefix, &Config{}, w,
		`{{range .}}  {{usage_key .}} (default: {{or (usage_default .) (.Tags.Get "unset") "none"}})
      {{usage_description .}}
{{end}}`)
}
