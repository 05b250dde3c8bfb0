package soak

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
)

// actions has what a client does, and how often.
var actions = []struct {
	weight int
	do     func(*client)
}{
	{200, (*client).read},
	{150, (*client).write},
	{250, (*client).readThrough},
	{40, (*client).writeThrough},
	{100, (*client).useOwnKey},
	{40, (*client).getOrCompute},
	{20, (*client).getOrComputeMany},
	{20, (*client).readMany},
	{5, (*client).flood},
	{10, (*client).trespass},
	{40, (*client).hangUp},
	{20, func(c *client) { c.do(http.MethodDelete, "/keys/"+c.key(), "") }},
	{20, func(c *client) { c.do(http.MethodPost, "/batch/put", c.someEntries().String()) }},
	{5, func(c *client) { c.do(http.MethodPost, "/batch/delete", c.someKeys().String()) }},
	{5, func(c *client) { c.want(c.http.Put("/dump", c.someEntries().String(), adminToken)) }},
	{2, func(c *client) { c.do(http.MethodDelete, "/keys?tag="+someTag(), "") }},
	{1, func(c *client) { c.do(http.MethodDelete, "/keys?prefix="+c.key()+"11", "") }},
}

func (c *client) act() {
	c.began = now()
	total := 0
	for _, action := range actions {
		total += action.weight
	}
	roll := rand.N(total)
	for _, action := range actions {
		roll -= action.weight
		if roll < 0 {
			action.do(c)
			return
		}
	}
}

func (c *client) read() {
	key, query := c.key(), ""
	if strings.Contains(key, "/api/") {
		query = pick("", "", "", "?load=always", "?load=never", "?touch=2s")
	}
	if len(c.get(key, query, originFailures...).Body) <= 32<<10 {
		return
	}
	for range 10 { // often enough for a long value to be expanded, if it is held compressed
		c.get(key, "?load=never", http.StatusNotFound)
	}
}

func (c *client) get(key, query string, statuses ...int) harness.Reply {
	c.t.Helper()
	reply := c.do(http.MethodGet, "/keys/"+key+query, "", statuses...)
	if reply.Status == http.StatusOK {
		c.checkValue(key, key, reply.Body)
	}
	return reply
}

func (c *client) write() {
	key := c.key()
	target := "/keys/" + key + "?ttl=" + pick("50ms", "2s", "10m", "never")
	reply, err := c.http.Try(http.MethodPut, target, someFraming(c.value(key)), c.token(), "Cache-Tag: "+someTag())
	if err != nil {
		c.t.Errorf("PUT %s: %v", key, err)
	}
	c.want(reply)
}

// getOrCompute uses its lease, gives it up, or lets it run out.
func (c *client) getOrCompute() {
	key := c.key()
	lease := c.get(key, "?lease=20ms", http.StatusNotFound).Header.Get("Lease")
	switch roll := rand.N(10); {
	case lease == "" || roll == 0:
	case roll == 1:
		c.want(c.http.Delete("/keys/"+key, c.token(), "Lease: "+lease))
	default:
		reply := c.http.Put("/keys/"+key, c.value(key), c.token(), "Lease: "+lease, "Cache-Control: max-age=1, stale-while-revalidate=5")
		c.want(reply, http.StatusPreconditionFailed)
	}
}

// getOrComputeMany takes the leases of a batch, and deletes one of the keys before it uses them.
func (c *client) getOrComputeMany() {
	reply := c.do(http.MethodPost, "/batch/get?lease=1s", c.someKeys().String())
	leases := c.checkEntries(reply).Leases
	if len(leases) == 0 {
		return
	}
	var computed batch
	for key, lease := range leases {
		computed.Entries = append(computed.Entries, entry{Key: key, Base64: []byte(c.value(key)), Lease: lease})
	}
	deleted := computed.Entries[0].Key
	c.http.Delete("/keys/"+deleted, c.token()).Want(http.StatusNoContent)
	reply = c.do(http.MethodPost, "/batch/put", computed.String(), http.StatusRequestEntityTooLarge)
	if reply.Status != http.StatusOK {
		return
	}
	if !slices.Contains(harness.Decode[batch](reply).Superseded, deleted) {
		c.t.Errorf("%v, though %s was deleted after its lease", reply, deleted)
	}
	c.count(batchLeases)
}

func (c *client) readMany() {
	c.checkEntries(c.do(http.MethodPost, "/batch/get", c.someKeys().String()))
}

// flood stores many new entries, so that the cache stays full and what it holds changes.
func (c *client) flood() {
	entries := make([]entry, 200)
	for i := range entries {
		key := fmt.Sprintf("%s/plain/%d", c.team, rand.Uint32())
		entries[i] = entry{Key: key, Base64: []byte(newValue(key, byClient, c.content(rand.N(3000))))}
	}
	c.do(http.MethodPost, "/batch/put", batch{Entries: entries}.String())
}

// trespass asks for what the team's token does not cover.
func (c *client) trespass() {
	other := pick(teams...)
	if other != c.team {
		target := pick("/keys/", "/through/") + other + "/api/" + someNumber()
		c.http.Do(pick(http.MethodGet, http.MethodDelete), target, "", c.token()).Want(http.StatusForbidden)
	}
	reply := c.do(http.MethodGet, "/keys?limit=50&variants=true&tag="+someTag(), "")
	for _, listed := range harness.Decode[listing](reply).Keys {
		if !strings.HasPrefix(listed.Key, c.team+"/") {
			c.t.Errorf("%s was shown %s", c.team, listed.Key)
		}
	}
}

// hangUp leaves in the middle of a request, or without its reply.
func (c *client) hangUp() {
	key := c.key()
	target, body, token := "GET /keys/"+key, "", c.token()
	switch roll := rand.N(100); {
	case roll < 1:
		target, token = "GET /dump", adminToken
	case roll < 10:
		target, body, token = "PUT /dump", c.someEntries().String(), adminToken
	case roll < 25:
		target, body = "POST /batch/get", c.someKeys().String()
	case roll < 50:
		target, body = "PUT /keys/"+key, c.value(key)
	case roll < 65:
		target = "GET /through/" + c.loadedKey()
	case roll < 80:
		key = c.loadedKey()
		target, body = "PATCH /through/"+key, c.value(key)
	}
	head := target + " HTTP/1.1\r\nHost: localhost\r\n" + token
	request := fmt.Sprintf("%s\r\nContent-Length: %d\r\n\r\n%s", head, len(body), body)
	if body != "" && rand.N(2) == 0 {
		request = fmt.Sprintf("%s\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", head, len(body), body)
	}
	if rand.N(2) == 0 {
		request = request[:rand.N(len(request))]
	}

	conn, err := new(net.Dialer).DialContext(c.t.Context(), "tcp", c.in.Started.Addrs[0])
	if err != nil {
		c.t.Error(err)
		return
	}
	defer conn.Close()
	// What becomes of this request is of no interest: only what it leaves behind.
	_, _ = io.WriteString(conn, request)
	_ = conn.SetReadDeadline(time.Now().Add(time.Duration(rand.N(1000)) * time.Microsecond))
	_, _ = conn.Read(make([]byte, 1))
}
