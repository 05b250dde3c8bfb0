package clients

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

func TestCalls(t *testing.T) {
	eachClient(t, func(t *testing.T, a *app) {
		in := harness.Start(t, nil)
		p := newProxy(t, in)
		d := a.connect(p.URL)

		d.do(command{Op: "get", Key: "a"}).wantResult(nil)
		d.do(command{Op: "set", Key: "a", Value: "Zoë \"😀\"\n", TTL: 595_000, Tags: []string{"x", "y"}}).wantResult(nil)
		d.do(command{Op: "get", Key: "a"}).wantResult("Zoë \"😀\"\n")
		reply := in.Get("/keys/a").WantHeader("Content-Type", "application/json").WantHeader("Cache-Tag", "x,y")
		harness.WantText(t, reply.Header.Get("Cache-Status"), "ttl=5")
		d.do(command{Op: "get", Key: "a", TTL: 8_990_000}).want("result")
		harness.WantText(t, in.Get("/keys/a").Header.Get("Cache-Status"), "ttl=89")

		d.do(command{Op: "incr", Key: "n", By: 5, TTL: 90_000}).wantResult(5)
		d.do(command{Op: "incr", Key: "n", By: -7}).wantResult(-2)
		d.do(command{Op: "incr", Key: "a", By: 1}).want("error", "409")
		d.do(command{Op: "set", Key: "a", TTL: -1000}).want("error", "400", "above zero")

		long := strings.Repeat(`"`, 300_000)
		d.do(command{Op: "set", Key: "p q+&/1", Value: long}).wantResult(nil)
		d.do(command{Op: "get", Key: "p q+&/1"}).wantResult(long)
		keys := []string{"a"}
		for i := range 1500 {
			keys = append(keys, "p q+&/"+strconv.Itoa(1500-i))
		}
		d.do(command{Op: "getMany", Keys: keys}).wantResult(map[string]string{"a": "Zoë \"😀\"\n", "p q+&/1": long})
		d.do(command{Op: "getMany"}).wantResult(map[string]string{})

		d.do(command{Op: "purge", Tag: "y"}).wantResult(1)
		d.do(command{Op: "purge", Prefix: new("p q+&/")}).wantResult(1)
		d.do(command{Op: "delete", Keys: append(keys, "n")}).wantResult(1)
		if left := in.Stats().Entries; left != 0 {
			t.Errorf("%d entries are left", left)
		}
		if opened := p.connections.Load(); opened > 2 {
			t.Errorf("calls in a row opened %d connections", opened)
		}
	})
}

func TestPurgeByTagAndPrefix(t *testing.T) {
	eachClient(t, func(t *testing.T, a *app) {
		d := a.connect(harness.Start(t, nil).URL)
		const tag = "a,b" // it is hashed
		d.do(command{Op: "setMany", Values: map[string]string{"u &/both": "", "tag only": ""}, Tags: []string{tag}}).wantResult(nil)
		d.do(command{Op: "set", Key: "u &/prefix only"}).wantResult(nil)

		d.do(command{Op: "purge", Prefix: new("")}).want("error", "may not be empty")
		d.do(command{Op: "purge", Tag: tag, Prefix: new("")}).want("error", "may not be empty")
		d.do(command{Op: "purge", Tag: tag, Prefix: new("u/../")}).want("error", "dot segment")
		d.do(command{Op: "purge", Tag: tag, Prefix: new("u &/")}).wantResult(1)
		all := command{Op: "getMany", Keys: []string{"u &/both", "tag only", "u &/prefix only"}}
		d.do(all).wantResult(map[string]string{"tag only": "", "u &/prefix only": ""})
	})
}

func TestReadsUseTheServersLoader(t *testing.T) {
	eachClient(t, func(t *testing.T, a *app) {
		loader := harness.NewLoader(t, harness.Respond(http.StatusOK, `"loaded"`))
		d := a.connect(harness.Start(t, harness.Env{"LOADER_URL": loader.URL + "/{key}"}).URL)
		d.do(command{Op: "get", Key: "a"}).wantResult("loaded")
		loader.Serve(harness.Respond(http.StatusInternalServerError, ""))
		d.do(command{Op: "getMany", Keys: []string{"a", "b"}}).want("unavailable", "502")
	})
}

