package e2e

import (
	"net/http"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

type leasedBatch struct {
	entries
	Leases  map[string]string `json:"leases"`
	Pending []string          `json:"pending"`
}

func TestABatchTakesTheLeasesThatAreFree(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in, loader := startLoading(t, b, nil, echoPath)
		putAll(in, "hit")
		in.Get("/keys/theirs?lease=1m").Want(http.StatusNotFound)
		got := harness.Decode[leasedBatch](in.Post("/batch/get?lease=1m", keysBody("hit", "a", "theirs", "b", "a")).Want(http.StatusOK))
		want(t, "entries", got.keys(), []string{"hit"})
		want(t, "pending", got.Pending, []string{"theirs"})
		want(t, "leases", len(got.Leases), 2)
		loader.WantCalls(0)

		in.Delete("/keys/b").Want(http.StatusNoContent)
		in.Post("/batch/put", entriesBody(
			`{"key":"a","value":"1","lease":"`+got.Leases["a"]+`"}`, `{"key":"b","value":"2","lease":"`+got.Leases["b"]+`"}`, `{"key":"c","value":"3"}`,
		)).WantValue(`{"stored":2,"superseded":["b"]}` + "\n")
		stored := harness.Decode[entries](in.Post("/batch/get?load=never", keysBody("a", "b", "c")).Want(http.StatusOK))
		want(t, "stored", stored.keys(), []string{"a", "c"})
	})
}

func TestOnlyItsHolderExtendsALease(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in, _ := startLoading(t, b, nil, echoPath)
		token := in.Get("/keys/k?lease=2s").Want(http.StatusNotFound).Header.Get("Lease")
		in.Get("/keys/k?lease=1m", "Lease: another").Want(http.StatusPreconditionFailed)
		in.Get("/keys/k?lease=1m", "Lease: "+token).Want(http.StatusNotFound).WantHeader("Lease", token)
		in.Get("/keys/k?lease=2500ms").Want(http.StatusNotFound).WantHeader("Lease", "") // it waits beyond the first 2 s
		in.Put("/keys/k", "v", "Lease: "+token).Want(http.StatusCreated)
		in.Get("/keys/k?lease=1m", "Lease: "+token).Want(http.StatusPreconditionFailed)
	})
}
