package fleet

import (
	"embed"

	"github.com/valkey-io/valkey-go"
)

//go:embed lua/*.lua
var lua embed.FS

// A script is one atomic step on a partition.
type script struct {
	*valkey.Lua
	source string
}

// With a "#!lua" line, Valkey refuses a script before its first step wherever it
// would refuse a write: on a replica, and on a primary that has lost the replicas
// it must have. So neither can grant a lease or serve a read.
const (
	grows    = "#!lua\n"
	whenFull = "#!lua flags=allow-oom\n" // runs even if Valkey is out of memory
)

type scripts struct{ poll, read, list, put, incr, delete, purge, claim, renew, fill script }

func newScripts() scripts {
	return scripts{
		poll:   newScript(whenFull, "poll"),
		read:   newScript(whenFull, "guard", "read"),
		list:   newScript(whenFull, "guard", "list"),
		put:    newScript(grows, "guard", "put"),
		incr:   newScript(grows, "guard", "incr"),
		delete: newScript(whenFull, "guard", "delete"),
		purge:  newScript(whenFull, "guard", "purge"),
		claim:  newScript(whenFull, "guard", "claim"),
		renew:  newScript(whenFull, "guard", "renew"),
		fill:   newScript(grows, "guard", "fill"),
	}
}

func newScript(source string, files ...string) script {
	for _, name := range append([]string{"partition"}, files...) {
		text, err := lua.ReadFile("lua/" + name + ".lua")
		if err != nil {
			panic(err)
		}
		source += string(text)
	}
	return script{valkey.NewLuaScript(source), source}
}

// flag is a boolean as a script's argument.
func flag(set bool) string {
	if set {
		return "1"
	}
	return ""
}
