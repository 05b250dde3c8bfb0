package soak

import (
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"

	"github.com/nexcached/nexcached/e2e/harness"
)

const (
	requestHeader = "X-Request-Id" // sent on, and no part of a variant
	ownerHeader   = "X-Owner"      // the origin's: the owner of the value in the body
	onlyForHeader = "X-Only-For"   // the origin's: the one request that may get this reply
)

var originFailures = []int{
	http.StatusNotFound, http.StatusTooManyRequests, http.StatusInternalServerError, http.StatusBadGateway, http.StatusGatewayTimeout,
}

// A change is a write that was passed on: when the origin applied it, and when its caller had the reply.
type change struct{ applied, acknowledged instant }

// readThrough reads a page, or sends a query by POST, as one of several callers.
func (c *client) readThrough() {
	method, key, query := http.MethodGet, c.loadedKey()+pick("", "", "?page=2"), ""
	if rand.N(10) == 0 {
		method, key, query = http.MethodPost, c.team+"/api/search", `{"find":`+pick("1", "2", someNumber())+`}`
	}
	caller := someCaller()
	reply, err := c.through(method, key, caller, query)
	if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) { // a stream breaks off if the origin's does
		c.t.Errorf("%s %s: %v", method, key, err)
	}
	if err != nil || c.want(reply, originFailures...).Status != http.StatusOK {
		return
	}
	owner, status := key+caller+query, reply.Header.Get("Cache-Status")
	if made := c.checkValue(key, owner, reply.Body); made != byClient {
		reply.WantHeader(ownerHeader, owner)
	}
	switch hit := strings.Contains(status, "; hit"); {
	case hit && query != "":
		c.count(queryHits)
	case hit && caller != "":
		c.count(variantHits)
	case strings.Contains(status, "detail=streamed"):
		c.count(streams)
	}
}

func (c *client) writeThrough() {
	key, caller, size := c.loadedKey(), someCaller(), someSize()
	if rand.N(100) == 0 {
		size += maxValue
	}
	reply, err := c.through(http.MethodPatch, key, caller, newValue(key+caller, byClient, c.content(size)))
	if err != nil || c.want(reply, originFailures...).Status != http.StatusOK {
		return // a failure may close the connection under the upload
	}
	c.changes.Store(key, change{applied: c.checkValue(key, key+caller, reply.Body), acknowledged: now()})
	c.count(writesPassedOn)
}

// through makes a request, and checks that the reply has nothing that the origin meant for another.
func (c *client) through(method, key, caller, body string) (harness.Reply, error) {
	id := "id=" + strconv.FormatUint(rand.Uint64(), 36)
	headers := []string{c.token(), requestHeader + ": " + id}
	if caller != "" {
		headers = append(headers, "Authorization: "+caller)
	}
	reply, err := c.http.Try(method, "/through/"+key, someFraming(body), headers...)
	for _, name := range []string{"Set-Cookie", onlyForHeader} {
		if len(reply.Header.Values(name)) > 0 {
			reply.WantHeader(name, id)
		}
	}
	return reply, err
}

func someCaller() string { return pick("", "", "Bearer ada", "Bearer bob", "Bearer "+someNumber()) }
