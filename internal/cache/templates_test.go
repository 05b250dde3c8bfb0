package cache

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/nexcached/nexcached/internal/entry"
)

// There are more kinds of headers than templates, and some are long enough to use up their bytes.
func TestHeadersComeBackAsTheyWereStored(t *testing.T) {
	c, err := New(Options{Memory: 4 * mib, Compression: true})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	random, stored := rand.New(rand.NewPCG(1, 2)), map[string]entry.Headers{}
	for i := range 20_000 {
		e := sample(fmt.Sprint(random.IntN(6000)), random.IntN(3)*random.IntN(3000), "")
		for range random.IntN(4) {
			value := []string{"", "a", "1", fmt.Sprint(i), strings.Repeat("x", 3000), "'nonce-1'", "\xff:\t"}[random.IntN(7)]
			e.Origin.Headers += entry.Headers([]string{"A", "Link", "B-Policy"}[random.IntN(3)] + ":" + value + "\n")
		}
		if _, err := c.Put(ctx, e, entry.Condition{}); err != nil {
			t.Fatal(err)
		}
		stored[e.Key] = e.Origin.Headers
	}
	check := func(it *Item) error {
		var value strings.Builder
		_, _ = it.WriteTo(&value)
		if it.Origin.Headers != stored[it.Key] || strings.Trim(value.String(), it.Key[len(it.Key)-1:]) != "" {
			t.Fatalf("%s has the headers %.200q, want %.200q; or another value", it.Key, it.Origin.Headers, stored[it.Key])
		}
		return nil
	}
	held := 0
	for key := range stored {
		if it, err := c.Get(ctx, key, Read{}); err == nil {
			held++
			_ = check(it)
			_ = it.Close()
		}
	}
	if err := c.Walk(ctx, check); err != nil || held < 1000 {
		t.Fatalf("%d entries were held: %v", held, err)
	}
	_, _ = c.Purge(ctx, entry.Selector{})
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.templates.bytes != 0 || len(c.templates.byText) != 0 {
		t.Errorf("%d templates outlive their entries", len(c.templates.byText))
	}
}

func TestOnlyTheHeadersThatChangeTakeAnEntrysRoom(t *testing.T) {
	const id = "0b9c1f4e-7d52-4c1a-9a33-5e0f2b6d8c17"
	var bytes []int
	for _, headers := range []entry.Headers{"", entry.Headers("Content-Security-Policy:" + strings.Repeat("cdn1.example ", 40) + "\nX-Frame-Options:DENY\nX-Request-Id:" + id + "\n")} {
		c, err := New(Options{Memory: 4 * mib})
		if err != nil {
			t.Fatal(err)
		}
		defer c.Close()
		e := sample("k", 100, "")
		e.Origin.Headers = headers
		_, _ = c.Put(ctx, e, entry.Condition{})
		bytes = append(bytes, c.Stats().Bytes)
	}
	if more := bytes[1] - bytes[0]; more > len(id)+16 {
		t.Errorf("the headers take %d bytes", more)
	}
}
