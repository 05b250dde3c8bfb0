package fleet

import (
	"bytes"
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/nexcached/nexcached/e2e/harness"
	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/clock"
	"github.com/nexcached/nexcached/internal/entry"
	"github.com/nexcached/nexcached/internal/memory"
)

const (
	testMaxValue  = 1 << 20
	testPartition = "nexcached:test:{0}"
)

// A member is one instance's Store. It polls only when its test says so, or when it
// loses its connection, and the clock that its trust runs on stands still.
type member struct {
	*Store
	t       *testing.T
	elapsed atomic.Int64

	logMu sync.Mutex
	log   bytes.Buffer
}

func startValkey(t *testing.T, config ...string) *harness.Valkey {
	t.Parallel()
	return harness.StartValkey(t, harness.ValkeyServer, config...)
}

func openMember(t *testing.T, url string, maxValue int) *member {
	near, err := cache.New(cache.Options{Memory: 32 << 20})
	harness.Check(t, err)
	m, began := &member{t: t}, clock.Now()
	budget := memory.NewClass(16 << 20)
	m.Store, err = open(near, Options{URL: url, Namespace: "test", MaxValue: maxValue, Calls: budget, Values: budget, Log: zerolog.New(m)},
		timing{now: func() clock.Instant { return began.Add(time.Duration(m.elapsed.Load())) }, pollInterval: time.Hour})
	harness.Check(t, err)
	t.Cleanup(func() {
		m.Close()
		harness.Eventually(t, "all memory to be released", func() bool { return budget.Held() == 0 })
	})
	return m
}

// join returns a member that has caught up.
func join(t *testing.T, v *harness.Valkey) *member {
	m := openMember(t, v.URL(), testMaxValue)
	m.poll()
	return m
}

// startPair returns a server and two members.
func startPair(t *testing.T, config ...string) (v *harness.Valkey, a, b *member) {
	v = startValkey(t, config...)
	return v, join(t, v), join(t, v)
}

func (m *member) Write(line []byte) (int, error) {
	m.logMu.Lock()
	defer m.logMu.Unlock()
	return m.log.Write(line)
}

func (m *member) logged() string {
	m.logMu.Lock()
	defer m.logMu.Unlock()
	return m.log.String()
}

// pollUntil polls, at least once, until the condition holds.
func (m *member) pollUntil(what string, condition func() bool) {
	m.t.Helper()
	harness.Eventually(m.t, what, func() bool { return m.partitionOf("").awaitPoll(m.t.Context()) == nil && condition() })
}

func (m *member) poll() {
	m.t.Helper()
	m.pollUntil("a poll to succeed", func() bool { return m.Ping() == nil })
}

func newEntry(key, value string, tags entry.Tags) *entry.Entry {
	return &entry.Entry{Value: []byte(value), Meta: entry.Meta{
		Key: key, Expires: clock.Now().Add(time.Hour), Attributes: entry.Attributes{ContentType: entry.BinaryType, Tags: tags},
	}}
}

// numbered returns n entries whose keys are a prefix and a number, and whose values are their keys.
func numbered(prefix string, n int, tags entry.Tags) []entry.Entry {
	entries := make([]entry.Entry, n)
	for i := range entries {
		entries[i] = *newEntry(prefix+strconv.Itoa(i), prefix+strconv.Itoa(i), tags)
	}
	return entries
}

func (m *member) store(e *entry.Entry) {
	m.t.Helper()
	_, err := m.Put(m.t.Context(), e, entry.Condition{})
	harness.Check(m.t, err)
}

func (m *member) put(key, value string) {
	m.t.Helper()
	m.store(newEntry(key, value, ""))
}

func (m *member) delete(key string) {
	m.t.Helper()
	_, err := m.Delete(m.t.Context(), key, entry.Condition{})
	harness.Check(m.t, err)
}

func (m *member) purge(sel entry.Selector) {
	m.t.Helper()
	_, err := m.Purge(m.t.Context(), sel)
	harness.Check(m.t, err)
}

// get returns a copy of key's entry.
func (m *member) get(key string) (*entry.Entry, error) {
	return copyItem(m.Get(m.t.Context(), key, cache.Read{}))
}

func copyItem(it *cache.Item, err error) (*entry.Entry, error) {
	if err != nil {
		return nil, err
	}
	defer it.Close()
	var value bytes.Buffer
	_, err = it.WriteTo(&value)
	return &entry.Entry{Meta: *it.Clone(), Value: value.Bytes()}, err
}

func (m *member) want(key, value string) {
	m.t.Helper()
	e, err := m.get(key)
	if err != nil {
		m.t.Errorf("%s: %v, want %.20q", key, err, value)
	} else if string(e.Value) != value {
		m.t.Errorf("%s is %.20q, want %.20q", key, e.Value, value)
	}
}

func (m *member) wantNear(names ...string) {
	m.t.Helper()
	for _, name := range names {
		_, err := copyItem(m.Get(m.t.Context(), name, cache.Read{Local: true}))
		wantError(m.t, "the near copy of "+name, err, nil)
	}
}

func (m *member) wantFailure(key string, want error) {
	m.t.Helper()
	_, err := m.get(key)
	wantError(m.t, "reading "+key, err, want)
}

func wantError(t *testing.T, what string, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("%s: %v, want %v", what, err, want)
	}
}

// claim begins a load of "k".
func (m *member) claim() *cache.Guard {
	m.t.Helper()
	g := m.Guard("k")
	m.t.Cleanup(func() { m.Release(g) })
	harness.Check(m.t, m.Claim(m.t.Context(), g, false))
	return g
}

// counter returns a number in the server's INFO, or the calls of a command.
func counter(v *harness.Valkey, field string) int {
	text, _, _ := strings.Cut(strings.TrimPrefix(v.Info(field), "calls="), ",")
	n, _ := strconv.Atoi(text) // a command that was never called has no line
	return n
}

// changes are the ways to change the key "k", whose tag is "t".
var changes = map[string]func(*member){
	"delete":       func(m *member) { m.delete("k") },
	"prefix purge": func(m *member) { m.purge(entry.Selector{Prefix: "k"}) },
	"tag purge":    func(m *member) { m.purge(entry.Selector{Tags: "t"}) },
}

// eachChange runs a test for each of the changes, made at the same member or at
// another, and followed by a poll or not.
func eachChange(t *testing.T, test func(t *testing.T, m *member, change func())) {
	v, m, other := startPair(t)
	for name, change := range changes {
		for where, at := range map[string]*member{"here": m, "elsewhere": other} {
			for _, polled := range []bool{false, true} {
				t.Run(name+" "+where+", polled "+strconv.FormatBool(polled), func(t *testing.T) {
					m.t, other.t = t, t
					v.Do("FLUSHALL")
					m.poll()
					other.poll()
					v.Do("HDEL", testPartition, "removed") // or a new epoch's first loads would be provisional
					test(t, m, func() {
						change(at)
						if polled {
							m.poll()
						}
					})
					m.poll()
					m.wantFailure("k", entry.ErrAbsent)
					other.wantFailure("k", entry.ErrAbsent)
				})
			}
		}
	}
}
