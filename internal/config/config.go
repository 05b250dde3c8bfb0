// Package config reads the settings from the environment, checks them against
// each other, and shares out the memory.
package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kelseyhightower/envconfig"

	"github.com/nexcached/nexcached/internal/access"
	"github.com/nexcached/nexcached/internal/origin"
	"github.com/nexcached/nexcached/internal/secret"
)

const prefix = "NEXCACHED_"

// Config holds the settings. The tags spell out the prefix, because given one
// of its own envconfig would also match the bare name, such as TTL. An "unset"
// tag describes a default that is worked out at the start.
type Config struct {
	Addr           Addresses `envconfig:"NEXCACHED_ADDR" default:"127.0.0.1:7070" desc:"Listeners, comma-separated: host:port or unix:/path"`
	AdminAddr      Addresses `envconfig:"NEXCACHED_ADMIN_ADDR" desc:"A listener for /healthz, /readyz and /metrics alone, with no token"`
	MaxMemory      Size      `envconfig:"NEXCACHED_MAX_MEMORY" unset:"85% of the container's limit, else 256MiB" desc:"Bound on the whole process's resident memory; at least 32MiB"`
	Capacity       Count     `envconfig:"NEXCACHED_CAPACITY" desc:"Most entries"`
	Reserve        Reserves  `envconfig:"NEXCACHED_RESERVE" desc:"Room in which other writes and traffic evict nothing, as prefix=size pairs: flags/=2MiB sessions/=16MiB"`
	MaxValue       Size      `envconfig:"NEXCACHED_MAX_VALUE" unset:"a sixteenth of MAX_MEMORY, at most 64MiB" desc:"Largest value"`
	MaxConnections Count     `envconfig:"NEXCACHED_MAX_CONNECTIONS" unset:"two per MiB of MAX_MEMORY, from 128 (512 from 96MiB up) to 10000" desc:"Most open connections"`
	Compression    Switch    `envconfig:"NEXCACHED_COMPRESSION" default:"true" desc:"Compress cold entries, once the cache is full, before evicting any"`

	TTL             Lifetime `envconfig:"NEXCACHED_TTL" default:"10m" desc:"Lifetime of an entry that names none, or never"`
	CleanupInterval Period   `envconfig:"NEXCACHED_CLEANUP_INTERVAL" default:"1m" desc:"How often expired entries are swept"`

	LoaderURL               Routes      `envconfig:"NEXCACHED_LOADER_URL" desc:"The webhook that fills misses: a URL with {key} or {+key}, or prefix=URL pairs"`
	LoaderAuthorization     string      `envconfig:"NEXCACHED_LOADER_AUTHORIZATION" desc:"The Authorization header that the loader is sent"`
	LoaderAuthorizationFile string      `envconfig:"NEXCACHED_LOADER_AUTHORIZATION_FILE" desc:"A file that holds LOADER_AUTHORIZATION"`
	LoaderHeaders           string      `envconfig:"NEXCACHED_LOADER_HEADERS" desc:"More request headers for the loader, as a JSON object"`
	LoaderHeadersFile       string      `envconfig:"NEXCACHED_LOADER_HEADERS_FILE" desc:"A file that holds LOADER_HEADERS"`
	LoaderTimeout           Period      `envconfig:"NEXCACHED_LOADER_TIMEOUT" default:"10s" desc:"Time for one load, its wait for a slot and its body included"`
	LoaderConcurrency       Count       `envconfig:"NEXCACHED_LOADER_CONCURRENCY" default:"64" desc:"Calls at once, over the loaders of LOADER_URL"`
	LoaderForceTTL          Switch      `envconfig:"NEXCACHED_LOADER_FORCE_TTL" default:"false" desc:"Store every value for TTL, whatever the reply's headers say"`
	LoaderIgnoreHeaders     HeaderNames `envconfig:"NEXCACHED_LOADER_IGNORE_HEADERS" desc:"Callers' headers that are sent on, and keep no replies apart"`
	LoaderWrites            Switch      `envconfig:"NEXCACHED_LOADER_WRITES" default:"false" desc:"Send other methods than GET and HEAD on, from /through/"`
	LoaderCachePost         Paths       `envconfig:"NEXCACHED_LOADER_CACHE_POST" desc:"Paths, comma-separated, at and below which a POST is a read"`
	LoaderRate              Rate        `envconfig:"NEXCACHED_LOADER_RATE" desc:"The most calls, such as 5/s or 600/m, over the loaders of LOADER_URL"`
	LoaderProxy             Proxy       `envconfig:"NEXCACHED_LOADER_PROXY" desc:"A forward proxy's URL, for the loaders of LOADER_URL"`
	StaleWhileRevalidate    Duration    `envconfig:"NEXCACHED_STALE_WHILE_REVALIDATE" default:"0" desc:"How long a stale loaded value is served while it is refreshed"`
	StaleIfError            Duration    `envconfig:"NEXCACHED_STALE_IF_ERROR" default:"0" desc:"How long a stale loaded value stands in for a failing loader"`
	NegativeTTL             Duration    `envconfig:"NEXCACHED_NEGATIVE_TTL" default:"0" desc:"How long a loader's 404 or 410 is remembered"`
	LoaderNames             Names       `envconfig:"NEXCACHED_LOADERS" desc:"Loaders with settings of their own, comma-separated; see below"`

	DumpPath     string   `envconfig:"NEXCACHED_DUMP_PATH" default:"cache_dump.json" desc:"The dump file, or off"`
	DumpInterval Duration `envconfig:"NEXCACHED_DUMP_INTERVAL" default:"5m" desc:"Time between background dumps; 0 dumps at shutdown only"`
	DrainTimeout Duration `envconfig:"NEXCACHED_DRAIN_TIMEOUT" default:"5s" desc:"Longest wait for open requests at shutdown"`

	Token          string `envconfig:"NEXCACHED_TOKEN" desc:"Grants everything; clients send it as Bearer, as the Basic password, or in Nexcached-Token"`
	TokenFile      string `envconfig:"NEXCACHED_TOKEN_FILE" desc:"A file that holds TOKEN; reread when it changes"`
	TokensFile     string `envconfig:"NEXCACHED_TOKENS_FILE" desc:"A JSON array of tokens, each with a name, token, access and prefix; reread when it changes"`
	AllowAnonymous Switch `envconfig:"NEXCACHED_ALLOW_ANONYMOUS" default:"false" desc:"Listen beyond loopback with no token"`
	AllowedHosts   Hosts  `envconfig:"NEXCACHED_ALLOWED_HOSTS" desc:"More Host names to accept when there is no token, comma-separated"`
	TLSCertFile    string `envconfig:"NEXCACHED_TLS_CERT_FILE" desc:"Certificate for TLS on the TCP listeners of ADDR; reread when it changes"`
	TLSKeyFile     string `envconfig:"NEXCACHED_TLS_KEY_FILE" desc:"Its private key"`

	ValkeyURL       string `envconfig:"NEXCACHED_VALKEY_URL" desc:"Fleet mode: the Valkey or Redis that instances share, as redis://host:port"`
	ValkeyURLFile   string `envconfig:"NEXCACHED_VALKEY_URL_FILE" desc:"A file that holds VALKEY_URL"`
	ValkeyNamespace string `envconfig:"NEXCACHED_VALKEY_NAMESPACE" desc:"The fleet's name; required with VALKEY_URL"`

	LogLevel  Level  `envconfig:"NEXCACHED_LOG_LEVEL" default:"info" desc:"debug, info, warn or error; debug logs each request, with its key"`
	LogFormat Format `envconfig:"NEXCACHED_LOG_FORMAT" unset:"console on a terminal, else json" desc:"console or json"`

	// Complete works these out. Loaders are ordered by falling length of prefix.
	Loaders []origin.Loader              `ignored:"true"`
	Memory  Shares                       `ignored:"true"`
	Tokens  *secret.Value[access.Tokens] `ignored:"true"`
	Secrets secret.Watcher               `ignored:"true"`
	// Room returns the room for entries at another MaxMemory, or zero if that would not
	// start, or would refuse a value of that length.
	Room func(maxMemory, longestValue int) int `ignored:"true"`
}