func TestSetMany(t *testing.T) {
	eachClient(t, func(t *testing.T, a *app) {
		in := harness.Start(t, nil)
		p := newProxy(t, in)
		d := a.connect(p.URL)
		values := map[string]string{"a\nb": "Zoë \"😀\"\n", "": ""}
		for i := range 1998 {
			values[strconv.Itoa(i)] = strconv.Itoa(-i)
		}
		d.do(command{Op: "setMany", Values: values, TTL: 595_000, Stale: 1500, Tags: []string{"x", "y"}}).wantResult(nil)
		d.do(command{Op: "setMany"}).wantResult(nil)
		p.wantRequests(0, 2)
		d.do(command{Op: "getMany", Keys: slices.Collect(maps.Keys(values))}).wantResult(values)
		reply := in.Get("/keys/7").WantValue(`"-7"`).WantHeader("Content-Type", "application/json").WantHeader("Cache-Tag", "x,y")
		harness.WantText(t, reply.Header.Get("Cache-Status"), "ttl=5")
		harness.WantText(t, in.Get("/dump").Body, `"stale_while_revalidate":"2s"`)
		d.do(command{Op: "setMany", Values: map[string]string{"a": "", "b": ""}, TTL: -1000}).want("error", "400")
	})
}

func TestABatchThatIsTooLargeIsSplit(t *testing.T) {
	eachClient(t, func(t *testing.T, a *app) {
		d := a.connect(harness.Start(t, harness.Env{"MAX_VALUE": "64KiB"}).URL)
		long := strings.Repeat("x", 60_000)
		values := map[string]string{"a": long, "b": long, "c": long}
		d.do(command{Op: "setMany", Values: values}).wantResult(nil)
		d.do(command{Op: "getMany", Keys: []string{"a", "b", "c"}}).wantResult(values)
		d.do(command{Op: "setMany", Values: map[string]string{"a": "", "b": long + long}}).want("error", "413")

		keys, values := []string{"d", "e", "f"}, map[string]string{"d": long + long, "e": long, "f": long}
		d.do(command{Op: "getOrLoadMany", Keys: keys, Lease: forever}).finishMany(values).wantResult(values)
		harness.WantText(t, d.warnings(), "413")
		d.do(command{Op: "getOrLoadMany", Keys: keys, Lease: forever}).wantLoading("d")
	})
}

// The server takes 16 KiB of request line and headers. Each case is over that for another reason.
func TestAnEntryThatIsTooLongForHeaders(t *testing.T) {
	cases := map[string]struct {
		key, token, letter string
		tags               int
	}{
		"tags and key":     {key: strings.Repeat("k", 302), letter: "t", tags: 63},
		"an escaped key":   {key: strings.Repeat("é", 2040), letter: "t", tags: 17},
		"2-byte letters":   {key: strings.Repeat("k", 302), letter: "é", tags: 63},
		"tags and a token": {key: "k", token: strings.Repeat("s", 2000), letter: "t", tags: 57},
	}
	eachClient(t, func(t *testing.T, a *app) {
		for name, c := range cases {
			t.Log(name)
			d := a.start(config{URL: harness.Start(t, harness.Env{"TOKEN": c.token}).URL, Token: c.token, Timeout: 20_000})
			var tags []string
			for i := range c.tags {
				tags = append(tags, fmt.Sprintf("%04d", i)+strings.Repeat(c.letter, 252/len(c.letter)))
			}
			purge := command{Op: "purge", Tag: tags[len(tags)-1]}
			load := command{Op: "getOrLoad", Key: c.key, Tags: tags, Lease: forever}

			d.do(command{Op: "set", Key: c.key, Value: "set", Tags: tags}).wantResult(nil)
			d.do(load).wantResult("set")
			d.do(purge).wantResult(1)
			d.do(command{Op: "setMany", Values: map[string]string{c.key: "set"}, Tags: tags}).wantResult(nil)
			d.do(purge).wantResult(1)

			loading := d.do(load).want("loading")
			d.do(purge).wantResult(0)
			loading.finish("superseded").wantResult("superseded")
			d.do(load).finish("loaded").wantResult("loaded")
			d.do(command{Op: "get", Key: c.key}).wantResult("loaded")
			d.do(purge).wantResult(1)
		}
	})
}

func TestLifetimesAndTagsFromTheResult(t *testing.T) {
	eachClient(t, func(t *testing.T, a *app) {
		in := harness.Start(t, nil)
		d := a.connect(in.URL)
		d.do(command{Op: "getOrLoad", Key: "one", Derive: true}).finish("1990").wantResult("1990")
		d.do(command{Op: "setMany", Values: map[string]string{"set": "2990", "set too": "3990"}, Derive: true}).wantResult(nil)
		loaded := map[string]string{"many": "4990", "many too": "5990", "expired": "-1"}
		many := command{Op: "getOrLoadMany", Keys: slices.Collect(maps.Keys(loaded)), Derive: true, Lease: forever}
		d.do(many).finishMany(loaded).wantResult(loaded)
		for key, value := range map[string]string{"one": "1990", "set": "2990", "set%20too": "3990", "many": "4990", "many%20too": "5990"} {
			reply := in.Get("/keys/"+key).WantHeader("Cache-Tag", value)
			harness.WantText(t, reply.Header.Get("Cache-Status"), "ttl="+value[:2])
		}
		d.do(many).wantLoading("expired")
	})
}

