package origin

import (
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/nexcached/nexcached/internal/entry"
)

// A treatment is what becomes of a caller's header.
type treatment int

const (
	identifies treatment = iota // it is sent on, and is part of the entry's identity
	sent                        // it is sent on, and says nothing about the reply
	forWrites                   // on a read the cache answers it, or sends its own
	dropped
	refused // it would make the request another one than its method and URL say
)

// treatments are by name. Whatever is not here or in treatmentsByPrefix identifies.
var treatments = func() map[string]treatment {
	byName := map[string]treatment{}
	for treatment, names := range map[treatment]string{
		dropped: `Connection Content-Length Expect Host Http2-Settings Keep-Alive Nexcached-Token Proxy-Authorization
			Proxy-Connection Te Trailer Transfer-Encoding Upgrade Forwarded Via`,
		forWrites: `Accept-Encoding Cache-Control Pragma User-Agent`,
		sent: `Traceparent Tracestate Baggage B3 Sentry-Trace Uber-Trace-Id Newrelic Elastic-Apm-Traceparent Grpc-Trace-Bin
			X-Amzn-Trace-Id Amz-Sdk-Invocation-Id Amz-Sdk-Request X-Cloud-Trace-Context X-Goog-Gcs-Idempotency-Token
			X-Ot-Span-Context X-Client-Trace-Id X-Request-Id Request-Id Request-Context X-Request-Start X-Correlation-Id
			Correlation-Id X-Trace-Id X-Ms-Client-Request-Id Client-Request-Id X-Opaque-Id`,
		refused: `X-Http-Method X-Http-Method-Override X-Method-Override X-Original-Method X-Original-Uri X-Original-Url X-Rewrite-Url`,
	} {
		for name := range strings.FieldsSeq(names) {
			byName[name] = treatment
		}
	}
	return byName
}()

var treatmentsByPrefix = [...]struct {
	prefix string
	treatment
}{
	{"If-", forWrites}, {"Sec-", dropped}, {"X-Forwarded-", dropped}, {"X-Envoy-Original-", dropped},
	{"X-B3-", sent}, {"X-Datadog-", sent}, {"X-Envoy-", sent}, {"X-Stainless-", sent}, {"Ot-Tracer-", sent},
}

func treatmentOf(name, value string) treatment {
	if known, found := treatments[name]; found {
		return known
	}
	for _, known := range treatmentsByPrefix {
		if strings.HasPrefix(name, known.prefix) {
			return known.treatment
		}
	}
	switch {
	case name == "Range" && IsByteRange(value):
		return forWrites
	case name == "Accept" && value == "*/*", name == "Accept-Language" && value == "*":
		return forWrites
	}
	return identifies
}

// IsByteRange reports whether a Range or a Content-Range counts in bytes.
func IsByteRange(value string) bool {
	return len(value) >= len("bytes") && strings.EqualFold(value[:len("bytes")], "bytes")
}

// dashed returns a name as a server reads it that, like CGI, takes an underscore for a dash.
func dashed(name string) string {
	if !strings.Contains(name, "_") {
		return name
	}
	return http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-"))
}

// Add gives req one of its caller's headers, as far as the loader passes that on. The
// name is in canonical form, and req.Write is set. The error is the caller's mistake.
func (req *Request) Add(l *Loader, field Field) error {
	name := dashed(field.Name)
	how := treatmentOf(name, field.Value)
	switch {
	case how == refused:
		return fmt.Errorf("%s would change the request's method or URL; leave it out", name)
	case how == dropped, how == forWrites && !req.Write:
		return nil
	case how == identifies && slices.Contains(l.IgnoreHeaders, name):
		how = sent
	}
	own, hasOwn := l.ownValue(name)
	switch {
	case !hasOwn && how == identifies:
		req.Identity = append(req.Identity, field)
	case !hasOwn:
		req.Extra = append(req.Extra, field)
	case how != identifies || name == "Accept" || name == "Accept-Language":
	case subtle.ConstantTimeCompare([]byte(own), []byte(field.Value)) == 0:
		return fmt.Errorf("the loader has its own %.100s header, and this request has another; leave it out, or add it to %sIGNORE_HEADERS",
			field.Name, l.SettingPrefix())
	}
	return nil
}

// ParseHeaderNames reads names apart by commas, for Loader.IgnoreHeaders.
func ParseHeaderNames(text string) (names []string, _ error) {
	for name := range strings.SplitSeq(text, ",") {
		name = dashed(http.CanonicalHeaderKey(strings.TrimSpace(name)))
		if _, err := entry.NewHeaders(Fields{{Name: name}}.All); err != nil || strings.Contains(name, "*") {
			return nil, errors.New("use the whole names of headers, apart by commas, such as X-Signature,X-Timestamp")
		}
		names = append(names, name)
	}
	return names, nil
}
