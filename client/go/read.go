package nexcached

import (
	"context"
	"net/http"
	"slices"
	"time"
)

// slowCallWait is how long a healthy cache may take over a purge, or a read that calls its loader.
const slowCallWait = 15 * time.Second

// Get returns a key's value, and whether there is one.
func Get[T any](ctx context.Context, c *Client, key string) (value T, found bool, err error) {
	return GetAndTouch[T](ctx, c, key, 0)
}

// GetAndTouch is [Get] that also gives the entry a new lifetime, unless ttl is zero.
func GetAndTouch[T any](ctx context.Context, c *Client, key string, ttl time.Duration) (value T, found bool, err error) {
	target := keyTarget("/keys/", key, param("touch", durationText(ttl)))
	res, err := c.transport.send(ctx, request{method: http.MethodGet, target: target, header: c.readHeader, wait: slowCallWait})
	if err != nil || res.status == http.StatusNotFound {
		return value, false, err
	}
	value, err = decode[T](res.body)
	return value, err == nil, err
}

// GetMany returns the values of those keys that have one, in one request for each 1,000 keys.
func GetMany[T any](ctx context.Context, c *Client, keys ...string) (map[string]T, error) {
	values := make(map[string]T, len(keys))
	for batch := range slices.Chunk(keys, maxBatch) {
		req := batchRequest("/batch/get", batch)
		req.header, req.wait = acceptValues+c.readHeader, slowCallWait
		res, err := c.transport.send(ctx, req)
		if err != nil {
			return nil, err
		}
		rest := records(res.body)
		for _, key := range batch {
			body, status, err := rest.next()
			switch {
			case err != nil:
			case status == http.StatusOK:
				values[key], err = decode[T](body)
			case status != http.StatusNotFound:
				err = &StatusError{status, "the load of a key failed"}
			}
			if err != nil {
				return nil, err
			}
		}
	}
	return values, nil
}
