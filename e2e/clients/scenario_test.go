package clients

import (
	"fmt"
	"maps"
	"strconv"
	"syscall"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

// A setup starts a cache, and returns its instances and the URLs of two processes that use it.
type setup func(t *testing.T) (instances []*harness.Instance, urls [2]string)

// startOnAFixedPort starts an instance that keeps its port through a restart.
func startOnAFixedPort(t *testing.T, env harness.Env) *harness.Instance {
	in := harness.New(t, env)
	in.Env["ADDR"] = "127.0.0.1:" + harness.FreePort(t)
	in.Start()
	return in
}

func startFleet(t *testing.T) ([]*harness.Instance, [2]string) {
	fleet := harness.Fleet(harness.StartValkey(t, harness.ValkeyServer).URL())
	a, b := startOnAFixedPort(t, fleet), startOnAFixedPort(t, fleet)
	return []*harness.Instance{a, b}, [2]string{a.URL, b.URL}
}

var setups = map[string]setup{
	"direct": func(t *testing.T) ([]*harness.Instance, [2]string) {
		in := startOnAFixedPort(t, nil)
		return []*harness.Instance{in}, [2]string{in.URL, in.URL}
	},
	"nginx": func(t *testing.T) ([]*harness.Instance, [2]string) {
		in := startOnAFixedPort(t, nil)
		url := startNginx(t, in)
		return []*harness.Instance{in}, [2]string{url, url}
	},
	"fleet": startFleet,
}

// A scene is two processes of an application on one cache.
type scene struct {
	*app
	instances     []*harness.Instance
	first, second *driver
	names         int
}

// The same two processes go through every step on a new cache, after its restart, and after it was frozen.
func TestScenario(t *testing.T) {
	t.Parallel()
	for name, setup := range setups {
		t.Run(name, func(t *testing.T) {
			eachClient(t, func(_ *testing.T, a *app) {
				instances, urls := setup(a.t)
				s := &scene{app: a, instances: instances}
				s.first, s.second = a.start(config{URL: urls[0], Timeout: 3000}), a.start(config{URL: urls[1], Timeout: 3000})
				s.steps()
				s.restart()
				s.steps()
				s.freeze()
				s.steps()
			})
		})
	}
}

func (s *scene) steps() {
	s.eachReadsTheOthersWrites()
	s.aCrowdComputesOnce()
	s.overlappingPagesComputeEachRowOnce()
	s.aFailedPageIsTakenOverWhole()
	s.aPurgeBeatsAPage()
	s.aPurgeBeatsThoseWhoShareALoad()
	s.anyStringIsAKey()
}

// newName returns a key or tag that has not been used. Its slashes and line break make it hard to pass on.
func (s *scene) newName() string {
	s.names++
	return fmt.Sprintf("http://%04d\n", s.names)
}

// newRows returns keys in ascending order, and a value for each.
func (s *scene) newRows(n int) (keys []string, values map[string]string) {
	values = map[string]string{}
	for i := range n {
		keys = append(keys, s.newName())
		values[keys[i]] = strconv.Itoa(i)
	}
	return keys, values
}

func only(values map[string]string, keys []string) map[string]string {
	part := map[string]string{}
	for _, key := range keys {
		part[key] = values[key]
	}
	return part
}

func (s *scene) restart() {
	key := s.newName()
	s.first.do(command{Op: "set", Key: key, Value: "kept"}).wantResult(nil)
	for _, in := range s.instances {
		in.Stop()
	}
	s.first.do(command{Op: "get", Key: key}).want("unavailable")
	s.second.do(command{Op: "getOrLoad", Key: key}).finish("computed").wantResult("computed")
	for _, in := range s.instances {
		in.Start()
		eventually(s.t, "readiness", func() bool { return in.Get("/readyz").Status == 200 })
	}
	s.first.do(command{Op: "get", Key: key}).wantResult("kept")
	s.second.do(command{Op: "getOrLoad", Key: key}).wantResult("kept")
}

func (s *scene) freeze() {
	key := s.newName()
	s.first.do(command{Op: "set", Key: key, Value: "kept"}).wantResult(nil)
	frozen := s.instances[len(s.instances)-1]
	frozen.Signal(syscall.SIGSTOP)
	eventually(s.t, "the freeze", func() bool {
		e := s.second.do(command{Op: "getOrLoad", Key: key})
		return e.Kind == "loading" && e.finish("computed").Kind == "result"
	})
	frozen.Signal(syscall.SIGCONT)
	s.second.awaitCache(key)
}

func (s *scene) eachReadsTheOthersWrites() {
	keys, values := s.newRows(3)
	counter := s.newName()
	for i := range 5 {
		writer, reader := s.first, s.second
		if i%2 == 1 {
			writer, reader = reader, writer
		}
		values[keys[0]] = strconv.Itoa(i)
		writer.do(command{Op: "setMany", Values: values}).wantResult(nil)
		reader.do(command{Op: "getMany", Keys: keys, Consistent: true}).wantResult(values)
		writer.do(command{Op: "set", Key: keys[0], Value: "again"}).wantResult(nil)
		reader.do(command{Op: "get", Key: keys[0], Consistent: true}).wantResult("again")
		writer.do(command{Op: "incr", Key: counter, By: 1}).wantResult(i + 1)
	}
}

func (s *scene) aCrowdComputesOnce() {
	read := command{Op: "getOrLoad", Key: s.newName(), Lease: forever}
	holder := s.first.do(read)
	for range 20 {
		s.first.send(read)
		s.second.send(read)
	}
	s.second.settle()
	holder.finish("once").wantResult("once")
	for range 40 {
		s.next().wantResult("once")
	}
}

// Each process loads its own rows before it waits for the other's.
func (s *scene) overlappingPagesComputeEachRowOnce() {
	keys, values := s.newRows(50)
	s.first.do(command{Op: "setMany", Values: only(values, keys[10:])}).wantResult(nil)
	first := s.first.do(command{Op: "getOrLoadMany", Keys: keys[4:], Lease: forever}).wantLoading(keys[4:10]...)
	second := s.second.do(command{Op: "getOrLoadMany", Keys: keys, Lease: forever}).wantLoading(keys[:4]...)
	s.first.send(command{Op: "getOrLoadMany", Keys: append(keys[:50:50], keys[0]), Lease: forever})
	s.second.send(command{Op: "finish", ID: second.ID, Values: only(values, keys[:4])})
	s.second.settle()
	s.first.send(command{Op: "finish", ID: first.ID, Values: only(values, keys[4:10])})
	for range 3 {
		if e := s.next(); e.ID == first.ID {
			e.wantResult(only(values, keys[4:]))
		} else {
			e.wantResult(values)
		}
	}
}

func (s *scene) aFailedPageIsTakenOverWhole() {
	keys, values := s.newRows(10)
	page := command{Op: "getOrLoadMany", Keys: keys, Lease: forever}
	holder := s.first.do(page).wantLoading(keys...)
	own := s.newName()
	page.Keys = append(keys[:10:10], own)
	waiter := s.second.do(page).wantLoading(own)
	s.second.send(command{Op: "finish", ID: waiter.ID}) // there is no such row
	s.first.send(command{Op: "fail", ID: holder.ID})
	failure, successor := s.next(), s.next()
	if failure.from != s.first {
		failure, successor = successor, failure
	}
	failure.want("error")
	successor.wantLoading(keys...).finishMany(values).wantResult(values)
	s.first.do(page).wantLoading(own).finishMany(nil).wantResult(values)
}

func (s *scene) aPurgeBeatsAPage() {
	keys, values := s.newRows(3)
	page := s.first.do(command{Op: "getOrLoadMany", Keys: keys, Lease: forever})
	s.second.do(command{Op: "delete", Keys: keys[:1]}).wantResult(0)
	s.second.do(command{Op: "set", Key: keys[1], Value: "new"}).wantResult(nil)
	page.finishMany(values).wantResult(values)
	want := map[string]string{keys[1]: "new"}
	maps.Copy(want, only(values, keys[2:]))
	s.second.do(command{Op: "getMany", Keys: keys, Consistent: true}).wantResult(want)

	keys, values = s.newRows(3)
	tag := s.newName()
	page = s.first.do(command{Op: "getOrLoadMany", Keys: keys, Tags: []string{tag}, Lease: forever})
	s.second.do(command{Op: "purge", Tag: tag}).wantResult(0)
	page.finishMany(values).wantResult(values)
	s.second.do(command{Op: "getMany", Keys: keys, Consistent: true}).wantResult(map[string]string{})
}

// A caller who comes after a purge must not get what a load from before it returns.
func (s *scene) aPurgeBeatsThoseWhoShareALoad() {
	read := command{Op: "getOrLoad", Key: s.newName(), Tags: []string{s.newName()}, Lease: forever}
	holder := s.first.do(read)
	s.second.do(command{Op: "purge", Tag: read.Tags[0]}).wantResult(0)
	s.first.send(read)
	s.first.settle()
	result, late := holder.finish("old"), s.next()
	if result.ID != holder.ID {
		result, late = late, result
	}
	result.wantResult("old")
	late.finish("new").wantResult("new")
}
