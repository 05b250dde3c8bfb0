package fleet

import (
	"embed"
	"strings"

	"github.com/valkey-io/valkey-go"
)

//go:embed lua
var lua embed.FS

// A script is one atomic step on a partition.
type script struct {
	*valkey.Lua
	source string
}

// With a "#!lua" line, Valkey refuses a script before its first step wherever it
// would refuse a write: on a replica, and on a primary that has lost the replicas
// it must have. So neither can answer a poll or serve a read.
const (
	needsRoom = "#!lua\n"
	whenFull  = "#!lua flags=allow-oom\n" // runs even if Valkey is out of memory
)

// Lua makes a script's functions anew on each run, so each takes only the files that it uses.
var (
	checkScript   = newScript(whenFull, "check", "")
	pollScript    = newScript(whenFull, "poll", "header log")
	reclaimScript = newScript(whenFull, "reclaim", "header epoch log variants find save")
	readScript    = newScript(whenFull, "read", "header epoch log variants find")
	touchScript   = newScript(whenFull, "touch", "header epoch log variants find save")
	listScript    = newScript(whenFull, "list", "header epoch log variants find select")
	putScript     = newScript(needsRoom, "put", "header epoch log variants find save removals claims")
	importScript  = newScript(needsRoom, "import", "header epoch log variants find save removals claims")
	incrScript    = newScript(needsRoom, "incr", "header epoch log variants find save")
	deleteScript  = newScript(whenFull, "delete", "header epoch log variants find removals")
	purgeScript   = newScript(whenFull, "purge", "header epoch log variants find select removals")
	claimScript   = newScript(whenFull, "claim", "header epoch log variants find removals claims")
	leaseScript   = newScript(needsRoom, "claim", "header epoch log variants find removals claims")
	extendScript  = newScript(whenFull, "extend", "header epoch log variants find removals claims")
	holdsScript   = newScript(whenFull, "holds", "header epoch log variants find removals claims")
	commitScript  = newScript(needsRoom, "commit", "header epoch log variants find save removals claims")
)

func newScript(flags, name, libraries string) script {
	parts := []string{flags}
	for library := range strings.FieldsSeq(libraries) {
		parts = append(parts, readLua("lib/"+library))
	}
	source := strings.Join(append(parts, readLua(name)), "")
	return script{valkey.NewLuaScript(source), source}
}

func readLua(name string) string {
	text, err := lua.ReadFile("lua/" + name + ".lua")
	if err != nil {
		panic(err)
	}
	return string(text)
}

// flag is a boolean as a script's argument.
func flag(set bool) string {
	if set {
		return "1"
	}
	return ""
}
