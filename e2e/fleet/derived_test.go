package fleet

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
)

// A chain is four keys with one tag and one prefix. The loader reads the first from its source.
// Each other is made from the one before, by the loader or under a lease in turn.
const chainLength = 4

type chain struct {
	name string
	// hop is how many instances on the inner read goes, from the one that asked for the value.
	hop    int
	change func(c *chain, in instance)
	levels [chainLength]history
}

func (c *chain) key(level int) string { return fmt.Sprintf("%s/%d", c.name, level) }

func leased(level int) bool { return level == 2 }

// removals are the ways to remove all of a chain.
var removals = map[string]func(*chain, instance){
	"tag":    func(c *chain, in instance) { in.Delete("/keys?tag=" + c.name).Want(http.StatusOK) },
	"prefix": func(c *chain, in instance) { in.Delete("/keys?prefix=" + c.name).Want(http.StatusOK) },
	"batch": func(c *chain, in instance) {
		in.Post("/batch/delete", batch("keys", `"`+c.name+`/%d"`, chainLength)).Want(http.StatusOK)
	},
	"deletes": func(c *chain, in instance) {
		for level := range chainLength {
			in.Delete("/keys/" + c.key(level))
		}
	},
}

// A chainChecker is a checker for values that are computed from other values.
type chainChecker struct {
	t         *testing.T
	instances []instance
	chains    map[string]*chain
	mu        sync.Mutex
}

// checkChains changes each chain twice, while it is read at every instance.
func checkChains(t *testing.T, url string) {
	c := &chainChecker{t: t, chains: map[string]*chain{}}
	for way, change := range removals {
		for hop := range 2 {
			name := way + strconv.Itoa(hop)
			c.chains[name] = &chain{name: name, hop: hop, change: change}
			for level := range chainLength {
				c.chains[name].levels[level] = history{writes: []write{{}}, derived: level > 0}
			}
		}
	}
	loader := harness.NewLoader(t, c.serve)
	for via := range 3 {
		env := harness.Env{"MAX_MEMORY": "32MiB", "LOADER_URL": fmt.Sprintf("%s/%d/{+key}", loader.URL, via), "LOADER_TIMEOUT": "40s"}
		c.instances = append(c.instances, join(t, url, env))
	}
	var traffic sync.WaitGroup
	for _, ch := range c.chains {
		traffic.Go(func() {
			c.readAll(ch)
			for via := range 2 {
				c.change(ch, via)
				for changed, last := time.Now(), false; !last; time.Sleep(rand.N(60 * time.Millisecond)) {
					last = time.Since(changed) > maxLag+maxLag/4
					c.readAll(ch)
				}
			}
		})
	}
	traffic.Wait()

	var broken []string
	for _, ch := range c.chains {
		for level := range ch.levels {
			outdated, _ := ch.levels[level].outdated(ch.key(level))
			broken = append(broken, outdated...)
		}
	}
	reportOutdated(t, broken)
}

func (c *chainChecker) change(ch *chain, via int) {
	c.mu.Lock()
	version := len(ch.levels[0].writes)
	for level := range ch.levels {
		ch.levels[level].writes = append(ch.levels[level].writes, write{})
	}
	c.mu.Unlock()
	ch.change(ch, c.instances[via])
	c.mu.Lock()
	defer c.mu.Unlock()
	for level := range ch.levels {
		ch.levels[level].writes[version] = write{via: via, acknowledged: time.Now()}
	}
}

// readAll reads each level at each instance, from the top, so that misses nest.
func (c *chainChecker) readAll(ch *chain) {
	for level := chainLength - 1; level >= 0; level-- {
		for via := range c.instances {
			c.read(ch, level, via)
		}
	}
}

func (c *chainChecker) read(ch *chain, level, via int) (version string) {
	r, in, target := read{via: via, began: time.Now()}, c.instances[via], "/keys/"+ch.key(level)
	if leased(level) {
		target += "?lease=20s"
	}
	reply := in.Get(target)
	if token := reply.Header.Get("Lease"); token != "" {
		version = c.compute(ch, level, via)
		in.Put("/keys/"+ch.key(level), version, "Lease: "+token, "Cache-Tag: "+ch.name)
		return version
	}
	var err error
	if r.version, err = strconv.Atoi(reply.Want(http.StatusOK).Body); err != nil {
		c.t.Errorf("%v, want a version", reply)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	ch.levels[level].reads = append(ch.levels[level].reads, r)
	return reply.Body
}

func (c *chainChecker) compute(ch *chain, level, via int) (version string) {
	if level > 0 {
		return c.read(ch, level-1, (via+ch.hop)%len(c.instances))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return strconv.Itoa(len(ch.levels[0].writes) - 1)
}

// serve is the loader, at /INSTANCE/CHAIN/LEVEL.
func (c *chainChecker) serve(w http.ResponseWriter, r *http.Request) {
	parts := strings.Split(r.URL.Path, "/")
	via, _ := strconv.Atoi(parts[1])
	level, _ := strconv.Atoi(parts[3])
	harness.Respond(http.StatusOK, c.compute(c.chains[parts[2]], level, via), "Cache-Tag: "+parts[2])(w, r)
}

func TestNoValueOutlivesTheOneItWasMadeFrom(t *testing.T) {
	checkChains(t, harness.StartValkey(t, harness.ValkeyServer).URL())
}

func TestNoValueOutlivesTheOneItWasMadeFromOnACluster(t *testing.T) {
	harness.Slow(t)
	checkChains(t, startCluster(t, harness.ValkeyServer).url())
}
