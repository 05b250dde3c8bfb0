// Package duration reads the one spelling of durations that settings, query
// parameters and dumps share.
package duration

import (
	"errors"
	"math"
	"strings"
	"time"
)

const (
	// Max is ten years, leap days included.
	Max = 3653 * 24 * time.Hour
	// Never is the lifetime of an entry that does not expire.
	Never time.Duration = math.MaxInt64
)

var (
	errDuration = errors.New("use seconds (90, 1.5) or a unit (500ms, 5m, 1h30m, 7d), up to 10 years")
	errTTL      = errors.New("use seconds (90, 1.5) or a unit (500ms, 5m, 1h30m, 7d), above zero and up to 10 years, or never")
)

// Parse reads a duration from zero to Max.
func Parse(s string) (time.Duration, error) {
	if s == "" || strings.ContainsAny(s, "+-") {
		return 0, errDuration
	}
	if isNumber(s) {
		s += "s"
	}
	var days time.Duration
	if count, rest, found := strings.Cut(s, "d"); found {
		hours, err := time.ParseDuration(count + "h")
		if err != nil || !isNumber(count) || hours > Max/24 {
			return 0, errDuration
		}
		if days, s = 24*hours, rest; s == "" {
			return days, nil
		}
	}
	d, err := time.ParseDuration(s)
	if err != nil || d > Max-days {
		return 0, errDuration
	}
	return days + d, nil
}

// ParseTTL reads a lifetime: a duration above zero, or "never".
func ParseTTL(s string) (time.Duration, error) {
	if s == "never" {
		return Never, nil
	}
	d, err := Parse(s)
	if err != nil || d == 0 {
		return 0, errTTL
	}
	return d, nil
}

func isNumber(s string) bool { return strings.Trim(s, "0123456789.") == "" }