// Read returns the settings as they are given. Its error is one line that names
// the variable and never its value.
func Read() (*Config, error) {
	for _, variable := range os.Environ() {
		if err := tidy(variable); err != nil {
			return nil, err
		}
	}
	var c Config
	return &c, process("", &c)
}

// process fills a struct from the variables that begin with a prefix.
func process[T Config | loaderSettings](prefix string, into *T) error {
	err := envconfig.Process(prefix, into)
	if bad, ok := errors.AsType[*envconfig.ParseError](err); ok {
		return fmt.Errorf("%s: %w", bad.KeyName, bad.Err)
	}
	return err
}

// tidy unsets an empty setting, which envconfig would take in place of the
// default, and trims what a file saved on Windows or a YAML block leaves on one.
func tidy(variable string) error {
	name, value, _ := strings.Cut(variable, "=")
	switch trimmed := strings.TrimSpace(value); {
	case !strings.HasPrefix(name, prefix):
	case value == "":
		return os.Unsetenv(name)
	case trimmed != "":
		return os.Setenv(name, trimmed)
	}
	return nil
}

// Complete reads the secrets and the named loaders, checks the settings against each
// other, and works out the defaults that depend on others. DumpPath becomes absolute,
// or empty.
func (c *Config) Complete() error {
	for _, step := range []func() error{c.readSecrets, c.readLoaders, c.check, c.locateDump, c.shareMemory} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (c *Config) readSecrets() (err error) {
	single := &secret.Setting{Name: prefix + "TOKEN", Text: c.Token, File: c.TokenFile}
	list := &secret.Setting{Name: prefix + "TOKENS", File: c.TokensFile}
	parse := func() (access.Tokens, error) { return access.Parse(single, list) }
	c.Tokens, err = secret.Watch(&c.Secrets, parse, single, list)
	if err != nil {
		return err
	}
	c.ValkeyURL, err = readLine(secret.Setting{Name: prefix + "VALKEY_URL", Text: c.ValkeyURL, File: c.ValkeyURLFile})
	return err
}

func readLine(setting secret.Setting) (string, error) {
	if err := setting.Read(); err != nil {
		return "", err
	}
	return setting.Line()
}

func (c *Config) check() error {
	open := slices.ContainsFunc(c.Addr, func(a Address) bool { return a.Network == "tcp" && !a.Loopback() })
	switch {
	case open && *c.Tokens.Load() == nil && !bool(c.AllowAnonymous):
		return errors.New("NEXCACHED_ADDR listens beyond loopback with no token: set NEXCACHED_TOKEN or NEXCACHED_TOKENS_FILE, or NEXCACHED_ALLOW_ANONYMOUS=true to let anyone in")
	case (c.TLSCertFile == "") != (c.TLSKeyFile == ""):
		return errors.New("NEXCACHED_TLS_CERT_FILE and NEXCACHED_TLS_KEY_FILE go together: set both")
	case c.ValkeyURL != "" && c.ValkeyNamespace == "":
		return errors.New("NEXCACHED_VALKEY_NAMESPACE is required with NEXCACHED_VALKEY_URL: give the fleet a name")
	}
	return nil
}

func (c *Config) locateDump() (err error) {
	if strings.EqualFold(c.DumpPath, "off") || c.ValkeyURL != "" {
		c.DumpPath = ""
		return nil
	}
	// These mean off, and would put on disk what was not to go there. YAML reads a bare off as false.
	if slices.Contains([]string{"false", "no", "none", "0", ""}, strings.ToLower(strings.TrimSpace(c.DumpPath))) {
		return errors.New(`NEXCACHED_DUMP_PATH: use a file's path, or off; in YAML, write "off" in quotes`)
	}
	c.DumpPath, err = filepath.Abs(c.DumpPath)
	return err
}
