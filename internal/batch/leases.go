package batch

import (
	"errors"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/nexcached/nexcached/internal/entry"
)

// leases are what a Get with a lease has to say beside the values.
type leases struct {
	Granted map[string]string `json:"leases"`
	Pending []string          `json:"pending"`
}

func (l *leases) add(key, token string, err error) {
	if token != "" {
		l.Granted[key] = token
	}
	if errors.Is(err, entry.ErrLeased) {
		l.Pending = append(l.Pending, key)
	}
}

// object returns them as a JSON object. A key that was asked for twice does not wait for itself.
func (l *leases) object() []byte {
	l.Pending = slices.DeleteFunc(l.Pending, func(key string) bool { return l.Granted[key] != "" })
	text, _ := json.Marshal(l, json.Deterministic(true)) // keys are valid UTF-8
	return text
}
