package main

import (
	"fmt"
	"io"
	"log"
	"strings"
	"sync/atomic"

	"github.com/valyala/fasthttp"
)

// The origin is the API behind the caches. Its count of requests tells hits from misses, whatever a cache claims.
// It answers /keys/KEY with the value alone, and /through/KEY with [apiHeaders] too. A PUT gets its own body back.
type origin struct {
	address  string
	requests atomic.Int64
	content  atomic.Pointer[content] // if set, it is served in place of text and apiHeaders
}

type content struct {
	values  series
	headers func(number int) []header // under /through/
}

func startOrigin(r *rig) (*origin, error) {
	listener, err := r.listen()
	if err != nil {
		return nil, err
	}
	o := &origin{address: listener.Addr().String()}
	server := &fasthttp.Server{Handler: o.serve, NoDefaultServerHeader: true, Logger: log.New(io.Discard, "", 0)} // Killed caches break its connections.
	go server.Serve(listener)                                                                                     //nolint:errcheck // It ends when the rig closes the listener.
	return o, nil
}

var cacheControl = fmt.Sprint("max-age=", lifetime)

func (o *origin) serve(ctx *fasthttp.RequestCtx) {
	o.requests.Add(1)
	if string(ctx.Path()) == streamPath {
		serveStream(ctx)
		return
	}
	route, key, _ := strings.Cut(string(ctx.Path()[1:]), "/")
	var size, number int
	if _, err := fmt.Sscanf(key, keyFormat, &size, &number); err != nil {
		ctx.NotFound()
		return
	}
	ctx.Response.Header.Set("Cache-Control", cacheControl)
	ctx.SetContentType("application/octet-stream")
	values, headers := text(size), apiHeaders
	if c := o.content.Load(); c != nil {
		values, headers = c.values, c.headers(number)
	}
	if route == "through" {
		for _, h := range headers {
			ctx.Response.Header.Set(h.name, h.value)
		}
	}
	if ctx.IsPut() {
		ctx.SetBody(ctx.PostBody())
		return
	}
	ctx.SetBodyString(values(number).value())
}
