package readthrough

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/memory"
	"github.com/nexcached/nexcached/internal/origin"
)

// Write sends a request on that may change something, and drops what it may have outdated.
// The key has a loader.
func (r *Reader) Write(ctx context.Context, req *origin.Request) (Result, error) {
	c := call{Request: *req, loader: r.loaderOf(req.Key)}
	reply, result := r.pass(ctx, &c, "write")
	result.Forward = "method"
	if !mayHaveChanged(req, &result) {
		return result.Result, result.err
	}
	paths, groups := outdated(c.loader.Settings, req.Key, reply)
	invalidate := func() error { return r.store.Invalidate(context.Background(), paths, groups) }
	if err := invalidate(); err != nil {
		result.Release()
		return result.Result, &origin.Error{Reason: "the write was sent on, but the cache could not drop what it outdates: " + err.Error()}
	}
	if result.Rest != nil && (result.Length < 0 || req.Upload != nil) {
		result.Rest = &earlyReply{Body: result.Rest, left: result.Length, invalidate: sync.OnceValue(invalidate)}
	}
	return result.Result, result.err
}

// An earlyReply is the body of a write's reply whose head may have come before the write's effect:
//
//  1. The head comes, and the entries are dropped.
//  2. Another caller's read loads the old value again.
//  3. The write takes effect, and the body ends.
//
// So the entries are dropped once more, before the caller has the body's end.
type earlyReply struct {
	origin.Body
	to         io.Writer
	left       int64 // negative if it is not known
	invalidate func() error
}

func (b *earlyReply) Stream(ctx context.Context, to io.Writer, flush func()) error {
	b.to = to
	if err := b.Body.Stream(ctx, b, flush); err != nil {
		return err
	}
	return b.invalidate()
}

func (b *earlyReply) Write(p []byte) (int, error) {
	if b.left == int64(len(p)) {
		if err := b.invalidate(); err != nil {
			return 0, err
		}
	}
	b.left -= int64(len(p))
	return b.to.Write(p)
}

func (b *earlyReply) Close() error { return errors.Join(b.Body.Close(), b.invalidate()) }

func mayHaveChanged(req *origin.Request, result *outcome) bool {
	failure, fromOrigin := errors.AsType[*origin.Error](result.err)
	unsent := fromOrigin && failure.Unsent || errors.Is(result.err, memory.ErrBusy)
	refused := result.ForwardStatus >= http.StatusBadRequest && result.ForwardStatus < http.StatusInternalServerError
	return req.Method != http.MethodOptions && !refused && !unsent
}

// outdated returns what a write to key may have changed: its path and that path's parent,
// and what the reply names. Reply may be nil.
func outdated(l *origin.Loader, key string, reply *origin.Reply) (paths []string, groups entry.Selector) {
	path := strings.TrimSuffix(entry.PathOf(key), "/")
	paths = appendSpellings(make([]string, 0, 4), l, path)
	paths = appendSpellings(paths, l, path[:max(strings.LastIndexByte(path, '/'), 0)])
	if reply == nil {
		return paths, groups
	}
	for name, value := range reply.Origin.Headers.All {
		if name != "Location" && name != "Content-Location" {
			continue
		}
		if named, _, under := l.KeyOf(key, value); under {
			paths = appendSpellings(paths, l, strings.TrimSuffix(entry.PathOf(named), "/"))
		}
	}
	return paths, entry.Selector{Prefix: l.Prefix, Tags: reply.Invalidates}
}

// appendSpellings appends the keys under which a path may be cached, each with and without a final slash.
func appendSpellings(paths []string, l *origin.Loader, path string) []string {
	prefix := path[:min(len(l.Prefix), len(path))] // a parent may be shorter
	for _, spelling := range origin.Spellings(path[len(prefix):]) {
		for _, key := range [...]string{prefix + spelling, prefix + spelling + "/"} {
			if strings.HasPrefix(key, l.Prefix) && len(key) <= entry.MaxKey && !slices.Contains(paths, key) {
				paths = append(paths, key)
			}
		}
	}
	return paths
}
