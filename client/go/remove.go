package nexcached

import (
	"context"
	"fmt"
	"net/http"
	"slices"
)

// Delete removes keys, and returns how many of them were present.
func (c *Client) Delete(ctx context.Context, keys ...string) (int, error) {
	total := 0
	for batch := range slices.Chunk(keys, maxBatch) {
		deleted, err := c.remove(ctx, batchRequest("/batch/delete", batch))
		if err != nil {
			return total, err
		}
		total += deleted
	}
	return total, nil
}

// PurgeTag removes every entry that has the tag, and returns how many there were.
func (c *Client) PurgeTag(ctx context.Context, tag string) (int, error) {
	return c.remove(ctx, purgeRequest(tagSelector(tag)))
}

// PurgePrefix removes every key that starts with the prefix, and returns how many there were.
// It refuses a prefix that is more than a hashed key keeps, since the purge would miss such keys.
func (c *Client) PurgePrefix(ctx context.Context, prefix string) (int, error) {
	return c.purgeUnder(ctx, prefix, "")
}

// PurgeTagUnder removes every entry that has the tag and whose key starts with the prefix, and returns how many there
// were. It refuses the prefixes that PurgePrefix does.
func (c *Client) PurgeTagUnder(ctx context.Context, tag, prefix string) (int, error) {
	return c.purgeUnder(ctx, prefix, "&"+tagSelector(tag))
}

// purgeUnder sends even an empty prefix, which the server refuses. Leaving it out would widen the purge.
func (c *Client) purgeUnder(ctx context.Context, prefix, params string) (int, error) {
	if readablePrefix(prefix) != prefix {
		return 0, fmt.Errorf("nexcached: a prefix must be at most %d bytes of text with no dot segment; purge by tag", maxReadable)
	}
	return c.remove(ctx, purgeRequest("prefix="+queryEscape(prefix)+params))
}

func tagSelector(tag string) string { return "tag=" + queryEscape(storedTag(tag)) }

func purgeRequest(query string) request {
	return request{method: http.MethodDelete, target: "/keys?" + query, wait: slowCallWait}
}

func (c *Client) remove(ctx context.Context, req request) (int, error) {
	res, err := c.transport.send(ctx, req)
	if err != nil {
		return 0, err
	}
	result, err := decode[struct{ Deleted int }](res.body)
	return result.Deleted, err
}