func TestALifetimeOfACenturyIsForEver(t *testing.T) {
	const century = 100 * 365 * 24 * 3600 * 1000
	eachClient(t, func(t *testing.T, a *app) {
		in := harness.Start(t, nil)
		d := a.connect(in.URL)
		d.do(command{Op: "set", Key: "set", TTL: century, Stale: century}).wantResult(nil)
		d.do(command{Op: "setMany", Values: map[string]string{"many": "", "touched": ""}, TTL: century, Stale: century}).wantResult(nil)
		d.do(command{Op: "get", Key: "touched", TTL: century}).wantResult("")
		d.do(command{Op: "incr", Key: "counted", By: 1, TTL: century}).wantResult(1)
		for _, key := range []string{"set", "many", "touched", "counted"} {
			in.Get("/keys/"+key).WantHeader("Cache-Status", "nexcached; hit")
		}
	})
}

func TestAnyStringIsATag(t *testing.T) {
	hashed := map[string]bool{
		"a b+c": false, "é😀": false, "\ufeffa": false, strings.Repeat("t", 256): false,
		"a,b": true, " a": true, "a\u00a0": true, "a\r\nLease: 1": true, strings.Repeat("t", 257): true,
	}
	eachClient(t, func(t *testing.T, a *app) {
		in := harness.Start(t, nil)
		d := a.connect(in.URL)
		for tag, isHashed := range hashed {
			stored := tag
			if isHashed {
				stored = fmt.Sprintf("#sha256:%x", sha256.Sum256([]byte(tag)))
			}
			d.do(command{Op: "set", Key: "k", Tags: []string{tag}}).wantResult(nil)
			in.Get("/keys/k").WantHeader("Cache-Tag", stored)
			d.do(command{Op: "purge", Tag: tag}).wantResult(1)
		}
	})
}

func TestUnixSocketTLSAndToken(t *testing.T) {
	eachClient(t, func(t *testing.T, a *app) {
		certificate := harness.NewCertificate(t)
		in := harness.New(t, harness.Env{"TOKEN": "a-token-of-some-length"}, harness.TLS(certificate.Trust))
		in.Env["ADDR"] += ",unix:" + in.Path("socket")
		in.Env["TLS_CERT_FILE"] = in.WriteFile("cert", certificate.CertPEM)
		in.Env["TLS_KEY_FILE"] = in.WriteFile("key", certificate.KeyPEM)
		in.Start()

		secure := config{URL: in.URL, Token: in.Token, CA: certificate.CertPEM, Timeout: 20_000}
		d := a.start(secure)
		d.do(command{Op: "incr", Key: "n", By: 1}).wantResult(1)
		d.do(command{Op: "incr", Key: "n", By: 1}).wantResult(2)
		local := config{URL: "unix:" + in.Path("socket"), Token: in.Token, Timeout: 20_000}
		a.start(local).do(command{Op: "incr", Key: "n", By: 1}).wantResult(3)

		secure.CA = harness.NewCertificate(t).CertPEM
		a.start(secure).do(command{Op: "get", Key: "n"}).want("unavailable", "certificate")
		local.Token = "wrong"
		a.start(local).do(command{Op: "getOrLoad", Key: "n"}).want("error", "401")
	})
}

func TestARestartBreaksNoCall(t *testing.T) {
	eachClient(t, func(t *testing.T, a *app) {
		in := harness.Start(t, harness.Env{"ADDR": "127.0.0.1:" + harness.FreePort(t)})
		d := a.connect(in.URL)
		d.do(command{Op: "incr", Key: "n", By: 1}).wantResult(1)
		in.Restart()
		d.do(command{Op: "incr", Key: "n", By: 1}).wantResult(2)
		in.Restart()
		d.do(command{Op: "delete", Keys: []string{"n"}}).wantResult(1)
	})
}

func TestAValueThatIsTooLargeIsNoOutage(t *testing.T) {
	eachClient(t, func(t *testing.T, a *app) {
		d := a.connect(harness.Start(t, harness.Env{"MAX_VALUE": "64KiB"}).URL)
		d.do(command{Op: "set", Key: "k", Value: strings.Repeat("x", 4<<20)}).want("error", "413")
		d.do(command{Op: "get", Key: "k"}).wantResult(nil)
	})
}

// In chunks, the reply would cost the server a second write and a client a second read.
func TestABatchOfValuesHasALength(t *testing.T) {
	t.Parallel()
	in := harness.Start(t, nil)
	in.Put("/keys/k", strings.Repeat("x", 20_000))
	in.Post("/batch/get", `{"keys":["k","absent"]}`, "Accept: application/vnd.nexcached.values").WantHeader("Content-Length", "20008")
}
