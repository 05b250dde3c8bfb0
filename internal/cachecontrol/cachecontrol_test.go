package cachecontrol

import (
	"testing"
	"time"

	"github.com/nexcached/nexcached/internal/duration"
)

func TestMaxAge(t *testing.T) {
	const absent = -1
	for field, want := range map[Directives]time.Duration{
		``:                                     absent,
		`public,MAX-AGE=5`:                     5 * time.Second,
		`max-age="7"`:                          7 * time.Second,
		`max-age=1, max-age=9`:                 time.Second,
		`s-max-age=5, xmax-age=5`:              absent,
		`ext="a, max-age=9", max-age=2`:        2 * time.Second,
		`ext="a\", max-age=9"`:                 absent,
		`ext="open \`:                          absent,
		`a;max-age=3; b`:                       3 * time.Second,
		`max-age=-1`:                           0,
		`max-age=1.5`:                          0,
		`max-age`:                              0,
		`, ,max-age=99999999999999999999999 ,`: duration.Max,
	} {
		got, found := field.Seconds("max-age")
		if !found {
			got = absent
		}
		if got != want || field.Has("max-age") != found {
			t.Errorf("%s: got %v, want %v", field, got, want)
		}
	}
}

func TestArgumentIsUnquoted(t *testing.T) {
	for field, want := range map[Directives]string{`a=1.5`: "1.5", `b, A="x, y"`: "x, y", `a`: ""} {
		if got, found := field.Argument("a"); got != want || !found {
			t.Errorf("%s: got %q, %v; want %q", field, got, found, want)
		}
	}
}

func TestNoSlipInPunctuationHidesADirective(t *testing.T) {
	for field, want := range map[Directives]bool{
		`max-age=60; private`: true, `private;x=1`: true, `max-age=60 PRIVATE`: true, `private="Set-Cookie"`: true, `private: 1`: true,
		`"private"`: true, `'private'`: true, `"max-age=60, private"`: true, `ext="open, private`: true, `a="b",private`: true,
		`ext="a, private"`: false, `ext="a\" private"`: false, `not-private, privates`: false, ``: false,
	} {
		if field.Has("private") != want {
			t.Errorf("%s: want %v", field, want)
		}
	}
}
