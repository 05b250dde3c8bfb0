package config

import (
	"strconv"
	"testing"
)

// FuzzSize checks that an accepted size is in range, and that plain bytes are exact.
func FuzzSize(f *testing.F) {
	for _, text := range []string{"1", "256MiB", "1.5Gi", "1,5GiB", "-1", "1e9", "99999999999999999999", "16EiB", "0.1"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var size Size
		if size.Decode(text) != nil {
			return
		}
		if n, err := strconv.Atoi(text); size <= 0 || size > 1<<40 || err == nil && Size(n) != size {
			t.Fatalf("%q is %d", text, size)
		}
	})
}

func TestSizeUnits(t *testing.T) {
	for text, want := range map[string]Size{"256MiB": 256 << 20, "256Mi": 256 << 20, "256MB": 256e6, "1.5GiB": 3 << 29, "1,5GiB": 0, "0": 0, "1x": 0} {
		var got Size
		if err := got.Decode(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%s is %d, %v; want %d", text, got, err, want)
		}
	}
}

// Whatever features are on, the defaults must start, and the shares must add up.
func TestDefaultsFitEveryMemory(t *testing.T) {
	for _, features := range []map[string]string{
		{},
		{"TLS_CERT_FILE": "c", "TLS_KEY_FILE": "k", "LOADER_URL": "https://a/"},
	} {
		for memory := leastMemory; memory < 1<<40; memory += memory / 8 {
			t.Setenv(prefix+"MAX_MEMORY", strconv.Itoa(memory))
			for name, value := range features {
				t.Setenv(prefix+name, value)
			}
			c, err := Read()
			if err == nil {
				err = c.Complete()
			}
			if m := c.Memory; err != nil || programCost+m.Account.Own+m.Cache.Memory > memory {
				t.Fatalf("%s with %v: %+v, %v", c.MaxMemory, features, m, err)
			}
		}
	}
}
