package config

import (
	"errors"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/rs/zerolog"

	"github.com/nexcached/nexcached/internal/duration"
)

// The types here are envconfig Decoders. Their errors give the forms that a
// setting takes, and not the value, which may be a secret in the wrong place.

// Duration is zero or more.
type Duration time.Duration

// Decode implements envconfig.Decoder.
func (d *Duration) Decode(text string) (err error) {
	*(*time.Duration)(d), err = duration.Parse(text)
	return err
}

// Period is a Duration above zero.
type Period time.Duration

// Decode implements envconfig.Decoder.
func (p *Period) Decode(text string) error {
	if err := (*Duration)(p).Decode(text); err != nil || *p == 0 {
		return errors.New("use seconds (90, 1.5) or a unit (500ms, 5m, 1h30m, 7d), above zero and up to 10 years")
	}
	return nil
}

// Lifetime is a Period, or duration.Never.
type Lifetime time.Duration

// Decode implements envconfig.Decoder.
func (l *Lifetime) Decode(text string) (err error) {
	*(*time.Duration)(l), err = duration.ParseTTL(text)
	return err
}

// Size is a number of bytes above zero.
type Size int

// Decode implements envconfig.Decoder.
func (s *Size) Decode(text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || n == 0 || n > 1<<40 || strings.Contains(text, ",") { // the library reads 1,5GiB as 15
		return errors.New("use bytes (1048576) or a unit (256MiB, 256Mi, 256MB), above zero and up to 1TiB")
	}
	*s = Size(n)
	return nil
}

func (s Size) String() string { return strings.ReplaceAll(humanize.IBytes(uint64(s)), " ", "") }

// Count is a number above zero.
type Count int

// Decode implements envconfig.Decoder.
func (c *Count) Decode(text string) error {
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil || n == 0 {
		return errors.New("use a whole number from 1 to 2147483647")
	}
	*c = Count(n)
	return nil
}

// Switch is on or off.
type Switch bool

// Decode implements envconfig.Decoder.
func (s *Switch) Decode(text string) error {
	on, err := strconv.ParseBool(text)
	if err != nil {
		return errors.New("use true or false")
	}
	*s = Switch(on)
	return nil
}

// Level is a log level.
type Level zerolog.Level

// Decode implements envconfig.Decoder.
func (l *Level) Decode(text string) error {
	if !slices.Contains([]string{"debug", "info", "warn", "error"}, strings.ToLower(text)) {
		return errors.New("use debug, info, warn or error")
	}
	return (*zerolog.Level)(l).UnmarshalText([]byte(text))
}

// Format is "console" or "json", or empty to go by the terminal.
type Format string

// Decode implements envconfig.Decoder.
func (f *Format) Decode(text string) error {
	if *f = Format(strings.ToLower(text)); *f != "console" && *f != "json" {
		return errors.New("use console or json")
	}
	return nil
}

// Hosts are names without ports.
type Hosts []string

// Decode implements envconfig.Decoder.
func (h *Hosts) Decode(text string) error {
	for name := range strings.SplitSeq(text, ",") {
		if strings.ContainsAny(name, "/*") {
			return errors.New("use host names apart by commas, with no scheme or wildcard")
		}
		*h = append(*h, strings.TrimSuffix((&url.URL{Host: strings.TrimSpace(name)}).Hostname(), "."))
	}
	return nil
}

// Address is where a listener binds.
type Address struct{ Network, Address string }

// Loopback reports whether a is TCP that only this machine can reach.
func (a Address) Loopback() bool {
	host, _, _ := net.SplitHostPort(a.Address)
	ip, _ := netip.ParseAddr(host)
	return a.Network == "tcp" && (ip.IsLoopback() || strings.EqualFold(host, "localhost"))
}

// Addresses are one or more.
type Addresses []Address

// Decode implements envconfig.Decoder.
func (as *Addresses) Decode(text string) error {
	for field := range strings.SplitSeq(text, ",") {
		field = strings.TrimSpace(field)
		if path, found := strings.CutPrefix(field, "unix:"); found && path != "" {
			*as = append(*as, Address{"unix", path})
			continue
		}
		_, port, _ := net.SplitHostPort(field)
		if _, err := strconv.ParseUint(port, 10, 16); err != nil {
			return errors.New("use host:port (127.0.0.1:7070, :7070, [::1]:7070) or unix:/path, apart by commas")
		}
		*as = append(*as, Address{"tcp", field})
	}
	return nil
}
