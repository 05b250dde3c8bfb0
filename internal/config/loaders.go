package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nexcached/nexcached/internal/origin"
	"github.com/nexcached/nexcached/internal/secret"
)

// Routes are the loaders of LOADER_URL, each with only its Prefix and URL.
type Routes []origin.Loader

// Decode reads one URL, or prefix=URL pairs apart by white space.
func (rs *Routes) Decode(text string) error {
	for field := range strings.FieldsSeq(text) {
		var route origin.Loader
		if !strings.HasPrefix(field, "http://") && !strings.HasPrefix(field, "https://") {
			at := strings.Index(field, "=http")
			route.Prefix, field = field[:max(at, 0)], field[at+1:]
		}
		if err := route.URL.Decode(field); err != nil {
			return fmt.Errorf("%w; for several, use prefix=URL pairs apart by spaces", err)
		}
		if slices.ContainsFunc(*rs, func(other origin.Loader) bool { return other.Prefix == route.Prefix }) {
			return errors.New("two URLs have the same prefix; give each its own, as in users/=http://users/{key}")
		}
		*rs = append(*rs, route)
	}
	return nil
}

func (rs Routes) oneOrigin() bool {
	return !slices.ContainsFunc(rs, func(route origin.Loader) bool { return !route.URL.SameOrigin(&rs[0].URL) })
}

// Names are the names of loaders.
type Names []string

