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
	*benchmark
	ctx      context.Context
	disk     string // for dumps, logs and sockets
	memory   string // for what a peer would keep on a tmpfs
	origin   *origin
	cleanups []func()
}

func newRig(ctx context.Context, b *benchmark) (*rig, error) {
	r := &rig{benchmark: b, ctx: ctx}
	var diskErr, memoryErr, originErr error
	r.disk, diskErr = r.folder(os.TempDir())
	r.memory, memoryErr = r.folder(b.tmpfs)
	r.origin, originErr = startOrigin(r)
	if err := errors.Join(diskErr, memoryErr, originErr); err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

func (r *rig) onClose(cleanup func()) { r.cleanups = append(r.cleanups, cleanup) }

func (r *rig) close() {
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
}

func (r *rig) folder(parent string) (string, error) {
	dir, err := os.MkdirTemp(parent, "nexcached-bench-")
	r.onClose(func() { remove(dir) })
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
