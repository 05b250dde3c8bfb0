package main

import (
	"fmt"
	"log"
	"sync/atomic"

	"github.com/valyala/fasthttp"
)

// The origin is the API behind the caches. Its count of requests tells hits from misses, whatever a cache claims.
type origin struct {
	address  string
	requests atomic.Int64
}

func startOrigin(r *rig) (*origin, error) {
	listener, err := r.listen()
	if err != nil {
		return nil, err
	}
	o := &origin{address: listener.Addr().String()}
	server := &fasthttp.Server{Handler: o.serve, NoDefaultServerHeader: true, Logger: silence{}}
	go func() {
		if err := server.Serve(listener); err != nil {
			log.Print("origin: ", err)
		}
	}()
	r.onClose(func() { _ = listener.Close() })
	return o, nil
}

var cacheControl = fmt.Sprint("max-age=", lifetime)

func (o *origin) serve(ctx *fasthttp.RequestCtx) {
	o.requests.Add(1)
	var i item
	if _, err := fmt.Sscanf(string(ctx.Path()), "/keys/"+keyFormat, &i.size, &i.number); err != nil {
		ctx.NotFound()
		return
	}
	ctx.Response.Header.Set("Cache-Control", cacheControl)
	ctx.SetContentType("application/octet-stream")
	ctx.SetBodyString(i.value())
}

// silence drops the origin's complaints about the connections of caches that were killed.
type silence struct{}

func (silence) Printf(string, ...any) {}
