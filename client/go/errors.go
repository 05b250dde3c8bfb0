package nexcached

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
)

// ErrUnavailable is wrapped by every error that means that the cache is down, frozen or overloaded.
var ErrUnavailable = errors.New("nexcached: the cache is unavailable")

// StatusError is an error that the server, or a proxy in its place, reported. Unless it refuses the request for what
// that asks, it is also [ErrUnavailable].
type StatusError struct {
	Status int
	Detail string
}

func (e *StatusError) Error() string { return fmt.Sprintf("nexcached: %d: %s", e.Status, e.Detail) }

// Is lets errors.Is match [ErrUnavailable].
func (e *StatusError) Is(target error) bool {
	switch e.Status {
	case http.StatusNotFound, http.StatusRequestTimeout, http.StatusTooManyRequests:
		return target == ErrUnavailable
	default:
		return target == ErrUnavailable && e.Status/100 != 4
	}
}

func hasStatus(err error, status int) bool {
	var refusal *StatusError
	return errors.As(err, &refusal) && refusal.Status == status
}

// checkStatus accepts a success or a miss. Only the cache's own 404 for a key has a Cache-Status.
func checkStatus(res reply) error {
	if res.status/100 == 2 || res.status == http.StatusNotFound && res.header.Get("Cache-Status") != "" {
		return nil
	}
	var problem struct{ Detail string }
	_ = json.Unmarshal(res.body, &problem) // a proxy's error may not be JSON
	return &StatusError{res.status, cmp.Or(problem.Detail, "the reply is not from nexcached")}
}
