package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/nexcached/nexcached/e2e/harness"
)

// operation is a request on one key. Every value is an integer, so that any of them can be counted up.
type operation struct {
	kind, key       string
	value, expected int
}

// outcome is a reply's status, and the integer in its body if it has one.
type outcome struct{ status, value int }

// absent is the register's state when the key has no value. Written values are positive.
const absent = 0

// perform is the sequential cache: what an operation leaves in the register, and what it answers.
func perform(state int, op operation) (int, outcome) {
	switch {
	case op.kind == "get" && state == absent:
		return state, outcome{404, 0}
	case op.kind == "get":
		return state, outcome{200, state}
	case op.kind == "incr":
		return state + 1, outcome{200, state + 1}
	case op.kind == "create" && state != absent, strings.HasSuffix(op.kind, "-if") && state != op.expected:
		return state, outcome{412, 0}
	case strings.HasPrefix(op.kind, "delete"):
		return absent, outcome{204, 0}
	case state == absent:
		return op.value, outcome{201, 0}
	default:
		return op.value, outcome{204, 0}
	}
}

var register = porcupine.Model{
	Init: func() any { return absent },
	Step: func(state, input, output any) (bool, any) {
		next, expected := perform(state.(int), input.(operation))
		return output == expected, next
	},
}

// historian is one client, which records what it does. Its conditions name the last value that it read.
type historian struct {
	in          *harness.Instance
	contentType string
	epoch       time.Time
	etag        string
	lastRead    int
	history     []porcupine.Operation
}

func (h *historian) do(op operation) {
	target, body, contentType := "/keys/"+op.key, strconv.Itoa(op.value), "Content-Type: "+h.contentType
	op.expected = h.lastRead
	var reply harness.Reply
	began := time.Since(h.epoch)
	switch op.kind {
	case "get":
		reply = h.in.Get(target)
	case "incr":
		reply = h.in.Post("/incr/"+op.key, "")
	case "put":
		reply = h.in.Put(target, body, contentType)
	case "create":
		reply = h.in.Put(target, body, contentType, "If-None-Match: *")
	case "put-if":
		reply = h.in.Put(target, body, contentType, "If-Match: "+h.etag)
	case "delete":
		reply = h.in.Delete(target)
	case "delete-if":
		reply = h.in.Delete(target, "If-Match: "+h.etag)
	}
	ended := time.Since(h.epoch)
	value, _ := strconv.Atoi(reply.Body) // 0 for a reply with no value
	if op.kind == "get" && reply.Status == http.StatusOK {
		h.etag, h.lastRead = reply.Header.Get("ETag"), value
	}
	h.history = append(h.history, porcupine.Operation{
		Input: op, Output: outcome{reply.Status, value}, Call: int64(began), Return: int64(ended),
	})
}

func TestOperationsOnAKeyAreLinearizable(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in := b.Start(t, nil)
		// Values are written under a counter's type, so that equal numbers have equal ETags.
		in.Post("/incr/sample", "").WantValue("1")
		sample := in.Get("/keys/sample").Header
		kinds := []string{"get", "get", "get", "incr", "put", "create", "put-if", "put-if", "delete", "delete-if"}

		outcomes := map[string]bool{}
		for round := range uint64(10) {
			epoch, key := time.Now(), fmt.Sprint("round", round)
			clients := make([]historian, 6)
			var running sync.WaitGroup
			for i := range clients {
				clients[i] = historian{in: in, contentType: sample.Get("Content-Type"), epoch: epoch, etag: sample.Get("ETag"), lastRead: 1}
				random := rand.New(rand.NewPCG(round, uint64(i)))
				running.Go(func() {
					for range 80 {
						clients[i].do(operation{kind: kinds[random.IntN(len(kinds))], key: key, value: 1 + random.IntN(8)})
					}
				})
			}
			running.Wait()

			var history []porcupine.Operation
			for _, client := range clients {
				history = append(history, client.history...)
			}
			if result := porcupine.CheckOperationsTimeout(register, history, harness.Patience); result != porcupine.Ok {
				t.Fatalf("round %d: %s: %v", round, result, history)
			}
			for _, op := range history {
				outcomes[fmt.Sprint(op.Input.(operation).kind, op.Output.(outcome).status)] = true
			}
		}
		want(t, "kinds of outcome seen", len(outcomes), 12)
	})
}

func TestContendedUpdatesAreNotLost(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in := b.Start(t, nil)
		in.Put("/keys/swapped", "").Want(201)
		const clients, updates = 6, 25
		var running sync.WaitGroup
		for range clients {
			running.Go(func() {
				for done := 0; done < updates && !t.Failed(); {
					read := in.Get("/keys/swapped").Want(200)
					if write := in.Put("/keys/swapped", read.Body+"x", "If-Match: "+read.Header.Get("ETag")); write.Status != http.StatusPreconditionFailed {
						write.Want(204)
						in.Post("/incr/counted", "").Want(200)
						done++
					}
				}
			})
		}
		running.Wait()
		in.Get("/keys/swapped").WantValue(strings.Repeat("x", clients*updates))
		in.Get("/keys/counted").WantValue(strconv.Itoa(clients * updates))
	})
}
