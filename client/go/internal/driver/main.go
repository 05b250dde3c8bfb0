// Command driver runs the commands of the scenarios in e2e/clients, where driver_test.go describes them.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"log"
	"os"
	"strconv"
	"sync"
	"time"

	nexcached "github.com/nexcached/nexcached/client/go"
)

type command struct {
	Op, Key, Value, Tag        string
	Prefix                     *string
	Keys, Tags                 []string
	Values                     map[string]string
	ID, By, TTL, Stale, Lease  int
	Consistent, Derive, Nested bool

	endings chan command
}

type driver struct {
	client *nexcached.Client
	output sync.Mutex
}

func main() {
	var config struct {
		URL, Token, CA string
		Timeout        int
	}
	must(json.Unmarshal([]byte(os.Args[1]), &config))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(config.CA))
	client, err := nexcached.New(nexcached.Config{
		URL: config.URL, Token: config.Token, TLS: &tls.Config{RootCAs: roots}, Timeout: milliseconds(config.Timeout),
	})
	must(err)

	d := &driver{client: client}
	endings := map[int]chan command{}
	for decoder := json.NewDecoder(os.Stdin); decoder.More(); {
		var c command
		must(decoder.Decode(&c))
		if c.Op == "finish" || c.Op == "fail" {
			endings[c.ID] <- c
			continue
		}
		c.endings = make(chan command, 1)
		endings[c.ID] = c.endings
		go d.answer(c)
	}
}

func (d *driver) answer(c command) {
	result, err := d.run(c)
	switch {
	case errors.Is(err, nexcached.ErrUnavailable):
		d.emit("unavailable", c.ID, err.Error())
	case err != nil:
		d.emit("error", c.ID, err.Error())
	default:
		d.emit("result", c.ID, result)
	}
}

func (d *driver) run(c command) (any, error) {
	ctx, cancel := context.WithCancel(context.Background()) // as a server's handlers have
	defer cancel()
	client := d.client
	if c.Consistent {
		client = client.Consistent()
	}
	switch c.Op {
	case "get":
		value, _, err := nexcached.GetAndTouch[*string](ctx, client, c.Key, milliseconds(c.TTL))
		return value, err
	case "getMany":
		return nexcached.GetMany[string](ctx, client, c.Keys...)
	case "set":
		return nil, nexcached.Set(ctx, client, c.Key, c.Value, c.options())
	case "setMany":
		return nil, nexcached.SetMany(ctx, client, c.Values, c.options(), c.adjust)
	case "delete":
		return client.Delete(ctx, c.Keys...)
	case "incr":
		return client.Incr(ctx, c.Key, int64(c.By), milliseconds(c.TTL))
	case "purge":
		return c.purge(ctx, client)
	case "getOrLoadMany":
		return nexcached.GetOrLoadMany(ctx, client, c.Keys, c.options(), func(_ context.Context, keys []string) (map[string]string, error) {
			ending, err := d.load(c, keys)
			return ending.Values, err
		}, c.adjust)
	default:
		return d.getOrLoad(ctx, c)
	}
}

func (d *driver) getOrLoad(ctx context.Context, c command) (string, error) {
	return nexcached.GetOrLoad(ctx, d.client, c.Key, c.options(), func(ctx context.Context) (string, error) {
		if c.Nested {
			inner := c
			inner.Nested = false
			return d.getOrLoad(ctx, inner)
		}
		ending, err := d.load(c, nil)
		return ending.Value, err
	}, c.adjust)
}

func (d *driver) load(c command, keys []string) (command, error) {
	d.emit("loading", c.ID, keys)
	ending := <-c.endings
	if ending.Op == "fail" {
		return ending, errors.New(ending.Value)
	}
	return ending, nil
}

func (c command) purge(ctx context.Context, client *nexcached.Client) (int, error) {
	switch {
	case c.Prefix == nil:
		return client.PurgeTag(ctx, c.Tag)
	case c.Tag == "":
		return client.PurgePrefix(ctx, *c.Prefix)
	default:
		return client.PurgeTagUnder(ctx, c.Tag, *c.Prefix)
	}
}

func (c command) options() nexcached.Options {
	return nexcached.Options{
		TTL: milliseconds(c.TTL), Tags: c.Tags, StaleWhileRevalidate: milliseconds(c.Stale), Lease: milliseconds(c.Lease),
	}
}

func (c command) adjust(value string, options *nexcached.Options) {
	if c.Derive {
		seconds, err := strconv.Atoi(value)
		must(err)
		options.TTL, options.Tags = time.Duration(seconds)*time.Second, []string{value}
	}
}

func (d *driver) emit(kind string, id int, value any) {
	d.output.Lock()
	defer d.output.Unlock()
	must(json.NewEncoder(os.Stdout).Encode(map[string]any{"kind": kind, "id": id, "value": value}))
}

func milliseconds(n int) time.Duration { return time.Duration(n) * time.Millisecond }

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
