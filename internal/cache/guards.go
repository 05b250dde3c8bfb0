package cache

import "github.com/nexcached/nexcached/internal/lru"

// guards finds the open guards that a change covers, with no scan.
type guards struct {
	byKey   map[string]*Guard                // the newest of each key's open guards
	byOwner [lru.Indexes]map[string]guardSet // those of a path's queries, and of a key's variants
	allKeys []*Guard

	purged purgeLog
}

type guardSet map[*Guard]struct{}

func newGuards(hash func(string) uint64) guards {
	gs := guards{byKey: map[string]*Guard{}, purged: purgeLog{hash: hash}}
	for index := range gs.byOwner {
		gs.byOwner[index] = map[string]guardSet{}
	}
	return gs
}

func (gs *guards) addToOwners(g *Guard) {
	for index := range lru.Indexes {
		if owner, indexed := index.Owner(g.Key); indexed {
			if gs.byOwner[index][owner] == nil {
				gs.byOwner[index][owner] = guardSet{}
			}
			gs.byOwner[index][owner][g] = struct{}{}
		}
	}
}

// close makes a guard invalid, once it has left byKey.
func (gs *guards) close(g *Guard) {
	g.invalid = true
	for index := range lru.Indexes {
		if owner, indexed := index.Owner(g.Key); indexed {
			delete(gs.byOwner[index][owner], g)
			if len(gs.byOwner[index][owner]) == 0 {
				delete(gs.byOwner[index], owner)
			}
		}
	}
}
