package origin_test

import (
	"iter"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/memory"
	"github.com/nexcached/nexcached/internal/origin"
	"github.com/nexcached/nexcached/internal/readthrough"
	"github.com/nexcached/nexcached/internal/slab"
)

type noMeter struct{}

func (noMeter) Load(int, string, time.Duration, error)         {}
func (noMeter) Variant(int, string, iter.Seq2[string, string]) {}

// The first read's Item stays open, so a copy of the body could not take its addresses.
func TestRevalidationLeavesTheBodyInPlace(t *testing.T) {
	const size, maxValue = 500_000, 1 << 20
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-cache")
		w.Header().Set("ETag", `"1"`)
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(strings.Repeat("x", size)))
	}))
	defer server.Close()
	store, err := cache.New(cache.Options{Memory: 16 << 20})
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	loader := &origin.Loader{Timeout: time.Minute, Concurrency: 1}
	if err := loader.URL.Decode(server.URL + "/{+key}"); err != nil {
		t.Fatal(err)
	}
	bodies := memory.NewClass(8 << 20)
	reader := readthrough.New(store, readthrough.Options{
		Loaders:  []readthrough.Loader{{Settings: loader, Origin: origin.NewClient(loader, bodies), Memory: bodies}},
		MaxValue: maxValue,
		Meter:    noMeter{},
	})

	var moved, total int
	var addresses []*byte
	for _, status := range []int{http.StatusOK, http.StatusNotModified} {
		res, err := reader.Get(t.Context(), readthrough.Request{Name: "k"})
		if err != nil || res.ForwardStatus != status {
			t.Fatalf("got %+v, %v; want a load with %d", res, err, status)
		}
		defer res.Release()
		for part := range res.Item.Parts {
			if status == http.StatusOK {
				addresses = append(addresses, &part[0])
				continue
			}
			total += len(part)
			if !slices.Contains(addresses, &part[0]) {
				moved += len(part)
			}
		}
	}
	// What does not fill a page is kept with the entry's attributes, and moves with them.
	if total != size || moved >= slab.PageSize {
		t.Errorf("%d of %d bytes have moved", moved, total)
	}
}
