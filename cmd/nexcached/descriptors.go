package main

import (
	"slices"
	"syscall"

	"github.com/nexcached/nexcached/internal/origin"
)

// otherDescriptors are for listeners, ADMIN_ADDR's connections, connections that are being
// refused, the dump's files, Valkey and the runtime.
const otherDescriptors = 128

// connections returns MAX_CONNECTIONS, or fewer if the limit on open files allows no more.
func (in *instance) connections() int {
	wanted := int(in.cfg.MaxConnections)
	var files syscall.Rlimit // which Go has raised to its hard limit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) != nil {
		return wanted
	}
	limit := int(min(files.Cur, 1<<30))
	allowed := max(limit-otherDescriptors-in.cfg.LoaderCalls(), limit/4)
	if slices.ContainsFunc(in.cfg.Loaders, func(l origin.Loader) bool { return l.Passthrough() }) {
		allowed /= 2 // a stream has a connection to its origin too
	}
	if allowed < wanted {
		in.log.Warn().Int("open_files", limit).Int("connections", allowed).
			Msg("the limit on open files allows fewer connections than NEXCACHED_MAX_CONNECTIONS; raise it with ulimit -n")
	}
	return min(wanted, allowed)
}
