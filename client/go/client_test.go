package nexcached_test

// These tests cover what only the Go client does. The scenarios that all clients share are in e2e/clients, which also
// starts a server and runs these.

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	nexcached "github.com/nexcached/nexcached/client/go"
)

// longLease outlasts patience, so no test passes by waiting for a lease to run out.
var longLease = nexcached.Options{Lease: 5 * time.Minute}

const patience = 45 * time.Second

func serverURL(t *testing.T) string {
	address := os.Getenv("NEXCACHED_TEST_URL")
	if address == "" {
		t.Skip("NEXCACHED_TEST_URL is not set; go test ./e2e/clients, in the repository's root, starts a server and runs this")
	}
	return address
}

func connect(t *testing.T, address string, timeout time.Duration) (context.Context, *nexcached.Client) {
	client, err := nexcached.New(nexcached.Config{URL: address, Timeout: timeout})
	check(t, err)
	t.Cleanup(client.Close)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	return ctx, client
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func returning[T any](value T) func(context.Context) (T, error) {
	return func(context.Context) (T, error) { return value, nil }
}

// wantLoadedAndStored checks that nothing keeps a caller from a key's lease.
func wantLoadedAndStored(ctx context.Context, t *testing.T, client *nexcached.Client, key string) {
	t.Helper()
	_, err := nexcached.GetOrLoad(ctx, client, key, longLease, returning(7))
	check(t, err)
	got, _, err := nexcached.Get[int](ctx, client, key)
	if got != 7 {
		t.Errorf("%s: got %d, %v", key, got, err)
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	for _, config := range []nexcached.Config{
		{URL: "127.0.0.1:7070"}, {URL: "redis://localhost"}, {URL: "http://localhost/keys"}, {URL: "http://me:secret@localhost"},
		{Token: "secret\n"}, {Timeout: -1},
	} {
		_, err := nexcached.New(config)
		if err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%+v: got %v", config, err)
		}
	}
}

func TestInvalidUTF8IsHashed(t *testing.T) {
	const key = "a\xed\xa0\x80"
	if got := nexcached.StoredKey(key); got != fmt.Sprintf("a#sha256:%x", sha256.Sum256([]byte(key))) {
		t.Errorf("got %q", got)
	}
}

func TestBytesAreStoredAsTheyAre(t *testing.T) {
	ctx, client := connect(t, serverURL(t), patience)
	want := map[string][]byte{"binary": {0xff, 0}, "text": []byte("\ufeffé"), "empty": {}}
	check(t, nexcached.SetMany(ctx, client, map[string][]byte{"binary": want["binary"], "empty": nil}, nexcached.Options{}))
	check(t, nexcached.Set(ctx, client, "text", want["text"], nexcached.Options{TTL: nexcached.Forever}))
	got, err := nexcached.GetMany[[]byte](ctx, client, "binary", "text", "empty", "absent")
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	_, found, err := nexcached.Get[int](ctx, client, "text")
	if found || err == nil {
		t.Errorf("text as an int: got %v, %v", found, err)
	}
}

func TestAValueOfAnEarlierTypeIsReplaced(t *testing.T) {
	ctx, client := connect(t, serverURL(t), patience)
	check(t, nexcached.Set(ctx, client, "changed", struct{ ID string }{"7"}, nexcached.Options{}))
	wantLoadedAndStored(ctx, t, client, "changed")
}

func TestMoreCallsThanTheServerTakesConnections(t *testing.T) {
	ctx, client := connect(t, serverURL(t), patience)
	var calls sync.WaitGroup
	errs := make([]error, 2000)
	for i := range errs {
		calls.Add(1)
		go func() {
			defer calls.Done()
			_, errs[i] = client.Incr(ctx, "burst", 1, 0)
		}()
	}
	calls.Wait()
	check(t, errors.Join(errs...))
	if got, _, err := nexcached.Get[int](ctx, client, "burst"); got != len(errs) {
		t.Errorf("got %d, %v", got, err)
	}
}

func TestCallersWithShortDeadlinesNoticeAFrozenCache(t *testing.T) {
	frozen, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer frozen.Close()
	ctx, client := connect(t, "http://"+frozen.Addr().String(), 400*time.Millisecond)
	for loaded := 0; loaded == 0; {
		check(t, ctx.Err())
		short, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
		loaded, _ = nexcached.GetOrLoad(short, client, "k", longLease, returning(1))
		cancel()
	}
}

func TestADeadlineDuringTheDialIsNoOutage(t *testing.T) {
	for wait := time.Microsecond; wait < time.Millisecond; wait += 10 * time.Microsecond {
		ctx, client := connect(t, serverURL(t), patience)
		short, cancel := context.WithTimeout(ctx, wait)
		_, _, err := nexcached.Get[int](short, client, "k")
		cancel()
		if errors.Is(err, nexcached.ErrUnavailable) {
			t.Fatalf("after %v: %v", wait, err)
		}
		wantLoadedAndStored(ctx, t, client, "dial/"+wait.String())
		client.Close()
	}
}

func TestALeaseIsGivenUpAfterAPanicOrACancellation(t *testing.T) {
	ctx, client := connect(t, serverURL(t), patience)
	func() {
		defer func() { _ = recover() }()
		_, err := nexcached.GetOrLoad(ctx, client, "panicked", longLease, func(context.Context) (int, error) { panic("bug") })
		t.Errorf("got %v, want the panic", err)
	}()
	wantLoadedAndStored(ctx, t, client, "panicked")

	// A second caller may be waiting for the first by the time that one is cancelled, and must not share that.
	first, cancel := context.WithCancel(ctx)
	defer cancel()
	second := make(chan error)
	_, err := nexcached.GetOrLoad(first, client, "cancelled", longLease, func(first context.Context) (int, error) {
		go func() {
			_, err := nexcached.GetOrLoad(ctx, client, "cancelled", longLease, returning(7))
			second <- err
		}()
		_, _ = client.Incr(ctx, "a round trip", 1, 0)
		cancel()
		return 0, first.Err()
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	check(t, <-second)
	wantLoadedAndStored(ctx, t, client, "cancelled")
}

func TestALeaseThatIsOnItsWayToACancelledCallerIsGivenUp(t *testing.T) {
	for name, call := range map[string]func(context.Context, *nexcached.Client, string) error{
		"one": func(ctx context.Context, client *nexcached.Client, key string) error {
			_, err := nexcached.GetOrLoad(ctx, client, key, longLease, returning(0))
			return err
		},
		"many": func(ctx context.Context, client *nexcached.Client, key string) error {
			_, err := nexcached.GetOrLoadMany[int](ctx, client, []string{key}, longLease, nil)
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			target, err := url.Parse(serverURL(t))
			check(t, err)
			caller, cancel := context.WithCancel(context.Background())
			defer cancel()
			left := make(chan struct{})
			forward := httputil.NewSingleHostReverseProxy(target)
			forward.ModifyResponse = func(*http.Response) error {
				cancel()
				<-left
				return nil
			}
			proxy := httptest.NewServer(forward)
			defer proxy.Close()

			_, client := connect(t, proxy.URL, patience)
			err = call(caller, client, "on its way/"+name)
			close(left)
			if !errors.Is(err, context.Canceled) {
				t.Errorf("got %v", err)
			}
			ctx, other := connect(t, serverURL(t), patience)
			wantLoadedAndStored(ctx, t, other, "on its way/"+name)
		})
	}
}
