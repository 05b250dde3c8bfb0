// Command bench prints the Go client's rows of the table that ./run makes.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"slices"
	"time"

	nexcached "github.com/nexcached/nexcached/client/go"
	"github.com/redis/go-redis/v9"
)

type product struct {
	ID                              int
	Name, Brand, Description, Image string
	Price                           float64
	InStock                         bool `json:"in_stock"`
	Sizes                           []int
}

func main() {
	ctx := context.Background()
	cache := must(nexcached.New(nexcached.Config{URL: os.Args[1]}))
	valkey := redis.NewClient(must(redis.ParseURL(os.Args[2])))
	duration, document := must(time.ParseDuration(os.Args[3]+"s")), []byte(os.Args[4])

	keys := make([]string, 50)
	for i := range keys {
		keys[i] = fmt.Sprint("products/", i)
		check(nexcached.Set(ctx, cache, keys[i], json.RawMessage(document), nexcached.Options{}))
		check(valkey.Set(ctx, keys[i], document, 0).Err())
	}
	rows(ctx, cache, valkey, keys, duration, "bytes", same, same)
	rows(ctx, cache, valkey, keys, duration, "JSON", func(data []byte) (p product) {
		check(json.Unmarshal(data, &p))
		return p
	}, func(p product) []byte { return must(json.Marshal(p)) })
}

func same(data []byte) []byte { return data }

func rows[T any](ctx context.Context, cache *nexcached.Client, valkey *redis.Client, keys []string, duration time.Duration, form string, decode func([]byte) T, encode func(T) []byte) {
	compare("one hit | "+form, duration, func() {
		_, found, err := nexcached.Get[T](ctx, cache, keys[0])
		if !found {
			log.Fatal("no hit: ", err)
		}
	}, func() {
		decode(must(valkey.Get(ctx, keys[0]).Bytes()))
	})
	compare("50 keys | "+form, duration, func() {
		if len(must(nexcached.GetMany[T](ctx, cache, keys...))) != len(keys) {
			log.Fatal("a key is missing")
		}
	}, func() {
		values := make(map[string]T, len(keys))
		for i, value := range must(valkey.MGet(ctx, keys...).Result()) {
			values[keys[i]] = decode([]byte(value.(string)))
		}
	})

	values := make(map[string]T, 500)
	for i := range 500 {
		values[fmt.Sprint("written/", i)] = decode(must(valkey.Get(ctx, keys[0]).Bytes()))
	}
	compare("setMany of 500 | "+form, duration, func() {
		check(nexcached.SetMany(ctx, cache, values, nexcached.Options{TTL: time.Minute}))
	}, func() {
		pipeline := valkey.Pipeline() // MSET takes no lifetime
		for key, value := range values {
			pipeline.Set(ctx, key, encode(value), time.Minute)
		}
		must(pipeline.Exec(ctx))
	})
}

// compare takes turns of 100 calls, and prints each side's median.
func compare(title string, duration time.Duration, ours, theirs func()) {
	var times [2][]float64
	for end := time.Now().Add(duration); time.Now().Before(end); {
		for side, call := range []func(){ours, theirs} {
			for range 100 {
				start := time.Now()
				call()
				times[side] = append(times[side], time.Since(start).Seconds()*1e6)
			}
		}
	}
	a, b := median(times[0]), median(times[1])
	fmt.Printf("| Go | go-redis | %s | %.0f | %.0f | %.2fx |\n", title, a, b, a/b)
}

func median(times []float64) float64 {
	slices.Sort(times)
	return times[len(times)/2]
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
