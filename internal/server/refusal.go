package server

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/nexcached/nexcached/internal/problem"
)

// refuseMalformed answers a request that never reaches a handler. It does not
// pass on err's text, which may quote the request and its token.
func (s *Server) refuseMalformed(ctx *fasthttp.RequestCtx, err error) {
	status, detail := http.StatusBadRequest, "the request is not valid HTTP/1.1, or it broke off; check its first line (a space in a key is %20), Host and Content-Length"
	c := connOf(ctx.Conn())
	defer c.exchange.shedHead(ctx)
	if c.stream.head.refused {
		c.refuseHead(ctx)
		return
	}
	if _, ok := errors.AsType[*fasthttp.ErrSmallBuffer](err); ok {
		status = http.StatusRequestHeaderFieldsTooLarge
		detail = fmt.Sprintf("the request line and headers are over 16 KiB (%d bytes); send fewer or shorter ones", maxHeaders)
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		status = http.StatusRequestTimeout
		detail = fmt.Sprintf("the request made no progress for %s; send it again", s.opts.StallTimeout)
	}
	c.refuse(ctx, status, detail)
}

func (c *conn) refuseHead(ctx *fasthttp.RequestCtx) {
	c.server.refusals.Add(1)
	c.refuse(ctx, http.StatusServiceUnavailable, errHeadMemory.Error())
}

// refuse makes a problem the connection's last reply.
func (c *conn) refuse(ctx *fasthttp.RequestCtx, status int, detail string) {
	setProblem(&ctx.Response, status, detail)
	c.unread = true
}

func setProblem(resp *fasthttp.Response, status int, detail string) {
	resp.Reset()
	resp.SetStatusCode(status)
	resp.Header.Set("X-Content-Type-Options", "nosniff")
	for name, value := range problem.Headers(status) {
		resp.Header.Set(name, value)
	}
	resp.SetBody(problem.Body(status, detail))
}

// writeProblem refuses a connection that fasthttp does not serve.
func writeProblem(to io.Writer, status int, detail string) {
	var resp fasthttp.Response
	setProblem(&resp, status, detail)
	resp.SetConnectionClose()
	_, _ = resp.WriteTo(to) // a client that has gone needs no reply
}

const (
	lingerQuiet = time.Second
	lingerMost  = 5 * time.Second
)

// linger reads away what a refused client still sends, until it has been quiet
// for a while. Closing with bytes unread would reset the connection, and the
// client would lose the reply that says why.
func linger(refused net.Conn, quiet time.Duration) {
	_ = refused.(interface{ CloseWrite() error }).CloseWrite()
	for end := time.Now().Add(lingerMost); time.Now().Before(end); {
		_ = refused.SetReadDeadline(time.Now().Add(quiet))
		if n, _ := io.CopyN(io.Discard, refused, 1<<20); n == 0 {
			return
		}
	}
}
