package stats

import (
	"fmt"
	"math"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/nexcached/nexcached/internal/sizing"
)

const (
	mib = 1 << 20
	// largestCharted is the largest factor in Snapshot.Sizing.
	largestCharted = 4
	// enoughSamples is the number of sampled reads from which the curve is trusted.
	enoughSamples = 500
	// curveError is a difference in hit ratio that is within the error of the curve.
	curveError = 0.02
	// lagMargin is the distance from the latest reads' hit ratio at which the curve is said to lag.
	lagMargin = 0.12
	// earlyAge is the uptime until which advice is called early.
	earlyAge = 10 * time.Minute
)

var multiples = map[float64]string{0.25: "a quarter of", 0.5: "half", 2: "twice", 4: "four times", 8: "eight times"}

// Size is the hit ratio that recent traffic would have had with Factor times the room,
// and the settings that give that room. A setting that can stay as it is, is zero. Both
// are zero if no setting gives so little room.
type Size struct {
	Factor    float64 `json:"factor"`
	HitRatio  float64 `json:"hit_ratio"`
	MaxMemory int     `json:"max_memory,omitzero"`
	Capacity  int     `json:"capacity,omitzero"`
}

// setSizing turns the curve's factors into settings.
func (s *Snapshot) setSizing(curve sizing.Curve, maxEntries int, room func(maxMemory int) int) {
	s.SizingSamples, s.latestHitRatio = curve.Samples, curve.Latest
	memoryUsed := share(s.Bytes, s.MaxBytes)
	capacityBinds := s.Capacity == maxEntries && share(s.Entries, s.Capacity) >= memoryUsed
	s.SizingLimit = "memory"
	if capacityBinds {
		s.SizingLimit = "capacity"
	}
	roomNow := float64(room(s.MaxMemory))
	for i, factor := range sizing.Factors {
		size := Size{Factor: factor, HitRatio: curve.HitRatios[i]}
		// The limit that doesn't bind now is raised too, if it would then.
		if capacityBinds || s.Capacity > 0 && float64(s.Entries)*factor > float64(s.Capacity) {
			size.Capacity = int(math.Ceil(float64(s.Capacity) * factor))
		}
		switch {
		case !capacityBinds && factor == 1:
			size.MaxMemory = s.MaxMemory
		case !capacityBinds:
			size.MaxMemory = memoryFor(int(roomNow*factor), room)
		case memoryUsed*factor > 1:
			size.MaxMemory = memoryFor(int(roomNow*memoryUsed*factor), room)
		}
		s.sizes = append(s.sizes, size)
		if factor <= largestCharted {
			s.Sizing = append(s.Sizing, size)
		}
	}
}

// memoryFor returns the least MAX_MEMORY, in whole MiB, that leaves the wanted room. It
// returns zero if the least that the process starts with leaves clearly more.
func memoryFor(wanted int, room func(maxMemory int) int) int {
	const most = 1 << 24 // MiB
	memory := mib * sort.Search(most, func(n int) bool { return n > 0 && room(n*mib) >= max(wanted, 1) })
	if room(memory) > wanted+2*mib {
		return 0
	}
	return memory
}

// settings returns the variables to set, as they would be typed.
func (size Size) settings() string {
	var settings []string
	if size.Capacity > 0 {
		settings = append(settings, fmt.Sprintf("NEXCACHED_CAPACITY=%d", size.Capacity))
	}
	if size.MaxMemory > 0 {
		settings = append(settings, fmt.Sprintf("NEXCACHED_MAX_MEMORY=%dMiB", size.MaxMemory/mib))
	}
	return strings.Join(settings, " and ")
}

func (s *Snapshot) currentSize() Size {
	return s.sizes[slices.IndexFunc(s.sizes, func(size Size) bool { return size.Factor == 1 })]
}

// smallestNear returns the smallest size that can be set and does about as well as goal.
func (s *Snapshot) smallestNear(goal Size) Size {
	for _, size := range s.sizes {
		if goal.HitRatio-size.HitRatio < curveError && size.settings() != "" {
			return size
		}
	}
	return goal
}

// largerSize returns the size to grow to, and the hit ratio that it would add. That is
// the smallest that brings most of what there is to gain, since each step doubles the cost.
func (s *Snapshot) largerSize() (Size, float64) {
	current, largest := s.currentSize(), s.sizes[len(s.sizes)-1]
	possible := largest.HitRatio - current.HitRatio
	latestMisses := 1 - s.latestHitRatio // the traffic may have come to fit
	if s.SizingSamples < enoughSamples || min(possible, latestMisses) < curveError {
		return current, 0
	}
	i := slices.IndexFunc(s.sizes, func(size Size) bool { return size.HitRatio-current.HitRatio >= possible*2/3 })
	return s.sizes[i], s.sizes[i].HitRatio - current.HitRatio
}

// lags reports whether the curve still describes traffic that is over.
func (s *Snapshot) lags() bool {
	return s.SizingSamples >= enoughSamples && math.Abs(s.latestHitRatio-s.currentSize().HitRatio) > lagMargin
}

func (s *Snapshot) lagNotice() string {
	return fmt.Sprintf("The estimate lags behind a change in the traffic: it starts from a %s of %s, and the latest reads have %s.",
		s.curveName(), percent(s.currentSize().HitRatio), percent(s.latestHitRatio))
}

// growthAdvice is a sentence on what the larger size would bring.
func (s *Snapshot) growthAdvice(larger Size) string {
	return fmt.Sprintf("%s (%s the room) would raise the %s from %s to %s.",
		larger.settings(), multiples[larger.Factor], s.curveName(), percent(s.currentSize().HitRatio), percent(larger.HitRatio))
}

// curveName says what the curve estimates. In a fleet, a miss here may be a hit in Valkey.
func (s *Snapshot) curveName() string {
	if s.Fleet != nil {
		return "near hit ratio"
	}
	return "hit ratio"
}

// sizingAdvice says what the curve suggests, and how far that can be trusted.
func (s *Snapshot) sizingAdvice(hasProblem bool) string {
	if s.SizingSamples < enoughSamples {
		return "Too few reads so far to say what size suits this traffic."
	}
	if s.lags() {
		return s.lagNotice()
	}
	return s.readCurve(hasProblem) + s.earlyNotice()
}

// earlyNotice follows a judgement that first reads, which miss at any size, may still distort.
func (s *Snapshot) earlyNotice() string {
	if s.UptimeSeconds >= earlyAge.Seconds() {
		return ""
	}
	return " It is early to say: the instance has just started."
}

// readCurve tells only a cache without a problem to shrink: a curve that is flat because
// of some other problem says nothing of the room that is needed.
func (s *Snapshot) readCurve(hasProblem bool) string {
	if larger, gain := s.largerSize(); gain > 0 {
		return s.growthAdvice(larger)
	}
	current := s.currentSize()
	if hasProblem || current.HitRatio < lowHitRatio {
		return "Up to eight times the room would gain little."
	}
	smaller := s.smallestNear(current)
	if smaller.Factor == 1 {
		return "The size is about right: more room would gain little."
	}
	advice := fmt.Sprintf("%s (%s the room) would do about as well, with a %s of %s",
		smaller.settings(), multiples[smaller.Factor], s.curveName(), percent(smaller.HitRatio))
	fullness := max(share(s.Bytes, s.MaxBytes), share(s.Entries, s.Capacity))
	if fullness > smaller.Factor && s.Loads == 0 && s.Fleet == nil {
		return advice + ", if callers store again what they miss."
	}
	return advice + "."
}

func percent(ratio float64) string { return fmt.Sprintf("%.0f%%", 100*ratio) }
