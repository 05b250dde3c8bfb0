package harness

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

// Reply is a whole reply. Its Want methods fail the test without ending it, so any goroutine may call them.
type Reply struct {
	Status int
	Header http.Header
	Body   string

	t              testing.TB
	method, target string
}

func readReply(t testing.TB, method, target string, resp *http.Response) (Reply, error) {
	t.Helper()
	body, err := io.ReadAll(resp.Body)
	reply := Reply{Status: resp.StatusCode, Header: resp.Header, Body: string(body), t: t, method: method, target: target}
	if err := errors.Join(err, resp.Body.Close()); err != nil {
		return reply, err
	}
	if err := conform(t.Context(), reply); err != nil {
		t.Errorf("%v: not as openapi.yaml says: %v", reply, err)
	}
	return reply, nil
}

func (r Reply) String() string {
	return fmt.Sprintf("%s %.100s gave %d %.300q", r.method, r.target, r.Status, r.Body)
}

// Want expects a status.
func (r Reply) Want(status int) Reply {
	r.t.Helper()
	if r.Status != status {
		r.t.Errorf("%v, want status %d", r, status)
	}
	return r
}

// WantValue expects 200 with exactly this body.
func (r Reply) WantValue(body string) Reply {
	r.t.Helper()
	if r.Status != http.StatusOK || r.Body != body {
		r.t.Errorf("%v, want 200 %.300q", r, body)
	}
	return r
}

// WantHeader expects a header's exact value; an empty one means absent.
func (r Reply) WantHeader(name, value string) Reply {
	r.t.Helper()
	if got := strings.Join(r.Header.Values(name), ", "); got != value {
		r.t.Errorf("%v with %s: %q, want %q", r, name, got, value)
	}
	return r
}

// WantProblem expects an error whose detail holds each of the words, in either case.
func (r Reply) WantProblem(status int, words ...string) Reply {
	r.t.Helper()
	if r.Want(status).Status != status {
		return r
	}
	detail := Decode[struct {
		Detail string `json:"detail"`
	}](r).Detail
	for _, word := range words {
		if !strings.Contains(strings.ToLower(detail), strings.ToLower(word)) {
			r.t.Errorf("%v, want %q in the detail", r, word)
		}
	}
	return r
}

// Decode parses a reply's body as JSON.
func Decode[T any](r Reply) T {
	r.t.Helper()
	var value T
	if err := json.Unmarshal([]byte(r.Body), &value); err != nil {
		r.t.Errorf("%v: %v", r, err)
	}
	return value
}
