package soak

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
)

// useOwnKey reads a key that no other client writes, and then changes it. Half of them are in reserved room, with
// tags that the teams purge under their own prefixes.
func (c *client) useOwnKey() {
	key := fmt.Sprintf("%s/own/%d/%d", c.team, c.id, rand.N(500))
	if rand.N(2) == 0 {
		key = fmt.Sprintf("%s/%d/%d", reserved, c.id, rand.N(50))
	}
	c.checkOwnKey(key, false)
	if rand.N(10) == 0 {
		c.http.Delete("/keys/"+key, tokenOf(key)).Want(http.StatusNoContent)
		delete(c.own, key)
		return
	}
	value := newValue(key, byClient, c.content(rand.N(1000)))
	reply := c.want(c.http.Put("/keys/"+key+"?ttl=never", value, tokenOf(key), "Cache-Tag: "+someTag()))
	if reply.Status != http.StatusServiceUnavailable {
		c.own[key] = value
	}
}

// checkOwnKey expects the last value that was written. Only a kill may lose one in reserved room.
func (c *client) checkOwnKey(key string, killed bool) {
	want, written := c.own[key]
	protected := written && strings.HasPrefix(key, reserved) && !killed
	switch reply := c.http.Get("/keys/"+key, tokenOf(key)); {
	case reply.Status == http.StatusServiceUnavailable:
	case protected:
		reply.WantValue(want)
		c.count(reservedHits)
	case written && reply.Status == http.StatusOK:
		reply.WantValue(want)
	default:
		reply.Want(http.StatusNotFound)
		delete(c.own, key)
	}
}
