package persist

import (
	"os"

	"golang.org/x/sys/unix"
)

// bootID differs after every start of the machine.
func bootID() (string, error) { return unix.Sysctl("kern.bootsessionuuid") }

func startWriteback(*os.File, int64, int64) {}
