package stats

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// A cause of misses is reported from these shares of the recent reads.
const (
	unstoredShare = 0.1
	expiredShare  = 0.2
	tooSmallShare = 0.05
)

const (
	// A loader is failing if this share of its recent calls failed, or its last call did.
	failingShare = 0.1
	// It stays so for at least this long after its last call.
	failingTime = 5 * time.Minute
	// lowHitRatio is one that needs explaining.
	lowHitRatio = 0.5
	// Fewer calls and reads than these are no pattern.
	enoughCalls, enoughReads = 3, 20
)

// Finding is one sentence of a diagnosis.
type Finding struct {
	Cause string `json:"cause"`
	Level string `json:"level"` // "error", "warning" or "ok"
	Text  string `json:"text"`

	missShare float64 // of recent reads, those that miss for this cause
}

// diagnose sets the Diagnosis and the SizingAdvice. Failures come first, and then the
// causes of misses, the most costly first.
func (s *Snapshot) diagnose() {
	failures := slices.Concat(s.fleetDown(), s.failingLoaders(), s.refusals(), s.oversizedWrites(), s.failingDump())
	causes := slices.Concat(s.unstoredReplies(), s.varyingHeaders(), s.earlyExpiry(), s.tooSmall())
	slices.SortStableFunc(causes, func(a, b Finding) int { return cmp.Compare(b.missShare, a.missShare) })
	s.Diagnosis = append(failures, causes...)
	if len(s.Diagnosis) == 0 {
		s.Diagnosis = []Finding{s.summary()}
	}
	s.SizingAdvice = s.sizingAdvice(s.Diagnosis[0].Level != "ok")
}

func failure(cause, text string) Finding { return Finding{Cause: cause, Level: "error", Text: text} }

func causeOfMisses(cause string, missShare float64, text string) Finding {
	return Finding{Cause: cause, Level: "warning", Text: text, missShare: missShare}
}

func (s *Snapshot) fleetDown() []Finding {
	if s.Fleet == nil || s.Fleet.Reachable {
		return nil
	}
	text := "Valkey is out of reach. Writes are refused, and reads go to the loader"
	if s.Fleet.Error != "" {
		text += ": " + s.Fleet.Error
	}
	return []Finding{failure("fleet-down", text+".")}
}

func (s *Snapshot) failingLoaders() (found []Finding) {
	for _, l := range s.Loaders {
		calls := l.calls.calls
		failed := l.calls.ongoing(func(c call) bool { return c.failed })
		if failed == 0 || time.Since(l.LastErrorAt) >= failingTime && l.LastErrorAt.Before(s.recentSince) {
			continue
		}
		if calls[len(calls)-1].failed || share(failed, len(calls)) >= failingShare {
			found = append(found, failure("loader-failing",
				fmt.Sprintf("Calls to %s are failing (%d of the last %d): %s.", s.nameOf(&l), failed, len(calls), l.LastError)))
		}
	}
	return found
}

// nameOf returns what a sentence calls a loader.
func (s *Snapshot) nameOf(l *Loader) string {
	switch {
	case len(s.Loaders) == 1:
		return "the loader"
	case l.settings.Named || l.Prefix == "":
		return "the " + l.Name + " loader"
	}
	return "the loader for " + l.Prefix
}

func (s *Snapshot) refusals() (found []Finding) {
	if n := s.recent.memoryRefusals; n > 0 {
		found = append(found, failure("refusing", fmt.Sprintf(
			"Requests are refused for want of memory (%d of late): raise NEXCACHED_MAX_MEMORY, or look for slow clients.", n)))
	}
	if n := s.recent.connectionRefusals; n > 0 {
		found = append(found, failure("refusing", fmt.Sprintf(
			"Connections are refused (%d of late): raise NEXCACHED_MAX_CONNECTIONS.", n)))
	}
	return found
}

func (s *Snapshot) oversizedWrites() []Finding {
	if s.recent.oversized == 0 {
		return nil
	}
	return []Finding{failure("too-large", fmt.Sprintf(
		"Writes are refused as too large (%d of late): send less, or raise NEXCACHED_MAX_VALUE, which is %d bytes.", s.recent.oversized, s.maxValue))}
}

func (s *Snapshot) failingDump() []Finding {
	if s.Dump == nil || s.Dump.Error == "" {
		return nil
	}
	return []Finding{failure("dump-failing", "The dump is failing, so a restart would lose entries: "+s.Dump.Error+".")}
}

// forceIfPublic is the remedy for a reply that may be meant for one caller.
const forceIfPublic = "if they are the same for every caller, set %s=true"

