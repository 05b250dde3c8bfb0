package main

import (
	"fmt"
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
	corpus   atomic.Pointer[corpus] // if set, it serves these documents instead of text
}

// apiHeaders are those of a page from a typical API.
var apiHeaders = []header{
	{"Link", `<https://api.example.com/items?page=3>; rel="next", <https://api.example.com/items?page=50>; rel="last"`},
	{"X-Total-Count", "1248"},
	{"X-Page", "2"},
	{"X-Per-Page", "25"},
	{"Content-Language", "en"},
	{"X-Api-Version", "2024-06-01"},
	{"X-Request-Id", "7b0c5a1e-3f52-4c1d-9a84-52d1e6f0b7c3"},
	{"X-Ratelimit-Limit", "5000"},
	{"X-Ratelimit-Remaining", "4987"},
	{"X-Runtime", "0.012"},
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
	if route == "through" {
		for _, h := range apiHeaders {
			ctx.Response.Header.Set(h.name, h.value)
		}
	}
	values := text(size)
	if c := o.corpus.Load(); c != nil {
		values = c.item
	}
	ctx.Response.Header.Set("Cache-Control", cacheControl)
	ctx.SetContentType("application/octet-stream")
	if ctx.IsPut() {
		ctx.SetBody(ctx.PostBody())
		return
	}
	ctx.SetBodyString(values(number).value())
}

// silence drops the origin's complaints about the connections of caches that were killed.
type silence struct{}

func (silence) Printf(string, ...any) {}
