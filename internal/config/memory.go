package config

import (
	"cmp"
	"fmt"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/fleet"
	"github.com/nexcached/nexcached/internal/memory"
	"github.com/nexcached/nexcached/internal/persist"
	"github.com/nexcached/nexcached/internal/server"
)

const (
	kib = 1 << 10
	mib = 1 << 20

	leastMemory   = 32 * mib
	defaultMemory = 256 * mib
	largestValue  = 1 << 30
)

// What the parts that can't be counted exactly are allowed. The memory tests in
// e2e hold the process to them.
const (
	programCost = 11*mib + 512*kib // the executable's resident pages
	runtimeCost = 5*mib + 512*kib  // the Go runtime, fixed tables, the compressor, and room for garbage
	margin      = 2 * mib          // for when all are used up and the whole executable is paged in

	// untouchedCost is what the runtime counts against its limit and never makes resident:
	// the profiler's table, and most of its own tables.
	untouchedCost = 4 * mib

	// tlsCost is more of the executable, and the handshakes of connections that are refused.
	tlsCost = 1 * mib
	// idleAtStart is the part of the margin and of the room for garbage that a restore may use.
	idleAtStart = 3 * mib

	// What light traffic needs, so that it borrows nothing.
	requestsShare   = 768 * kib
	transitShare    = 512 * kib
	connectionShare = 4 * kib // for each connection, beside what it holds itself

	// callCost is the least that a loader's call takes, when it comes to borrow.
	callCost = 20 * kib
)

// Shares divide MaxMemory, in bytes.
type Shares struct {
	Cache   cache.Options
	Account memory.Options // but for its Lender
	// Restore is for reading the dump at the start, when no connection uses its share.
	// It holds the longest entry, so a cache that was full comes back whole.
	Restore int
}

// MemoryBound returns MaxMemory or its default. It may be called before Complete.
func (c *Config) MemoryBound() Size {
	if c.MaxMemory != 0 {
		return c.MaxMemory
	}
	limit, err := memlimit.FromCgroup()
	if err != nil { // there is no container, or no limit
		return defaultMemory
	}
	return Size(min(limit, 1<<40) * 85 / 100)
}

func (c *Config) shareMemory() error {
	name, advice := "NEXCACHED_MAX_MEMORY", "a bare number is bytes, and 32MB is less"
	if c.MaxMemory == 0 {
		c.MaxMemory = c.MemoryBound()
		name, advice = name+", by default 85% of the container's limit,", "raise that limit"
	}
	if c.MaxMemory < leastMemory {
		return fmt.Errorf("%s is %s: it must be at least 32MiB; %s", name, c.MaxMemory, advice)
	}
	given := *c
	c.Room = func(maxMemory, longestValue int) int {
		other := given
		other.MaxMemory = Size(maxMemory)
		if maxMemory < leastMemory || other.divide() != nil || int(other.MaxValue) < longestValue {
			return 0
		}
		return other.Memory.Cache.Room()
	}
	return c.divide()
}

// divide sets the defaults that follow from MaxMemory, and the shares.
func (c *Config) divide() error {
	c.MaxValue = cmp.Or(c.MaxValue, defaultMaxValue(c.MaxMemory))
	c.MaxConnections = cmp.Or(c.MaxConnections, defaultConnections(c.MaxMemory))

	total, value := int(c.MaxMemory), int(c.MaxValue)
	runtime := runtimeCost + untouchedCost + total/768
	heap, transit := int(c.MaxConnections)*(server.ConnectionMemory(c.TLSCertFile != "")+connectionShare)+requestsShare, transitShare
	if c.ValkeyURL != "" {
		runtime += fleet.Memory
		heap += fleet.HeapShare
	}
	if c.DumpPath != "" {
		transit = max(transit, persist.LongestText(value)-heap-idleAtStart)
	}
	m := &c.Memory
	m.Restore = transit + heap + idleAtStart

	m.Cache = cache.Options{Capacity: int(c.Capacity), Compression: bool(c.Compression), Reserves: c.Reserve}
	m.Cache.Memory = total - programCost - margin - (runtime - untouchedCost) - heap - transit
	if c.TLSCertFile != "" {
		m.Cache.Memory -= tlsCost
	}
	if c.DumpPath != "" { // two sets of marks exist while a dump is written
		m.Cache.Memory -= 2 * persist.MarksMemory(m.Cache.MaxEntries())
	}
	// The longest value must fit beside what its upload borrows.
	least := max(value+value/8+max(value-transit, 0), mib) + c.LoaderCalls()*callCost
	if m.Cache.Room() < least || value > largestValue {
		return fmt.Errorf("NEXCACHED_MAX_VALUE of %s (at most 1GiB) does not fit in NEXCACHED_MAX_MEMORY of %s beside "+
			"NEXCACHED_MAX_CONNECTIONS of %d and NEXCACHED_LOADER_CONCURRENCY of %d: raise the memory, or lower one of the others",
			c.MaxValue, c.MaxMemory, c.MaxConnections, c.LoaderConcurrency)
	}
	loan := c.maxLoan()
	loanMargin := min((total-leastMemory)/56, 2*mib, max(loan-2*value, 0)/4)
	m.Account = memory.Options{Own: heap + transit, MaxLoan: loan, Margin: loanMargin, Runtime: runtime, LeastHeap: heap}
	m.Account.BodyRoom = max(m.Account.Total()/12, 896*kib)
	return c.Reserve.check(m.Cache.Room(), least)
}

// maxLoan caps what traffic takes of the room for entries. The rest always has room to
// store the longest value.
func (c *Config) maxLoan() int {
	room, value := c.Memory.Cache.Room(), int(c.MaxValue)
	loan := room / 2
	if c.MaxMemory >= 96*mib {
		loan = room / 4
	}
	loan += max(value-int(defaultMaxValue(c.MaxMemory)), 0)
	for _, reserve := range c.Reserve {
		room -= reserve.Size
	}
	return max(min(loan, room-value-value/16), 0) &^ (memory.LoanUnit - 1)
}

func defaultMaxValue(maxMemory Size) Size { return min(maxMemory/16, 64*mib) }

func defaultConnections(maxMemory Size) Count {
	least := 128
	if maxMemory >= 96*mib {
		least = 512
	}
	return Count(min(max(int(2*maxMemory/mib), least), 10_000))
}

// LoaderCalls is the most calls that the loaders can make at once.
func (c *Config) LoaderCalls() int {
	named, shared := 0, 0
	for _, l := range c.Loaders {
		if l.Named {
			named += l.Concurrency
		} else {
			shared = l.Concurrency
		}
	}
	return named + shared
}
