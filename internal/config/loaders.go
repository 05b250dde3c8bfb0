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
	IgnoreHeaders        HeaderNames     `suffix:"IGNORE_HEADERS" split_words:"true" desc:"Callers' headers that are sent on, and keep no replies apart"`
	Writes               Switch          `suffix:"WRITES" unset:"false" desc:"Send other methods than GET and HEAD on, from /through/"`
	CachePost            Paths           `suffix:"CACHE_POST" split_words:"true" desc:"Paths, comma-separated, at and below which a POST is a read"`
	Rate                 Rate            `suffix:"RATE" desc:"The most calls to it, such as 5/s or 600/m"`
	Proxy                Proxy           `suffix:"PROXY" desc:"A forward proxy's URL"`
}

// inherited returns the settings that every loader starts from.
func (c *Config) inherited() loaderSettings {
	return loaderSettings{
		NegativeTTL: c.NegativeTTL, StaleWhileRevalidate: c.StaleWhileRevalidate, StaleIfError: c.StaleIfError,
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
	settings.IgnoreHeaders, settings.Writes, settings.CachePost = c.LoaderIgnoreHeaders, c.LoaderWrites, c.LoaderCachePost
	settings.Rate, settings.Proxy = c.LoaderRate, c.LoaderProxy
	var shared origin.Loader
	if err := c.fill(&shared, &settings); err != nil {
		return err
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
	if err := c.fill(&l, &settings); err != nil {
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

// fill gives l all but its name, and has its secrets' files followed.
func (c *Config) fill(l *origin.Loader, s *loaderSettings) (err error) {
	l.URL, l.Prefix, l.Proxy, l.Rate = s.URL, s.Prefix, s.Proxy.url, s.Rate.limiter
	l.Timeout, l.Concurrency = time.Duration(s.Timeout), int(s.Concurrency)
	l.IgnoreHeaders, l.Writes, l.CachePost = s.IgnoreHeaders, bool(s.Writes), s.CachePost
	l.TTL, l.OwnTTL, l.ForceTTL = time.Duration(cmp.Or(s.TTL, c.TTL)), s.TTL != 0, bool(s.ForceTTL)
	l.NegativeTTL = time.Duration(s.NegativeTTL)
	l.StaleWhileRevalidate, l.StaleIfError = time.Duration(s.StaleWhileRevalidate), time.Duration(s.StaleIfError)

	authorization := &secret.Setting{Name: l.SettingPrefix() + "AUTHORIZATION", Text: s.Authorization, File: s.AuthorizationFile}
	headers := &secret.Setting{Name: l.SettingPrefix() + "HEADERS", Text: s.Headers, File: s.HeadersFile}
	severalOrigins := !l.Named && !c.LoaderURL.oneOrigin()
	build := func() (origin.OwnHeaders, error) {
		own, err := ownHeaders(authorization, headers)
		if err != nil || len(own) == 0 || !severalOrigins {
			return own, err
		}
		culprit := headers
		if authorization.Given() {
			culprit = authorization
		}
		return nil, fmt.Errorf("%s would go to several origins: use one origin in NEXCACHED_LOADER_URL, or give each its own with NEXCACHED_LOADERS", culprit.Name)
	}
	l.Own, err = secret.Watch(&c.Secrets, build, authorization, headers)
	return err
}

func ownHeaders(authorization, headers *secret.Setting) (_ origin.OwnHeaders, err error) {
	var fields origin.Fields
	if headers.Given() {
		if fields, err = origin.ParseHeaders(headers.Text); err != nil {
			return nil, fmt.Errorf("%s: %w", headers.Source(), err)
		}
	}
	value, err := authorization.Line()
	switch {
	case err != nil || value == "":
		return origin.OwnHeaders(fields), err
	case fields.Has("Authorization"):
		return nil, fmt.Errorf("%s and %s both give an Authorization header; keep one", headers.Source(), authorization.Name)
	}
	return origin.OwnHeaders(append(fields, origin.Field{Name: "Authorization", Value: value})), nil
}
