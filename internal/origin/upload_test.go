package origin

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
)

// net/http is the oracle for the framing. It echoes while it reads, so the longest body
// fits in no socket's buffer, and gets through only if the reply is read meanwhile.
func TestBodiesArriveWhole(t *testing.T) {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		_, _ = io.Copy(w, r.Body)
	}))
	defer s.Close()
	client := NewClient(newLoader(t, s.URL+"/{+key}"), nil)
	for _, size := range []int{0, 1, uploadBlock, shortContent + 1, 24 << 20} {
		sent := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
		for name, req := range map[string]Request{
			"content": {Content: sent},
			"sized":   {Upload: io.NopCloser(bytes.NewReader(sent)), Length: int64(size)},
			"chunked": {Upload: io.NopCloser(bytes.NewReader(sent)), Length: -1},
		} {
			req.Method, req.Key, req.Write = http.MethodPut, "k", true
			if got := mustFetch(t, client, req); !bytes.Equal(got.Value, sent) {
				t.Errorf("%s: %d bytes came back of %d, or other ones", name, len(got.Value), size)
			}
		}
	}
}

func TestAWriteIsNeverSentTwice(t *testing.T) {
	for _, farewell := range []string{thenClose, message(408, "") + thenClose} {
		s := replying(t, message(200, "v"), farewell)
		client := NewClient(newLoader(t, s.url+"/{+key}"), nil)
		wantValue(t, client, "v")
		r, err := fetch(t, client, Request{Method: http.MethodDelete, Key: "k", Write: true})
		if _, requests := s.seen(); len(requests) != 2 || failure(err).Unsent || err == nil && r.Status != 408 {
			t.Errorf("%q: %d requests, and %v", farewell, len(requests), err)
		}
	}
}

func TestAnEarlyRefusalEndsAnUpload(t *testing.T) {
	client := NewClient(newLoader(t, replying(t, message(413, "too much")).url+"/{+key}"), nil)
	stalled, _ := io.Pipe()
	if r := mustFetch(t, client, Request{Method: http.MethodPut, Key: "k", Write: true, Upload: stalled, Length: 1 << 30}); string(r.Value) != "too much" {
		t.Errorf("got %q", r.Value)
	}
}

func TestAnUploadThatBreaksOffDoesNotLookWhole(t *testing.T) {
	seen := make(chan error, 1)
	s := serve(t, "http", plain, func(_ *server, p *peer) {
		_, err := io.ReadAll(p.next().Body)
		seen <- err
	})
	broken := fmt.Errorf("broken: %w", io.ErrClosedPipe)
	body := io.NopCloser(io.MultiReader(strings.NewReader("half"), iotest.ErrReader(broken)))
	_, err := fetch(t, NewClient(newLoader(t, s.url+"/{+key}"), nil), Request{Method: http.MethodPut, Key: "k", Write: true, Upload: body, Length: -1})
	if atOrigin := <-seen; !errors.Is(err, broken) || atOrigin == nil {
		t.Errorf("the caller got %v, and the origin %v", err, atOrigin)
	}
}
