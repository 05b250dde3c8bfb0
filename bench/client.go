package main

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/valyala/fasthttp"
)

// A call is a request and the test of its reply. Any status but 2xx fails it.
type call struct {
	method, path, body string
	accept             string                 // "" means */*
	accepts            func(body []byte) bool // nil accepts all
	wantHeaders        []header
}

type header struct{ name, value string }

// An endpoint is where and how a server is reached.
type endpoint struct {
	address string
	tls     *tls.Config
	headers string // more lines for every request
	resp    bool   // Valkey's protocol instead of HTTP: a call's method is a command, and its path a key
}

// encode returns the bytes of a request, the same for wrk and for the client below.
func (e endpoint) encode(c call) []byte {
	if e.resp {
		return fmt.Appendf(nil, "*2\r\n$%d\r\n%s\r\n$%d\r\n%s\r\n", len(c.method), c.method, len(c.path), c.path)
	}
	request := fmt.Appendf(nil, "%s %s HTTP/1.1\r\nHost: localhost\r\nUser-Agent: nexcached-bench/1.0\r\nAccept: %s\r\n%s",
		c.method, c.path, cmp.Or(c.accept, "*/*"), e.headers)
	if c.method != "GET" {
		request = fmt.Appendf(request, "Content-Length: %d\r\n", len(c.body))
	}
	return append(append(request, "\r\n"...), c.body...)
}

var errNotFound = errors.New("not found")

// A client talks over one connection, and counts the bytes that come back.
// It needs no deadlines: when the row's time is up, the server is killed.
type client struct {
	endpoint
	ctx      context.Context
	conn     net.Conn
	reader   *bufio.Reader
	reply    fasthttp.Response // the last one, over HTTP
	bulk     []byte            // the last one, from Valkey
	received int
}

func (r *rig) client(e endpoint) *client {
	c := &client{endpoint: e, ctx: r.ctx}
	c.reader = bufio.NewReaderSize(c, 16*kib)
	r.onClose(c.hangUp)
	return c
}

func (c *client) Read(p []byte) (int, error) {
	n, err := c.conn.Read(p)
	c.received += n
	return n, err
}

// dial connects, unless the client is connected.
func (c *client) dial() error {
	if c.conn != nil {
		return nil
	}
	conn, err := (&net.Dialer{Timeout: 5 * time.Second}).DialContext(c.ctx, "tcp", c.address)
	if err != nil {
		return err
	}
	if c.tls != nil {
		conn = tls.Client(conn, c.tls)
	}
	c.conn = conn
	c.reader.Reset(c)
	return nil
}

func (c *client) hangUp() {
	if c.conn != nil {
		_ = c.conn.Close()
		c.conn = nil
	}
}

// write sends requests and reads nothing.
func (c *client) write(requests []byte) error {
	if err := c.dial(); err != nil {
		return err
	}
	_, err := c.conn.Write(requests)
	if err != nil {
		c.hangUp()
	}
	return err
}

// receiveBulk reads Valkey's reply to GET: a line with the length, then the value on a line of its own.
func (c *client) receiveBulk() ([]byte, error) {
	first, err := c.reader.ReadString('\n')
	if err != nil {
		return nil, err
	}
	length, err := strconv.Atoi(strings.Trim(first, "$\r\n"))
	if err != nil {
		return nil, fmt.Errorf("the reply is %q", first)
	}
	if length < 0 {
		return nil, errNotFound
	}
	c.bulk = append(c.bulk[:0], make([]byte, length+len("\r\n"))...)
	_, err = io.ReadFull(c.reader, c.bulk)
	return c.bulk[:length], err
}

// send makes one request and returns its reply's body.
func (c *client) send(request []byte) ([]byte, error) {
	if err := c.write(request); err != nil {
		return nil, err
	}
	if c.resp {
		return c.receiveBulk()
	}
	err := c.reply.Read(c.reader)
	if err != nil || c.reply.ConnectionClose() {
		c.hangUp()
	}
	switch status := c.reply.StatusCode(); {
	case err != nil || status/100 == 2:
		return c.reply.Body(), err
	case status == fasthttp.StatusNotFound:
		return nil, errNotFound
	default:
		return nil, fmt.Errorf("status %d: %.300s", status, c.reply.Body())
	}
}

// do makes a call and checks its reply.
func (c *client) do(call call) error {
	body, err := c.send(c.encode(call))
	if err == nil && call.accepts != nil && !call.accepts(body) {
		err = fmt.Errorf("wrong reply of %d bytes: %.200q", len(body), body)
	}
	for _, want := range call.wantHeaders {
		if got := c.reply.Header.Peek(want.name); err == nil && string(got) != want.value {
			err = fmt.Errorf("%s is %q, want %q", want.name, got, want.value)
		}
	}
	if err != nil {
		return fmt.Errorf("%s %.80s: %w", call.method, call.path, err)
	}
	return nil
}
