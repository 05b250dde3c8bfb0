package fleet

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/nexcached/nexcached/internal/entry"
)

// A line of the log is its author's signature, one of these, and a text.
const (
	keyChange    = "k"
	prefixChange = "p"
	tagsChange   = "t"
)

// withinPrefix comes between a purge's tags and its prefix. An earlier release takes the
// prefix for more tags, and so drops too much, which is safe.
const withinPrefix = ",\x00"

// purgeChange returns a purge's line, less the signature.
func purgeChange(sel entry.Selector) string {
	switch {
	case sel.Tags == "":
		return prefixChange + sel.Prefix
	case sel.Prefix == "":
		return tagsChange + string(sel.Tags)
	}
	return tagsChange + string(sel.Tags) + withinPrefix + sel.Prefix
}

// All signatures have the same length.
func signature(author uint64) string { return strconv.FormatUint(author|1<<63, 36) }

func (s *Store) writerSignature() string   { return signature(s.author.Load()) }
func (s *Store) importerSignature() string { return signature(s.author.Load() ^ 1) }

// apply drops the near copies that lines of p's log name, and invalidates their guards.
//
// It skips this instance's own changes, whose writers do that themselves, except during
// an import. Otherwise a delete could be missed:
//
//  1. Valkey runs this instance's delete, and a poll passes over its line.
//  2. The import finds its guard valid, since the deleter has yet to get its reply.
//  3. import.lua looks only at the lines after the poll's, and stores the key.
func (s *Store) apply(ctx context.Context, p *partition, lines string) {
	var prefixes []string
	writer, importer, importing := s.writerSignature(), s.importerSignature(), s.imports.Load() > 0
	for line := range strings.SplitSeq(lines, "\n") {
		if line == "" || strings.HasPrefix(line, importer) || !importing && strings.HasPrefix(line, writer) {
			continue
		}
		switch kind, text := line[len(writer):len(writer)+1], line[len(writer)+1:]; kind {
		case keyChange:
			s.dropKey(text)
		case tagsChange:
			tags, prefix, _ := strings.Cut(text, withinPrefix)
			s.dropSelected(entry.Selector{Prefix: prefix, Tags: entry.Tags(tags)})
		case prefixChange:
			if path := entry.PathOf(text); text == path+"?" { // all of a path's queries, which need no scan
				_ = s.near.Invalidate(ctx, []string{path}, entry.Selector{}) // as in dropKey
			} else {
				prefixes = append(prefixes, strings.Clone(text)) // an import's guard may keep it
			}
		}
	}
	if len(prefixes) > 0 {
		s.dropPrefixes(ctx, p, prefixes...)
	}
}

// dropKey removes the near copies of a key that has changed and of its variants, and invalidates their guards.
func (s *Store) dropKey(key string) {
	_, _ = s.near.Delete(context.Background(), key, entry.Condition{}) // only a dump freezes a cache, and a fleet has none
}

// dropSelected is dropKey for a purge.
func (s *Store) dropSelected(sel entry.Selector) {
	_, _ = s.near.Purge(context.Background(), sel) // as in dropKey
}

// A sweep asks for a scan of the near copy.
type sweep struct {
	p        *partition
	prefixes []string
	done     chan struct{}
}

// dropPrefixes is dropKey for p's keys that have any of the prefixes.
func (s *Store) dropPrefixes(ctx context.Context, p *partition, prefixes ...string) {
	done := make(chan struct{})
	s.sweeps <- sweep{p, prefixes, done} // there is room for one from each follower
	select {
	case <-done:
	case <-ctx.Done():
	}
}

// serveSweeps serves all waiting sweeps with one scan, since a purge or a failover
// on a Cluster brings one from each of many partitions.
func (s *Store) serveSweeps(ctx context.Context) {
	for {
		asked := map[*partition]sweep{}
		for len(asked) == 0 || len(s.sweeps) > 0 {
			select {
			case next := <-s.sweeps:
				asked[next.p] = next
			case <-ctx.Done():
				return
			}
		}
		s.near.DeleteFunc(func(key string) bool {
			return slices.ContainsFunc(asked[s.partitionOf(key)].prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
		})
		for _, served := range asked {
			close(served.done)
		}
	}
}
