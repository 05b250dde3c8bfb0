package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestReserve(t *testing.T) {
	var tooMany strings.Builder
	for i := range 65 {
		fmt.Fprintf(&tooMany, "%d/=1KiB ", i)
	}
	for _, test := range []struct{ reserve, maxValue, want string }{
		{" flags/=2MiB\r\n\tflags/big=1024 ", "", "[{flags/ 2097152} {flags/big 1024}]"},
		{"flags/", "", `NEXCACHED_RESERVE: pair 1 has no "="`},
		{"flags/=2 MiB", "", `pair 2 has no "="`},
		{"=2MiB", "", "pair 1 has no prefix"},
		{"a/=1MiB b/=0", "", "pair 2 has no valid size"},
		{"a/=1MiB,b/=1MiB", "", "apart by spaces"},
		{"'a/=1MiB b/=1MiB'", "", "pair 1 starts with a quote"},
		{"a/=1MiB a/=2MiB", "", "pair 2 repeats a prefix"},
		{tooMany.String(), "", "at most 64"},
		{"a/=64MiB b/=64MiB", "", "NEXCACHED_RESERVE adds up to 128MiB, which is over half"},
		{"a/=50MiB", "80MiB", "for a value of NEXCACHED_MAX_VALUE"},
	} {
		t.Setenv(prefix+"MAX_MEMORY", "256MiB")
		t.Setenv(prefix+"MAX_VALUE", test.maxValue)
		t.Setenv(prefix+"RESERVE", test.reserve)
		c, err := Read()
		if err == nil {
			err = c.Complete()
		}
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(c.Memory.Cache.Reserves)
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%q gives %s, want %s", test.reserve, got, test.want)
		}
	}
}
