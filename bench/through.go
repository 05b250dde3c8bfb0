package main

import (
	"bytes"
	"fmt"
	"io"

	"github.com/valyala/fasthttp"
)

const (
	streamPath = "/through/stream"
	streamSize = 1024 * mib
)

// sdkRows are what an SDK sends through the cache beyond plain reads.
func sdkRows() []row {
	variant := hits(256, 5000, nexcached, nginx)
	variant.through = true
	variant.headers = "Authorization: Bearer 7b0c5a1e3f524c1d9a8452d1e6f0b7c3\r\nAccept: application/vnd.api+json\r\n"
	variant.prepare = func(s *server) error { return s.read(variant.values.items(0, variant.keys)) }

	passedOn := setup{through: true, misses: true}
	write := load{setup: passedOn.with("LOADER_WRITES=true"), contenders: []contender{nexcached, nginx}, values: text(256), keys: 5000}
	write.call = func(_ *server, i item) call {
		put := getThrough(i)
		put.method, put.body = "PUT", i.value()
		return put
	}
	stream := load{setup: passedOn, contenders: []contender{nexcached, nginx}, values: text(256), keys: 1, connections: 1, step: readStream}
	return []row{
		{"hit-variant", "GET /through/ hit of 256 B, with Authorization and Accept in the key", variant.measure},
		{"write", "PUT /through/ of 256 B, passed on to the origin", write.measure},
		{"stream-1GiB", "GET /through/ of 1 GiB that is not to be stored, on one connection", stream.measure},
	}
}

// readStream gets the origin's long body, and only counts its bytes.
func readStream(c *client, _ item) error {
	if err := c.write(c.encode(call{method: "GET", path: streamPath})); err != nil {
		return err
	}
	head := &c.reply.Header
	if err := head.Read(c.reader); err != nil {
		return err
	}
	if head.StatusCode() != 200 || head.ContentLength() != streamSize {
		return fmt.Errorf("the stream has status %d and length %d", head.StatusCode(), head.ContentLength())
	}
	part := make([]byte, mib)
	for range streamSize / mib {
		if _, err := io.ReadFull(c.reader, part); err != nil {
			return err
		}
	}
	return nil
}

// serveStream is the origin's side of [readStream].
func serveStream(ctx *fasthttp.RequestCtx) {
	part, parts := []byte(filler[:mib]), make([]io.Reader, streamSize/mib)
	for n := range parts {
		parts[n] = bytes.NewReader(part)
	}
	ctx.Response.Header.Set("Cache-Control", "no-store")
	ctx.SetBodyStream(io.MultiReader(parts...), streamSize)
}
