package server

import (
	"net/http"
	"runtime/debug"
	"time"

	"github.com/rs/zerolog"
	"github.com/valyala/fasthttp"
)

// An exchange is the bridge from fasthttp to an http.Handler. A connection has
// one, and uses it for request after request, so that a request allocates nothing.
type exchange struct {
	conn    *conn
	handler http.Handler
	request request
	reply   reply
}

func (x *exchange) init(c *conn, handler http.Handler) {
	x.conn, x.handler = c, handler
	r := &http.Request{URL: &x.request.url, Header: http.Header{}, ProtoMajor: 1}
	x.request.Request = r.WithContext(c.server.opts.ConnContext())
	x.reply.init(c)
}

func (x *exchange) serve(ctx *fasthttp.RequestCtx) {
	x.finish(ctx, x.run(ctx))
}

// rehearse answers "Expect: 100-continue". fasthttp wants the decision before it
// runs the handler, so the handler is run here with no body: if it asks for the
// body it will run again, and if not, its reply stands, as under net/http. A
// handler must therefore change nothing before it reads.
//
// fasthttp's doc forbids setting a reply here, though it sends it; TestBridge
// holds it to that.
func (x *exchange) rehearse(ctx *fasthttp.RequestCtx) int {
	began := x.run(ctx)
	if x.request.body.wanted {
		ctx.Response.Reset()
		ctx.Response.Header.SetNoDefaultContentType(true)
		x.conn.stream.muteContinue = string(ctx.Request.Header.Peek("Expect")) == unasked
		return http.StatusContinue
	}
	x.finish(ctx, began)
	return ctx.Response.StatusCode()
}

// unasked is the Expect that we give a client that sent none. Its odd case, which
// fasthttp ignores, tells it from a client's own.
const unasked = "100-cOnTiNuE"

// headerReceived counts a request. It treats a large body as if its client had
// asked before sending it, because otherwise fasthttp waits for its first byte.
func (s *Server) headerReceived(h *fasthttp.RequestHeader) fasthttp.RequestConfig {
	s.requests.Add(1)
	if h.ContentLength() > s.opts.LargeBody && len(h.Peek("Expect")) == 0 {
		h.Set("Expect", unasked)
	}
	return fasthttp.RequestConfig{}
}

// run calls the handler. It returns the time that it began if requests are logged.
func (x *exchange) run(ctx *fasthttp.RequestCtx) (began time.Time) {
	log := &x.conn.server.opts.Log
	if log.GetLevel() <= zerolog.DebugLevel {
		began = time.Now()
	}
	defer func() {
		if cause := recover(); cause != nil {
			log.Error().Interface("panic", cause).Bytes("stack", debug.Stack()).Msg("a handler panicked")
			x.conn.refuse(ctx, http.StatusInternalServerError, "a fault in nexcached itself; its log has the details")
		}
	}()
	x.request.body, x.conn.stream.head.ended = body{}, true
	if x.conn.stream.head.refused { // the bytes that were wiped for it may be the body's
		x.conn.refuseHead(ctx)
		return began
	}
	if x.request.load(&ctx.Request, &x.conn.stream) != nil {
		x.conn.refuse(ctx, http.StatusBadRequest, "the URL is not valid; write a percent sign in a key as %25")
		return began
	}
	x.reply.begin(ctx)
	x.handler.ServeHTTP(&x.reply, x.request.Request)
	x.reply.WriteHeader(http.StatusOK)
	return began
}

func (x *exchange) finish(ctx *fasthttp.RequestCtx, began time.Time) {
	s := x.conn.server
	if x.request.body.left != 0 {
		x.conn.unread = true
	}
	// Closing after a reply hands a slot over with no request lost.
	if x.conn.unread || s.waiting.Load() > 0 || s.stopping.Load() {
		ctx.SetConnectionClose()
	}
	if !began.IsZero() {
		s.opts.Log.Debug().Bytes("method", ctx.Method()).Bytes("target", ctx.Request.Header.RequestURI()).
			Int("status", ctx.Response.StatusCode()).Dur("took_ms", time.Since(began)).Msg("request")
	}
	if x.conn.stream.head.taken() > 0 || x.conn.unread {
		x.shedHead(ctx)
	}
}
