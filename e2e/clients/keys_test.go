package clients

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

// The one table of keys, for the server and every client.
var (
	// The server takes these, and the clients store them as they are.
	plainKeys = []string{
		"a b+c%2F?d#e&f", "é😀\u2028\ufeff\ufffd", "...", "a./.b", "__proto__", "a;b\\c", strings.Repeat("é", 2048),
		// A proxy could turn each of these into its neighbour.
		"/a//b/", "a/b/", "page/https://example.test/a", "page/https:/example.test/a",
		"files?path=a/../b", "b", "files?path=a/./c&d=+ e", "a/..?q", "q?/..",
	}
	// The server refuses these, and the clients hash them. Each keeps the prefix beside it.
	refusedKeys = map[string]string{
		"": "", ".": ".", "..": "..", "a/../b": "a/..", "a/../c": "a/..", "a/./b/..": "a/.", "a/../b?q": "a/..",
		"sql/SELECT 1\nFROM t": "sql/SELECT 1", "a/..\n": "a/..", "a//b?c=/../d\n": "a//b?c=/../d",
		"nul\x00": "nul", "del\x7f": "del", "c1\u0085": "c1",
		strings.Repeat("k", 4097):       strings.Repeat("k", 512),
		"k" + strings.Repeat("😀", 1024): "k" + strings.Repeat("😀", 127),
	}
	// The server takes this one, but the clients hash it, or it could pass for the hash of another.
	markedKey = "a#sha256:b"
)

// storedKeys returns every key of the table, with what the clients store it as.
func storedKeys() map[string]string {
	hash := func(key string) string { return fmt.Sprintf("#sha256:%x", sha256.Sum256([]byte(key))) }
	stored := map[string]string{markedKey: markedKey + hash(markedKey)}
	for _, key := range plainKeys {
		stored[key] = key
	}
	for key, prefix := range refusedKeys {
		stored[key] = prefix + hash(key)
	}
	return stored
}

func TestTheServerRefusesJustTheKeysThatClientsHash(t *testing.T) {
	t.Parallel()
	in := harness.Start(t, nil)
	for key, stored := range storedKeys() {
		status := http.StatusNotFound
		if _, refused := refusedKeys[key]; refused {
			status = http.StatusBadRequest
		}
		in.Get("/keys/" + url.PathEscape(key)).Want(status)
		in.Get("/keys/" + url.PathEscape(stored)).Want(http.StatusNotFound)
	}
}

// anyStringIsAKey is a step of the scenario. It reads each key by its path and in a batch, which a proxy treats differently.
func (s *scene) anyStringIsAKey() {
	keys := slices.Collect(maps.Keys(storedKeys()))
	values := map[string]string{}
	for i, key := range keys {
		values[key] = strconv.Itoa(i)
		s.first.do(command{Op: "set", Key: key, Value: values[key]}).wantResult(nil)
	}
	for key, stored := range storedKeys() {
		s.second.do(command{Op: "get", Key: key, Consistent: true}).wantResult(values[key])
		s.second.do(command{Op: "getOrLoad", Key: key}).wantResult(values[key])
		s.instances[0].Get("/keys/" + url.PathEscape(stored)).WantValue(strconv.Quote(values[key]))
	}
	s.second.do(command{Op: "getMany", Keys: keys, Consistent: true}).wantResult(values)
	s.first.do(command{Op: "purge", Prefix: new("sql/SELECT 1\n")}).want("error", "purge by tag")
	s.first.do(command{Op: "purge", Prefix: new("sql/")}).wantResult(1)
	s.first.do(command{Op: "purge", Prefix: new("files?path=a/./")}).wantResult(1)
	s.first.do(command{Op: "delete", Keys: keys}).wantResult(len(keys) - 2)
	for _, key := range keys {
		s.second.do(command{Op: "get", Key: key, Consistent: true}).wantResult(nil)
	}
}
