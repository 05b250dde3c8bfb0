package config

import (
	"errors"
	"math"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/nexcached/nexcached/internal/origin"
)

// HeaderNames are the names of headers, in canonical form.
type HeaderNames []string

// Decode implements envconfig.Decoder.
func (ns *HeaderNames) Decode(text string) (err error) {
	*ns, err = origin.ParseHeaderNames(text)
	return err
}

// Paths are the beginnings of paths under a loader's URL, without their first slash.
type Paths []string

// Decode implements envconfig.Decoder.
func (ps *Paths) Decode(text string) error {
	for path := range strings.SplitSeq(text, ",") {
		path = strings.TrimSpace(path)
		if path == "" || strings.ContainsAny(path, "* ?") || strings.Contains(path, "://") {
			return errors.New("use paths under the loader's URL, apart by commas, such as graphql,v1/embeddings; / is every path")
		}
		*ps = append(*ps, strings.TrimPrefix(path, "/"))
	}
	return nil
}

// Rate limits calls. They are spaced evenly, so that no window of an origin's sees more.
type Rate struct{ limiter *rate.Limiter }

// Decode implements envconfig.Decoder.
func (r *Rate) Decode(text string) error {
	count, unit, _ := strings.Cut(text, "/")
	period := map[string]time.Duration{"s": time.Second, "m": time.Minute, "h": time.Hour}[strings.TrimSpace(unit)]
	calls, err := strconv.ParseFloat(strings.TrimSpace(count), 64)
	if err != nil || period == 0 || !(calls > 0) || math.IsInf(calls, 0) {
		return errors.New("use a number of calls in a second, a minute or an hour, such as 5/s, 600/m or 5000/h")
	}
	r.limiter = rate.NewLimiter(rate.Limit(calls/period.Seconds()), 1)
	return nil
}

// Proxy is a forward proxy's URL.
type Proxy struct{ url *url.URL }

// Decode implements envconfig.Decoder.
func (p *Proxy) Decode(text string) (err error) {
	p.url, err = origin.ParseProxy(text)
	return err
}
