package entryjson

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"unicode/utf8"

	"github.com/nexcached/nexcached/internal/duration"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/view"
)

// latestDate is the end of the year 9999, the last that an HTTP date can name.
const latestDate = 253402300799

// origin writes what a loaded entry keeps of the origin's reply.
func (w *Writer) origin(o *entry.Origin) {
	if o.Status != 0 {
		w.Int(`,"origin_status":`, o.Status)
	}
	if !utf8.ValidString(string(o.Headers)) {
		w.Base64(`,"origin_headers_base64":`, view.Bytes(string(o.Headers)))
	} else if o.Headers != "" {
		w.String(`,"origin_headers":`, string(o.Headers))
	}
	if o.ETag != "" {
		w.String(`,"origin_etag":`, o.ETag)
	}
	if o.LastModified != "" {
		w.String(`,"origin_last_modified":`, o.LastModified)
	}
	if o.Lifetime == duration.Never {
		w.Raw(`,"origin_lifetime":"never"`)
	} else if o.Lifetime > 0 {
		w.String(`,"origin_lifetime":`, min(o.Lifetime, duration.Max).String())
	}
	if o.Date > 0 {
		w.Int(`,"origin_date":`, int(o.Date))
	}
	if o.Dated > 0 {
		w.Int(`,"origin_dated":`, int(min(o.Dated, latestDate)))
	}
}

// origin decodes those fields. They end up in replies and in requests to the origin,
// so it accepts only what a load could have stored.
func (d *Decoder) origin(e *entry.Entry) {
	o := &e.Origin
	switch status := d.integer(statusField, 999); status {
	case 0, http.StatusOK:
	case http.StatusNonAuthoritativeInfo, http.StatusNoContent:
		o.Status = int(status)
	default:
		d.fail(errors.New("origin_status must be 200, 203 or 204"))
	}
	if o.Status == http.StatusNoContent && (len(e.Value) > 0 || d.fields.has(compressedField)) {
		d.fail(errors.New("with an origin_status of 204 the value must be empty"))
	}
	o.Headers = d.headers()
	o.ETag, o.LastModified = d.validator(etagField), d.validator(lastModifiedField)
	o.Lifetime = d.duration(lifetimeField, duration.ParseTTL)
	o.Date = d.integer(dateField, latestDate)
	o.Dated = d.integer(datedField, latestDate)
}

// headers leaves out those that a load would not have kept, such as Content-Length.
func (d *Decoder) headers() entry.Headers {
	var lines []byte
	switch asText, asBase64 := d.fields.has(headersField), d.fields.has(headersBase64Field); {
	case asText && asBase64:
		d.fail(errors.New("give origin_headers or origin_headers_base64, not both"))
	case asText:
		lines = d.bytes(headersField)
	case asBase64:
		lines = d.base64(headersBase64Field)
	default:
		return ""
	}
	headers, err := entry.NewHeaders(func(yield func(name, value string) bool) {
		for name, value := range entry.Headers(view.String(lines)).All {
			if entry.KeepsHeader(http.CanonicalHeaderKey(name), value) && !yield(name, value) {
				return
			}
		}
	})
	if err != nil {
		d.fail(fmt.Errorf("origin_headers: %w", err))
	}
	if string(headers) == view.String(lines) {
		return entry.Headers(view.String(lines)) // so that they take no memory of their own
	}
	return headers
}

func (d *Decoder) validator(which field) string {
	text := d.text(which)
	if text != "" && !entry.IsLabel(text) {
		d.fail(fmt.Errorf("%s must be at most %d bytes with no control character", which, entry.MaxLabel))
	}
	return text
}

func (d *Decoder) integer(which field, most int64) int64 {
	if !d.fields.has(which) {
		return 0
	}
	text := d.number(which)
	n, err := strconv.ParseFloat(text[:min(len(text), 32)], 64) // tools write 1.7e9 and 200.0
	if err != nil || len(text) > 32 || n != float64(int64(n)) || n < 0 || n > float64(most) {
		d.fail(fmt.Errorf("%s must be a whole number from 0 to %d", which, most))
	}
	return int64(n)
}
