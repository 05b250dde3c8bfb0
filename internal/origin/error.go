package origin

import (
	"fmt"
	"net/http"
	"time"
)

// Error is a call that brought no value.
type Error struct {
	// Reason is safe to show to clients: it quotes neither the URL nor the reply.
	Reason string
	// Status is the origin's, if that is the reason.
	Status  int
	Timeout bool
	// Transient is set for the failures that stale-if-error covers.
	Transient bool
	// Unsent says that the request never left, and so has changed nothing.
	Unsent bool
	// RetryAfter is how long the origin has asked to be left alone.
	RetryAfter time.Duration
	// Cause is for the log, and may be nil.
	Cause error
}

func (e *Error) Error() string { return e.Reason }

// StatusError explains an answer that is neither a value nor a 404 or 410.
func StatusError(status int) *Error {
	reason := fmt.Sprintf("the loader answered %d", status)
	transient := status >= http.StatusInternalServerError || status == http.StatusTooManyRequests
	switch {
	case isRedirect(status):
		reason = "the loader's redirect has no valid Location, or does not lead to its own origin, so it was not followed"
	case !transient:
		reason += "; for a value it must answer 200, 203 or 204, or 404 or 410 for a key that does not exist"
	}
	return &Error{Reason: reason, Status: status, Transient: transient}
}
