package harness

import (
	"maps"
	"testing"
)

// Backend is one of the stores that can stand behind the API.
type Backend struct {
	Name string
	// settings select the store, and give the test an empty one of its own.
	settings func(testing.TB) Env
}

// Local is the back end of a single instance.
var Local = Backend{Name: "local", settings: func(testing.TB) Env { return Env{} }}

var backends = []Backend{
	Local,
	{Name: "fleet", settings: func(t testing.TB) Env { return Fleet(StartValkey(t, ValkeyServer).URL()) }},
}

// EachBackend makes a test parallel, and runs it once per back end. It is for promises that hold whatever the store.
func EachBackend(t *testing.T, test func(*testing.T, Backend)) {
	t.Helper()
	t.Parallel()
	for _, backend := range backends {
		t.Run(backend.Name, func(t *testing.T) {
			t.Parallel()
			test(t, backend)
		})
	}
}

// Start starts an instance with an empty cache on this back end.
func (b Backend) Start(t testing.TB, env Env, options ...Option) *Instance {
	t.Helper()
	settings := b.settings(t)
	maps.Copy(settings, env)
	return Start(t, settings, options...)
}
