package api

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/nexcached/nexcached/internal/access"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/entryjson"
	"github.com/nexcached/nexcached/internal/memory"
	"github.com/nexcached/nexcached/internal/origin"
	"github.com/nexcached/nexcached/internal/persist"
	"github.com/nexcached/nexcached/internal/problem"
	"github.com/nexcached/nexcached/internal/readthrough"
	"github.com/nexcached/nexcached/internal/server"
)

// A refusal is an error that already has its status and its words.
type refusal struct {
	status int
	detail string
}

func (r refusal) Error() string { return r.detail }

func badRequest(err error) error { return refusal{http.StatusBadRequest, err.Error()} }

const moreMemory = "retry shortly, or raise NEXCACHED_MAX_MEMORY"

type knownError struct {
	err    error
	status int
	advice string
}

func (k knownError) refusal(err error) refusal {
	return refusal{k.status, err.Error() + "; " + k.advice}
}

// statuses gives each error of the other packages its status, and what to do about it.
var statuses = []knownError{
	{entry.ErrAbsent, http.StatusNotFound, "store it with PUT"},
	{entry.ErrExpired, http.StatusNotFound, "store it again with PUT"},
	{readthrough.ErrNotFound, http.StatusNotFound, "check the key"},
	{entry.ErrLeased, http.StatusNotFound, "compute the value yourself, or ask again"},
	{readthrough.ErrNoLoader, http.StatusBadRequest, "leave load out"},
	{origin.ErrKeyEscapes, http.StatusBadRequest, "use another key"},
	{entry.ErrCursor, http.StatusBadRequest, "pass it exactly as it came, or list again from the start"},
	{persist.ErrNewer, http.StatusBadRequest, "upgrade this instance"},
	{server.ErrBrokenBody, http.StatusBadRequest, "send it again"},
	{server.ErrTrailers, http.StatusBadRequest, "leave them out"},
	{server.ErrClientGone, http.StatusBadRequest, "keep it open until the reply has come"},
	{server.ErrStalled, http.StatusRequestTimeout, "send it again"},
	{entry.ErrCondition, http.StatusPreconditionFailed, "read the key again, and decide anew"},
	{entry.ErrLeaseEnded, http.StatusPreconditionFailed, "nothing was stored"},
	{entry.ErrNotInteger, http.StatusConflict, "delete it, or count under another key"},
	{entry.ErrOverflow, http.StatusConflict, "delete it to start again"},
	{persist.ErrEntryTooLong, http.StatusRequestEntityTooLarge, "raise that setting"},
	{entry.ErrFrozen, http.StatusServiceUnavailable, "retry once it is back"},
	{entry.ErrUnreachable, http.StatusServiceUnavailable, "retry shortly, and see the instance's log for the cause"},
	{entry.ErrOversized, http.StatusServiceUnavailable, "give all instances the same"},
	{server.ErrOverloaded, http.StatusServiceUnavailable, "retry shortly, or raise NEXCACHED_MAX_CONNECTIONS"},
	{entry.ErrFull, http.StatusServiceUnavailable, moreMemory},
	{memory.ErrBusy, http.StatusServiceUnavailable, moreMemory},
}

// missBodies are made once, since a miss is as common as a hit.
var missBodies = func() map[string][]byte {
	bodies := map[string][]byte{}
	for _, known := range statuses {
		if known.status == http.StatusNotFound {
			bodies[known.err.Error()] = problem.Body(known.status, known.refusal(known.err).detail)
		}
	}
	return bodies
}()

// explain turns any error into a status and a detail.
func (a *API) explain(err error) refusal {
	if r, ok := errors.AsType[refusal](err); ok {
		return r
	}
	if denial, ok := errors.AsType[*access.Error](err); ok {
		return refusal{http.StatusForbidden, denial.Error()}
	}
	if failure, ok := errors.AsType[*origin.Error](err); ok {
		if failure.Timeout {
			return refusal{http.StatusGatewayTimeout, failure.Reason}
		}
		return refusal{http.StatusBadGateway, failure.Reason}
	}
	for _, known := range statuses {
		if errors.Is(err, known.err) {
			if known.advice == moreMemory {
				a.Meter.MemoryRefusals.Add(1)
			}
			return known.refusal(err)
		}
	}
	if errors.Is(err, memory.ErrTooLarge) {
		return refusal{http.StatusRequestEntityTooLarge,
			fmt.Sprintf("the body is over the limit of %d bytes; send less, or raise NEXCACHED_MAX_VALUE", a.MaxValue)}
	}
	if _, ok := errors.AsType[*entryjson.InputError](err); ok {
		return refusal{http.StatusBadRequest, err.Error()}
	}
	return refusal{http.StatusInternalServerError, err.Error()}
}

func (a *API) fail(w exchange, err error) {
	status, body := http.StatusNotFound, missBodies[err.Error()]
	if body == nil {
		r := a.explain(err)
		status, body = r.status, problem.Body(r.status, r.detail)
	}
	a.Meter.Error(status)
	var retryAfter time.Duration
	if failure, ok := errors.AsType[*origin.Error](err); ok && failure.RetryAfter > 0 {
		retryAfter = failure.RetryAfter
		w.AddHeader("Retry-After", strconv.Itoa(int(math.Ceil(retryAfter.Seconds()))))
	}
	if status == http.StatusRequestEntityTooLarge {
		a.Meter.Oversized.Add(1)
	}
	for name, value := range problem.Headers(status) {
		if name != "Retry-After" || retryAfter == 0 {
			w.AddHeader(name, value)
		}
	}
	w.SetLength(len(body))
	w.WriteHeader(status)
	_, _ = w.Write(body) // a client that has gone needs no reply
}