var loaderName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`)

// Decode implements envconfig.Decoder.
func (ns *Names) Decode(text string) error {
	for name := range strings.SplitSeq(text, ",") {
		name = strings.TrimSpace(name)
		if !loaderName.MatchString(name) {
			return errors.New("use names apart by commas, such as shop,search; each up to 64 letters, digits, _ or -")
		}
		*ns = append(*ns, name)
	}
	return nil
}

// loaderSettings are a named loader's variables. envconfig makes their suffixes from
// the fields' names, since with an envconfig tag it would also match the bare suffix,
// such as URL. The suffix tag repeats the result, for --help.
type loaderSettings struct {
	URL                  origin.Template `suffix:"URL" unset:"required" desc:"Its URL, with {key} or {+key}"`
	Prefix               string          `suffix:"PREFIX" unset:"the name and a slash" desc:"How the keys that it loads begin"`
	TTL                  Lifetime        `suffix:"TTL" unset:"TTL" desc:"Lifetime of a reply that names none, or never"`
	NegativeTTL          Duration        `suffix:"NEGATIVE_TTL" split_words:"true" unset:"NEGATIVE_TTL" desc:"How long its 404 or 410 is remembered"`
	StaleWhileRevalidate Duration        `suffix:"STALE_WHILE_REVALIDATE" split_words:"true" unset:"STALE_WHILE_REVALIDATE" desc:"How long a stale value is served while it is refreshed"`
	StaleIfError         Duration        `suffix:"STALE_IF_ERROR" split_words:"true" unset:"STALE_IF_ERROR" desc:"How long a stale value stands in while it fails"`
	Timeout              Period          `suffix:"TIMEOUT" unset:"LOADER_TIMEOUT" desc:"Time for one load"`
	Concurrency          Count           `suffix:"CONCURRENCY" unset:"LOADER_CONCURRENCY" desc:"Its calls at once, counted apart from other loaders'"`
	ForceTTL             Switch          `suffix:"FORCE_TTL" split_words:"true" unset:"false" desc:"Store every value for its TTL, whatever the reply's headers say"`
	Authorization        string          `suffix:"AUTHORIZATION" desc:"The Authorization header that it is sent"`
	AuthorizationFile    string          `suffix:"AUTHORIZATION_FILE" split_words:"true" desc:"A file that holds its AUTHORIZATION"`
	Headers              string          `suffix:"HEADERS" desc:"More request headers, as a JSON object"`
	HeadersFile          string          `suffix:"HEADERS_FILE" split_words:"true" desc:"A file that holds its HEADERS"`
}

// inherited returns the settings that every loader starts from.
func (c *Config) inherited() loaderSettings {
	return loaderSettings{
		TTL: c.TTL, NegativeTTL: c.NegativeTTL, StaleWhileRevalidate: c.StaleWhileRevalidate, StaleIfError: c.StaleIfError,
		Timeout: c.LoaderTimeout, Concurrency: c.LoaderConcurrency,
	}
}

// readLoaders sets Loaders.
func (c *Config) readLoaders() error {
	if err := c.addRoutes(); err != nil {
		return err
	}
	variables := knownVariables(c.LoaderNames)
	if len(slices.Compact(variables)) < len(variables) {
		return errors.New("NEXCACHED_LOADERS: a name is there twice, or makes a variable that has another meaning; choose another name")
	}
	for _, name := range c.LoaderNames {
		if err := c.addNamed(name); err != nil {
			return err
		}
	}
	slices.SortStableFunc(c.Loaders, func(a, b origin.Loader) int { return cmp.Compare(len(b.Prefix), len(a.Prefix)) })
	return nil
}

func (c *Config) addRoutes() error {
	settings := c.inherited()
	settings.ForceTTL = c.LoaderForceTTL
	settings.Authorization, settings.AuthorizationFile = c.LoaderAuthorization, c.LoaderAuthorizationFile
	settings.Headers, settings.HeadersFile = c.LoaderHeaders, c.LoaderHeadersFile
	var shared origin.Loader
	if err := settings.fill(&shared); err != nil {
		return err
	}
	switch {
	case c.LoaderURL.oneOrigin():
	case shared.Authorization != "":
		return errors.New("NEXCACHED_LOADER_AUTHORIZATION would go to several origins: use one origin in NEXCACHED_LOADER_URL, or give each its own with NEXCACHED_LOADERS")
	case len(shared.Headers) > 0:
		return errors.New("NEXCACHED_LOADER_HEADERS would go to several origins: use one origin in NEXCACHED_LOADER_URL, or give each its own with NEXCACHED_LOADERS")
	}
	for i, route := range c.LoaderURL {
		l := shared
		l.Name, l.Prefix, l.URL = "default", route.Prefix, route.URL
		if i > 0 {
			l.Name += "-" + strconv.Itoa(i+1)
		}
		c.Loaders = append(c.Loaders, l)
	}
	return nil
}

func (c *Config) addNamed(name string) error {
	l := origin.Loader{Name: name, Named: true}
	settings := c.inherited()
	settings.Prefix = name + "/"
	if err := process(strings.TrimSuffix(l.SettingPrefix(), "_"), &settings); err != nil {
		return err
	}
	if !settings.URL.IsSet() {
		return fmt.Errorf("%sURL is required, since NEXCACHED_LOADERS names that loader", l.SettingPrefix())
	}
	if err := settings.fill(&l); err != nil {
		return err
	}
	for _, other := range c.Loaders {
		if other.Name == name {
			return fmt.Errorf("NEXCACHED_LOADERS: /stats calls a loader of NEXCACHED_LOADER_URL %s; choose another name", name)
		}
		if other.Prefix == l.Prefix {
			return fmt.Errorf("%sPREFIX: another loader has the same prefix; give each its own", l.SettingPrefix())
		}
	}
	c.Loaders = append(c.Loaders, l)
	return nil
}

// fill reads the secrets, and gives l all but its name.
func (s *loaderSettings) fill(l *origin.Loader) (err error) {
	l.URL, l.Prefix, l.ForceTTL = s.URL, s.Prefix, bool(s.ForceTTL)
	l.Timeout, l.Concurrency = time.Duration(s.Timeout), int(s.Concurrency)
	l.TTL, l.NegativeTTL = time.Duration(s.TTL), time.Duration(s.NegativeTTL)
	l.StaleWhileRevalidate, l.StaleIfError = time.Duration(s.StaleWhileRevalidate), time.Duration(s.StaleIfError)

	if l.Authorization, err = readLine(secret.Setting{Name: l.SettingPrefix() + "AUTHORIZATION", Text: s.Authorization, File: s.AuthorizationFile}); err != nil {
		return err
	}
	headers := secret.Setting{Name: l.SettingPrefix() + "HEADERS", Text: s.Headers, File: s.HeadersFile}
	if !headers.Given() {
		return nil
	}
	if err := headers.Read(); err != nil {
		return err
	}
	if l.Headers, err = origin.ParseHeaders(headers.Text); err != nil {
		return fmt.Errorf("%s: %w", headers.Source(), err)
	}
	if l.Authorization != "" && slices.ContainsFunc(l.Headers, func(f origin.Field) bool { return f.Name == "Authorization" }) {
		return fmt.Errorf("%s and %sAUTHORIZATION both give an Authorization header; keep one", headers.Source(), l.SettingPrefix())
	}
	return nil
}
