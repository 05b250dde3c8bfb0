//go:build profile

package main

import (
	"os"
	"runtime/pprof"
	"time"
)

// profiles is a folder, which the linker sets.
var profiles string

// With this tag the program profiles itself, for `make profile`. It writes a file each
// second, since the benchmark kills it.
func init() {
	go func() {
		for {
			file, err := os.CreateTemp(profiles, "*.pprof")
			if err != nil || pprof.StartCPUProfile(file) != nil {
				return
			}
			time.Sleep(time.Second)
			pprof.StopCPUProfile()
			_ = file.Close()
		}
	}()
}
