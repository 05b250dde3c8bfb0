package nexcached

import (
	"context"
	"errors"
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Set stores a value.
func Set[T any](ctx context.Context, c *Client, key string, value T, options Options) error {
	e, err := newEntry(key, value, options)
	if err != nil {
		return err
	}
	_, err = c.put(ctx, []entry{e})
	return err
}

// SetMany stores values, in one request for each 1,000. After an error some of them may have been stored.
func SetMany[T any](ctx context.Context, c *Client, values map[string]T, options Options, adjust ...Adjust[T]) error {
	entries := make([]entry, 0, len(values))
	for key, value := range values {
		e, err := newEntry(key, value, adjusted(options, value, adjust))
		if err != nil {
			return err
		}
		entries = append(entries, e)
	}
	leftOut, err := c.putAll(ctx, entries, maxBatch)
	for _, refusal := range leftOut {
		return refusal
	}
	return err
}

// Incr adds to a counter, and returns the sum. An absent key starts from zero, and only then does ttl apply;
// a ttl of zero means the server's TTL setting.
func (c *Client) Incr(ctx context.Context, key string, by int64, ttl time.Duration) (int64, error) {
	target := keyTarget("/incr/", key, param("by", strconv.FormatInt(by, 10))+param("ttl", durationText(ttl)))
	res, err := c.transport.send(ctx, request{method: http.MethodPost, target: target, once: true})
	if err != nil {
		return 0, err
	}
	return decode[int64](res.body)
}

// An entry is a value on its way to the cache, with its attributes as the server reads them.
type entry struct {
	key, storedKey    string
	body              []byte
	contentType       string
	ttl, stale, lease string // each may be empty
	tags              []string
}

func adjusted[T any](options Options, value T, adjust []Adjust[T]) Options {
	if len(adjust) == 0 {
		return options
	}
	own := options
	own.Tags = slices.Clone(options.Tags)
	for _, f := range adjust {
		f(value, &own)
	}
	return own
}

func newEntry[T any](key string, value T, options Options) (entry, error) {
	body, contentType, err := encode(value)
	e := entry{key: key, storedKey: StoredKey(key), body: body, contentType: contentType, ttl: durationText(options.TTL)}
	for _, tag := range options.Tags {
		e.tags = append(e.tags, storedTag(tag))
	}
	if stale := min(options.StaleWhileRevalidate, maxLifetime); stale > 0 {
		e.stale = strconv.Itoa(int(math.Ceil(stale.Seconds())))
	}
	return e, err
}

// putAll stores entries, and returns why some were left out, by their stored keys: errSuperseded, or the refusal of a
// value that is too large. A batch that is too long for the server, or for a proxy, is halved.
func (c *Client) putAll(ctx context.Context, entries []entry, batchSize int) (leftOut map[string]error, err error) {
	leftOut = map[string]error{}
	for batch := range slices.Chunk(entries, batchSize) {
		superseded, err := c.put(ctx, batch)
		for _, key := range superseded {
			leftOut[key] = errSuperseded
		}
		tooLarge := hasStatus(err, http.StatusRequestEntityTooLarge)
		switch {
		case tooLarge && len(batch) == 1:
			leftOut[batch[0].storedKey] = err
		case tooLarge:
			ofHalves, err := c.putAll(ctx, batch, (len(batch)+1)/2)
			if err != nil {
				return nil, err
			}
			maps.Copy(leftOut, ofHalves)
		case err != nil:
			return nil, err
		}
	}
	return leftOut, nil
}

var errSuperseded = errors.New("the lease has ended")

// put stores entries in one request. That is a PUT for a single entry, unless its key and tags are too long for one.
func (c *Client) put(ctx context.Context, batch []entry) (superseded []string, err error) {
	if len(batch) > 1 {
		return c.putBatch(ctx, batch)
	}
	req := batch[0].putRequest()
	if !c.transport.headFits(req) {
		return c.putBatch(ctx, batch)
	}
	_, err = c.transport.send(ctx, req)
	if hasStatus(err, http.StatusPreconditionFailed) {
		return []string{batch[0].storedKey}, nil
	}
	return nil, err
}

func (c *Client) putBatch(ctx context.Context, batch []entry) (superseded []string, err error) {
	body := entryBuffers.Get().(*[]byte)
	defer entryBuffers.Put(body)
	*body = appendEntries((*body)[:0], batch)
	res, err := c.transport.send(ctx, request{method: http.MethodPost, target: "/batch/put", body: *body})
	if err != nil {
		return nil, err
	}
	result, err := decode[struct{ Superseded []string }](res.body)
	return result.Superseded, err
}

func (e entry) putRequest() request {
	header := "Content-Type: " + e.contentType + "\r\n"
	if len(e.tags) > 0 {
		header += "Cache-Tag: " + strings.Join(e.tags, ",") + "\r\n"
	}
	if e.stale != "" {
		header += "Cache-Control: stale-while-revalidate=" + e.stale + "\r\n"
	}
	if e.lease != "" {
		header += "Lease: " + e.lease + "\r\n"
	}
	target := keyTarget("/keys/", e.key, param("ttl", e.ttl))
	return request{method: http.MethodPut, target: target, header: header, body: e.body}
}
