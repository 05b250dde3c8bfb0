package soak

import (
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/nexcached/nexcached/e2e/harness"
)

// A client makes one random request after another, with its team's token.
type client struct {
	*soak

	id    int
	team  string
	http  *harness.Client
	began instant           // the action under way
	own   map[string]string // the last value of each key that only this client writes
}

func (c *client) token() string { return tokenOf(c.team) }

func (c *client) do(method, target, body string, statuses ...int) harness.Reply {
	c.t.Helper()
	return c.want(c.http.Do(method, target, body, c.token()), statuses...)
}

// want expects success, a 503 for want of room, or one of the given statuses.
func (c *client) want(reply harness.Reply, statuses ...int) harness.Reply {
	c.t.Helper()
	if reply.Status >= http.StatusMultipleChoices && reply.Status != http.StatusServiceUnavailable && !slices.Contains(statuses, reply.Status) {
		c.t.Errorf("%v", reply)
	}
	return reply
}

// checkValue expects the owner's value, and none from before a write that was acknowledged when the action began.
func (c *client) checkValue(key, owner, value string) instant {
	c.t.Helper()
	made, err := parseValue(owner, value)
	if err != nil {
		c.t.Error(err)
	}
	stored, _ := c.changes.Load(pathOf(key))
	last, _ := stored.(change)
	if made != byClient && made < last.applied && last.acknowledged < c.began {
		c.t.Errorf("a read of %q at %d got a value of %d, after %+v", owner, c.began, made, last)
	}
	c.count(values)
	return made
}

func (c *client) checkEntries(reply harness.Reply) batch {
	c.t.Helper()
	got := harness.Decode[batch](reply)
	for _, e := range got.Entries {
		c.checkValue(e.Key, e.Key, e.value())
	}
	return got
}

// key is one that the team's clients share. They write to those that have a loader too.
func (c *client) key() string { return c.team + pick("/api/", "/plain/", "/plain/") + someNumber() }

func (c *client) loadedKey() string { return c.team + "/api/" + someNumber() }

func (c *client) value(key string) string { return newValue(key, byClient, c.content(someSize())) }

func (c *client) someKeys() batch {
	keys := make([]string, 1+rand.N(30))
	for i := range keys {
		keys[i] = c.key()
	}
	return batch{Keys: keys}
}

// someEntries has few enough to fit in a batch.
func (c *client) someEntries() batch {
	entries := make([]entry, 1+rand.N(2))
	for i := range entries {
		key := c.key()
		entries[i] = entry{Key: key, Base64: []byte(c.value(key))}
	}
	return batch{Entries: entries}
}

// someNumber favours a few, over which the clients race, out of more than the cache can hold.
func someNumber() string { return strconv.Itoa(rand.N(1 + rand.N(1<<rand.N(18)))) }

func someTag() string { return "tag" + strconv.Itoa(rand.N(100)) }

// someFraming sometimes hides a body's length, so that it goes in chunks.
func someFraming(body string) io.Reader {
	if body != "" && rand.N(4) == 0 {
		return io.MultiReader(strings.NewReader(body))
	}
	return strings.NewReader(body)
}

func pick(choices ...string) string { return choices[rand.N(len(choices))] }
