package nexcached

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"time"
)

// A lookup is the answer to a read with a lease. A key has a value, a lease, both if the value is stale, or neither.
type lookup struct {
	bodies  map[string][]byte
	tokens  map[string]string
	pending []string // the misses whose lease another caller holds
	err     error    // the rest may have been filled in part
}

// A lookupFunc reads keys with a lease. It sends no further request once the context has ended, but it waits for a
// reply that is on its way, since that may bring a lease.
type lookupFunc func(ctx context.Context, keys []string, lease time.Duration) lookup

// lookUpOne waits while another caller holds the key's lease.
func (c *Client) lookUpOne(ctx context.Context, keys []string, lease time.Duration) lookup {
	key := keys[0]
	req := request{method: http.MethodGet, target: keyTarget("/keys/", key, param("lease", durationText(lease))), wait: lease}
	start := time.Now()
	res, err := c.transport.sendUnlessSilent(context.WithoutCancel(ctx), req)
	inVain := err == nil && res.status == http.StatusNotFound && res.header.Get("Lease") == ""
	if inVain && time.Since(start) >= lease && ctx.Err() == nil {
		// When a holder dies, the other waits run out just after its successor has started. Wait for that one too.
		res, err = c.transport.sendUnlessSilent(context.WithoutCancel(ctx), req)
	}
	found := lookup{err: err}
	if res.status == http.StatusOK {
		found.bodies = map[string][]byte{key: res.body}
	}
	if token := res.header.Get("Lease"); token != "" {
		found.tokens = map[string]string{key: token}
	}
	return found
}

// lookUpMany never waits for another caller.
func (c *Client) lookUpMany(ctx context.Context, keys []string, lease time.Duration) lookup {
	found := lookup{bodies: make(map[string][]byte, len(keys)), tokens: map[string]string{}}
	for batch := range slices.Chunk(keys, maxBatch) {
		req := batchRequest("/batch/get?lease="+durationText(lease), batch)
		req.header, req.wait = acceptValues, slowCallWait
		var res reply
		res, found.err = c.transport.sendUnlessSilent(context.WithoutCancel(ctx), req)
		if found.err == nil {
			found.err = found.add(batch, res.body)
		}
		if found.err != nil || ctx.Err() != nil {
			break
		}
	}
	return found
}

// add takes in a batch's reply, whose last record names the leases by their stored keys.
func (l *lookup) add(keys []string, reply records) error {
	for _, key := range keys {
		body, status, err := reply.next()
		if err != nil {
			return err
		}
		if status == http.StatusOK {
			l.bodies[key] = body
		}
	}
	var last struct {
		Leases  map[string]string
		Pending []string
	}
	body, _, _ := reply.next() // with an error it is empty, which is no JSON
	err := json.Unmarshal(body, &last)
	if err != nil {
		return errBadBatch
	}
	slices.Sort(last.Pending)
	for _, key := range keys {
		stored := StoredKey(key)
		if token, leased := last.Leases[stored]; leased {
			l.tokens[key] = token
		}
		if _, pending := slices.BinarySearch(last.Pending, stored); pending {
			l.pending = append(l.pending, key)
		}
	}
	return nil
}
