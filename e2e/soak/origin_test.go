package soak

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// ServeHTTP is the origin of all loaders. Its paths are their keys, and it answers each caller and query differently.
func (s *soak) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	made := now()
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // the instance has given up
	}
	if token := r.Header.Get(tokenHeader); token != "" {
		s.t.Errorf("the origin was sent the token %q", token)
	}
	key, caller := strings.TrimPrefix(r.RequestURI, "/"), r.Header.Get("Authorization")
	switch {
	case rand.N(100) < s.sickness():
		s.fail(w, r)
	case r.Method == http.MethodPatch:
		s.serveWrite(w, key, key+caller, string(body))
	default:
		s.serveRead(w, r, key, key+caller+string(body), made)
	}
}

// sickness is the percentage of calls that fail.
func (s *soak) sickness() int { return []int{3, 3, 40}[s.round.Load()%3] }

func (s *soak) fail(w http.ResponseWriter, r *http.Request) {
	switch roll := rand.N(50); {
	case roll < 1:
		<-r.Context().Done()
	case roll < 5:
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusTooManyRequests)
	case roll < 20:
		w.WriteHeader(http.StatusInternalServerError)
	case roll < 30:
		panic(http.ErrAbortHandler)
	default: // a body that breaks off, on its way to be stored or in a stream
		w.Header().Set("Cache-Control", pick("max-age=60", "no-store"))
		if rand.N(2) == 0 {
			w.Header().Set("Content-Length", strconv.Itoa(maxValue/2))
		}
		_, _ = w.Write(noise(someSize()))
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	}
}

func (s *soak) serveWrite(w http.ResponseWriter, key, owner, upload string) {
	if _, err := parseValue(owner, upload); err != nil {
		s.t.Errorf("an upload of %v", err)
	}
	applied := now()
	s.applied.Store(key, applied)
	_, _ = io.WriteString(w, newValue(owner, applied, s.content(someSize())))
}

func (s *soak) serveRead(w http.ResponseWriter, r *http.Request, key, owner string, made instant) {
	header, size := w.Header(), someSize()
	header.Set("Cache-Control", "max-age="+pick("1", "2", "600"))
	header.Set("Cache-Tag", someTag())
	header.Set(ownerHeader, owner)
	switch roll := rand.N(200); {
	case roll < 1:
		size += maxValue
	case roll < 5:
		header.Set("Content-Type", "text/event-stream")
	case roll < 10:
		header.Set("Cache-Control", "no-store")
		header.Set(onlyForHeader, r.Header.Get(requestHeader))
	case roll < 15:
		header.Set("Set-Cookie", r.Header.Get(requestHeader))
	case roll < 20:
		w.WriteHeader(http.StatusNotFound)
	case roll < 50:
		time.Sleep(rand.N(10 * time.Millisecond))
	case roll < 150 && s.unchanged(key, r.Header.Get("If-None-Match")):
		w.WriteHeader(http.StatusNotModified)
	case roll < 150:
		header.Set("ETag", fmt.Sprintf(`"%d"`, made))
	}
	_, _ = io.WriteString(w, newValue(owner, made, s.content(size))) // the instance may have given up
}

// unchanged reports whether an ETag is newer than the last write to the key's path.
func (s *soak) unchanged(key, etag string) bool {
	made, err := strconv.ParseInt(strings.Trim(etag, `"`), 10, 64)
	applied, written := s.applied.Load(pathOf(key))
	return err == nil && (!written || applied.(instant) < instant(made))
}

func pathOf(key string) string {
	path, _, _ := strings.Cut(key, "?")
	return path
}
