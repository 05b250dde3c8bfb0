package stats

import (
	"fmt"
	"hash/maphash"
	"iter"
	"net/textproto"
	"slices"
	"strings"
	"sync"
)

const (
	// rememberedHashes is the size of each of a headerMeter's two generations.
	rememberedHashes = 1500
	// A load is blamed on this many headers at most, and a longer name is cut.
	maxBlamed, maxHeaderName = 4, 64
)

// callerWords are in the names of headers that say who the caller is. To ignore such a
// header would give one caller another's reply.
var callerWords = []string{
	"auth", "cookie", "token", "key", "secret", "session", "credential", "password", "jwt", "cert",
	"user", "email", "account", "tenant", "customer", "client", "org", "role", "caller", "principal", "identity",
}

func namesCaller(header string) bool {
	header = strings.ToLower(header)
	return header != "idempotency-key" && slices.ContainsFunc(callerWords, func(word string) bool { return strings.Contains(header, word) })
}

// A headerMeter finds the request headers that made a load necessary. It remembers
// seeded hashes, and never a value.
type headerMeter struct {
	seed maphash.Seed

	mu           sync.Mutex
	newer, older map[uint64]bool
}

// blame notes the load of a variant. If the same caller had the key loaded a short while
// ago, it returns the other headers whose values are new. If only other callers had, it
// returns the headers that name the caller.
func (m *headerMeter) blame(key string, identity iter.Seq2[string, string]) (blamed []string) {
	keyHash := maphash.String(m.seed, key)
	callerHash := keyHash
	var callerHeaders []string
	for name, value := range identity {
		if namesCaller(name) {
			callerHash += m.hash(keyHash, name, value) // a sum, so that their order doesn't matter
			callerHeaders = appendName(callerHeaders, name)
		}
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	// Only between loads: a stable header would look new if it were forgotten before its key.
	if m.newer == nil || len(m.newer) >= rememberedHashes {
		m.older, m.newer = m.newer, map[uint64]bool{}
	}
	for name, value := range identity {
		if namesCaller(name) {
			continue
		}
		known := m.remember(m.hash(callerHash, name, value))
		if !known {
			blamed = appendName(blamed, name)
		}
	}
	callerKnown := m.remember(^callerHash) // which differs from keyHash, for no caller too
	keyKnown := m.remember(keyHash)
	switch {
	case callerKnown:
		return blamed
	case keyKnown:
		return callerHeaders
	}
	return nil
}

func (m *headerMeter) hash(scope uint64, name, value string) uint64 {
	return maphash.Comparable(m.seed, [...]uint64{scope, maphash.String(m.seed, strings.ToLower(name)), maphash.String(m.seed, value)})
}

// remember reports whether the hash was remembered already.
func (m *headerMeter) remember(hash uint64) bool {
	known := m.newer[hash] || m.older[hash]
	m.newer[hash] = true
	return known
}

// appendName adds a copy of a header's name, unless it is there or there are enough.
func appendName(names []string, name string) []string {
	name = textproto.CanonicalMIMEHeaderKey(name[:min(len(name), maxHeaderName)])
	if len(names) == maxBlamed || slices.Contains(names, name) {
		return names
	}
	return append(names, strings.Clone(name))
}

// A header is reported from this many of a loader's recent loads, and these shares of the reads.
const (
	enoughBlame                  = 16
	varyingShare, newCallerShare = 0.1, 0.5
)

// varyingHeaders names the headers that keep hits from happening.
func (s *Snapshot) varyingHeaders() (found []Finding) {
	for _, l := range s.Loaders {
		if names, missShare := l.blamedHeaders(false, varyingShare); len(names) > 0 {
			found = append(found, causeOfMisses("varying-header", missShare, fmt.Sprintf(
				"Reads of %s miss (%s of reads) because they bring a new %s each time. If neither the reply nor the right "+
					"to read it depends on that, add %s to %s.",
				s.nameOf(&l), percent(missShare), strings.Join(names, " and "), strings.Join(names, ","), l.setting("IGNORE_HEADERS"))))
		}
		if names, missShare := l.blamedHeaders(true, newCallerShare); len(names) > 0 {
			found = append(found, causeOfMisses("new-callers", missShare, fmt.Sprintf(
				"Reads of %s miss (%s of reads) because they bring a new %s, and no caller gets another's reply. "+
					"If one caller renews it for each request, have it use the same one for longer.",
				s.nameOf(&l), percent(missShare), strings.Join(names, " and "))))
		}
	}
	return found
}

// blamedHeaders returns those of the headers that name the caller, or of the others, that
// are blamed for at least a share of the reads, and the largest such share.
func (l *Loader) blamedHeaders(ofCaller bool, least float64) (names []string, largest float64) {
	var suspects []string
	for _, c := range l.variants.calls {
		suspects = append(suspects, c.blamed...)
	}
	slices.Sort(suspects)
	for _, name := range slices.Compact(suspects) {
		missShare := l.variants.shareOfReads(enoughBlame, func(c call) bool { return slices.Contains(c.blamed, name) })
		if namesCaller(name) == ofCaller && missShare >= least {
			names, largest = append(names, name), max(largest, missShare)
		}
	}
	return names, largest
}
