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

const variantHeaders = "Authorization: Bearer 7b0c5a1e3f524c1d9a8452d1e6f0b7c3\r\nAccept: application/vnd.api+json\r\n"

func getThrough(i item) call {
	return call{method: "GET", path: "/through/" + i.key(), accepts: isValueOf(i), wantHeaders: apiHeaders}
}

func throughHits(headers string) load {
	l := hits(256, 5000)
	l.through, l.headers = true, headers
	l.prepare = func(s *server) error { return s.read(l.values.items(0, l.keys)) }
	return l
}

func throughMisses() load {
	l := misses(256)
	l.through = true
	return l
}

func throughWrites() load {
	l := load{setup: setup{through: true, misses: true, settings: []string{"LOADER_WRITES=true"}}, values: text(256), keys: 5000}
	l.call = func(_ *server, i item) call {
		put := getThrough(i)
		put.method, put.body = "PUT", i.value()
		return put
	}
	return l
}

func throughStreams() load {
	return load{setup: setup{through: true, misses: true}, values: text(256), keys: 1, connections: 1, exchange: readStream}
}

// readStream gets the origin's long body, and only counts its bytes.
func readStream(c *client, _ int) error {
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
