package duration

import (
	"testing"
	"time"
)

var (
	good = map[string]time.Duration{
		"90": 90 * time.Second, "1.5": 1500 * time.Millisecond, "500ms": 500 * time.Millisecond, "0": 0,
		"1h30m": 90 * time.Minute, "7d": 168 * time.Hour, "1d12h": 36 * time.Hour, "0.5d": 12 * time.Hour, "3653d": Max,
	}
	bad = []string{
		"", "-1", "+1", "abc", ".", "1.2.3", "1e3", " 1", "d", "1hd", "1d5", "1d-1h", "never", "NaN",
		"3654d", "3653d1s", "9223372037", "18446744074", "106752d",
	}
)

func TestParse(t *testing.T) {
	for text, want := range good {
		if got, err := Parse(text); got != want || err != nil {
			t.Errorf("Parse(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range bad {
		if got, err := Parse(text); err == nil {
			t.Errorf("Parse(%q) = %v; want an error", text, got)
		}
	}
}

func TestParseTTL(t *testing.T) {
	if got, err := ParseTTL("never"); got != Never || err != nil {
		t.Errorf("never is %v, %v", got, err)
	}
	for _, zero := range []string{"0", "0s", "0d", "0.0000000001"} {
		if _, err := ParseTTL(zero); err == nil {
			t.Errorf("%q was taken as a lifetime", zero)
		}
	}
}

// FuzzParse checks the range, and that what a dump writes reads back.
func FuzzParse(f *testing.F) {
	for text := range good {
		f.Add(text)
	}
	for _, text := range bad {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, err := Parse(text)
		if err != nil {
			return
		}
		if again, err := Parse(d.String()); d < 0 || d > Max || again != d || err != nil {
			t.Fatalf("%q is %v, which reads back as %v, %v", text, d, again, err)
		}
	})
}