// unstoredOutcomes are the outcomes that a change of the origin or a setting would prevent.
var unstoredOutcomes = []struct{ outcome, why, remedy, setting string }{
	{"no-cache", "they say Cache-Control: no-cache", "give them a max-age, or set %s=true", "FORCE_TTL"},
	{"no-lifetime", "they arrive expired, or are for a caller with credentials and name no lifetime", "give them a longer max-age, or set %s=true", "FORCE_TTL"},
	{"no-store", "they say Cache-Control: no-store", forceIfPublic, "FORCE_TTL"},
	{"private", "they say Cache-Control: private", forceIfPublic, "FORCE_TTL"},
	{"set-cookie", "they have Set-Cookie", forceIfPublic, "FORCE_TTL"},
	{"vary", "they say Vary: *", forceIfPublic, "FORCE_TTL"},
	{"not-found", "they are 404s with no lifetime", "to remember those, set %s=30s", "NEGATIVE_TTL"},
	{"status", "their status, such as 202 or 302, comes with no lifetime", "give them a max-age, if they may be used again", ""},
	{"streamed", "they are event streams, or too large", "to store large ones, raise %s", "MAX_VALUE"},
	{"errors", "they are GraphQL replies with errors", "mend the queries, or what they fail on", ""},
	{"rejected", "they are 4xx refusals", "check the keys that callers ask for, and the loader's credentials", ""},
	{"tags", "their tags can't be kept", "send at most 256, in UTF-8", ""},
	{"unavailable", "the cache could not take them", "look in the log for the cause", ""},
}

func (s *Snapshot) unstoredReplies() (found []Finding) {
	for _, l := range s.Loaders {
		for _, u := range unstoredOutcomes {
			missShare := l.shareOf(u.outcome)
			if missShare < unstoredShare {
				continue
			}
			remedy := u.remedy
			if u.setting != "" {
				remedy = fmt.Sprintf(remedy, l.setting(u.setting))
			}
			found = append(found, causeOfMisses("not-stored", missShare, fmt.Sprintf(
				"Replies of %s aren't stored (%s of reads), because %s: %s.", s.nameOf(&l), percent(missShare), u.why, remedy)))
		}
	}
	return found
}

// shareOf returns the share of recent reads that led to a call with the outcome.
func (l *Loader) shareOf(outcome string) float64 {
	return l.calls.shareOfReads(enoughCalls, func(c call) bool { return c.outcome == outcome })
}

func (s *Snapshot) earlyExpiry() []Finding {
	missShare := share(min(s.recent.expiredReads, s.recent.misses), s.recent.reads())
	if missShare < expiredShare || s.recent.reads() < enoughReads {
		return nil
	}
	remedy := "raise NEXCACHED_TTL, or the ttl that they are written with"
	if s.Loads > 0 {
		remedy = "raise the origin's max-age or, if it sends none, NEXCACHED_TTL"
	}
	for _, l := range s.Loaders {
		if l.shareOf("revalidated") >= missShare/2 {
			remedy = "the origin then finds them unchanged, so give them a longer max-age without no-cache, or set " + l.setting("FORCE_TTL") + "=true"
		}
	}
	return []Finding{causeOfMisses("expiring", missShare, fmt.Sprintf(
		"Entries expire before they are read again (%s of reads): %s.", percent(missShare), remedy))}
}

func (s *Snapshot) tooSmall() []Finding {
	larger, gain := s.largerSize()
	gain = min(gain, 1-s.latestHitRatio) // the traffic may have come to fit
	switch {
	case gain < tooSmallShare || s.Evictions == 0 || s.recent.reads() == 0:
		return nil
	case s.lags():
		return []Finding{causeOfMisses("too-small", gain, "The cache may be too small. "+s.lagNotice())}
	}
	return []Finding{causeOfMisses("too-small", gain, "The cache is too small: "+s.growthAdvice(larger)+s.earlyNotice())}
}

// summary is the finding when no failure and no cause of misses stands out.
func (s *Snapshot) summary() Finding {
	reads := s.recent.reads()
	hitRatio := share(s.recent.hits, reads)
	switch {
	case s.Entries == 0 && s.Hits == 0 && s.Loads == 0 && reads < enoughReads:
		return Finding{Cause: "empty", Level: "ok", Text: "This instance holds nothing yet."}
	case reads == 0:
		return Finding{Cause: "well", Level: "ok", Text: "All is well, and there have been no reads of late."}
	case reads < enoughReads:
		return Finding{Cause: "well", Level: "ok", Text: fmt.Sprintf("All is well, with few reads of late: %d of %d hit.", s.recent.hits, reads)}
	case hitRatio < lowHitRatio && s.Fleet == nil && s.lags() && s.latestHitRatio >= lowHitRatio:
		return Finding{Cause: "well", Level: "ok", Text: fmt.Sprintf("All is well: %s of the latest reads hit.", percent(s.latestHitRatio))}
	case hitRatio >= lowHitRatio:
		return Finding{Cause: "well", Level: "ok", Text: fmt.Sprintf("All is well: %s of recent reads hit.", percent(hitRatio))}
	}
	why := "their keys are read for the first time, were deleted, or are never stored"
	if s.recent.evictions > 0 {
		why = "their keys are seldom read twice, or need more than eight times the room"
	}
	return causeOfMisses("new-keys", 1-hitRatio, fmt.Sprintf("Most reads miss (%s): %s.", percent(1-hitRatio), why)+s.earlyNotice())
}
