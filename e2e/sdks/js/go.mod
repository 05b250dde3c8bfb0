// Not a Go module. This file keeps `go test ./...` out of node_modules, where some packages ship Go code.
module ignored
