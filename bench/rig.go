package main

import (
	"context"
	"embed"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/template"
)

//go:embed conf
var confFiles embed.FS

var templates = template.Must(template.ParseFS(confFiles, "conf/*"))

// A rig owns all that one row starts. Closing it, or ending its context, stops everything.
type rig struct {
	ctx      context.Context
	kinds    []corpus // of documents, from the shortest to the longest
	memory   string   // a folder for what a peer would keep on a tmpfs
	origin   *origin
	cleanups []func()
}

// run measures a row on a rig of its own.
func (w row) run(ctx context.Context, kinds []corpus) (results []result, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, *rowTimeout, errors.New("stopped by -timeout"))
	defer cancel()
	r := &rig{ctx: ctx, kinds: kinds}
	defer r.close()
	if r.memory, err = r.folder(*tmpfs); err != nil {
		return nil, err
	}
	if r.origin, err = startOrigin(r); err != nil {
		return nil, err
	}
	results, err = w.measure(r)
	return results, errors.Join(context.Cause(ctx), err)
}

func (r *rig) onClose(cleanup func()) { r.cleanups = append(r.cleanups, cleanup) }

func (r *rig) close() {
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
}

func (r *rig) folder(parent string) (string, error) {
	dir, err := os.MkdirTemp(parent, "nexcached-bench-")
	r.onClose(func() { _ = os.RemoveAll(dir) })
	return dir, err
}

// confValues are what the files in conf/ refer to.
type confValues struct {
	Listen, Port, Socket, Origin, Cert string
	Sendfile, Misses, Variants         bool
}

// render fills in a file of conf/ and returns the path of the result.
func (r *rig) render(name string, values confValues) (string, error) {
	var text strings.Builder
	if err := templates.ExecuteTemplate(&text, name, values); err != nil {
		return "", err
	}
	path := filepath.Join(r.memory, name)
	return path, os.WriteFile(path, []byte(text.String()), 0o600)
}

// listen returns a listener on loopback that closes with the rig.
func (r *rig) listen() (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(r.ctx, "tcp", "127.0.0.1:0")
	if err == nil {
		r.onClose(func() { _ = listener.Close() })
	}
	return listener, err
}
