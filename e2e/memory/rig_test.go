package memory

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
)

const batchLength = 1000

// What a scenario may evict.
type eviction int

const (
	itsLoan    eviction = iota
	nothing             // on a sidecar
	everyEntry          // by what it stores
)

// A setup says what an instance has beyond the defaults, and what to expect.
type setup struct {
	loader, tls, fleet bool
	cores              int
	evicts             eviction
	small              bool // the scenario always runs with 32 MiB too
	swamps             bool // stalled transfers may hold every slot, so only ADMIN_ADDR is sure to answer meanwhile
}

// A rig is an instance, and the means to load it from many goroutines.
type rig struct {
	*harness.Instance

	setup
	t           *testing.T
	expected    []int // statuses of errors, beside 404 and 503
	trust       *tls.Config
	limit       int
	connections int // the default MAX_CONNECTIONS
	// Values of the default MAX_VALUE: one that does not compress, and one that does.
	largest, thousandfold string
	filled                int // small entries written by fill

	before harness.Stats
	causes sync.Map
	stored atomic.Int64 // bytes of new entries, unless they may evict every other
}

func newRig(t *testing.T, limit int, with setup) *rig {
	r := &rig{t: t, setup: with, limit: limit, connections: 128, largest: noise(limit / 16), thousandfold: strings.Repeat("v", limit/16)}
	if limit >= 96*mib {
		r.connections = 512
	}
	routes := http.NewServeMux()
	routes.HandleFunc("/large/", r.serveLargest)
	routes.HandleFunc("/sick/", r.serveSick)
	routes.Handle("/healthy/", harness.Respond(http.StatusOK, r.largest[:20*kib]))
	routes.HandleFunc("/slow/", func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(500 * time.Millisecond)
		_, _ = io.WriteString(w, r.largest[:256])
	})
	origin := httptest.NewUnstartedServer(routes)
	t.Cleanup(origin.Close)
	r.Instance = harness.New(t, harness.Env{"MAX_MEMORY": strconv.Itoa(limit), "ADMIN_ADDR": "127.0.0.1:0"}, harness.Plain)
	if with.tls {
		origin.StartTLS()
		r.shareCertificate(origin)
	} else {
		origin.Start()
	}
	if with.loader {
		r.Env["LOADER_URL"] = "load/=" + origin.URL + "/large/{key} healthy/=" + origin.URL + "/healthy/{key}"
		r.Env["LOADERS"], r.Env["LOADER_SICK_URL"], r.Env["LOADER_SICK_TIMEOUT"] = "sick,slow", origin.URL+"/sick/{+key}", "2s"
		r.Env["LOADER_SLOW_URL"], r.Env["LOADER_SLOW_CONCURRENCY"] = origin.URL+"/slow/{+key}", strconv.Itoa(min(64, r.connections/4))
		r.Env["LOADER_CONCURRENCY"], r.Env["LOADER_SICK_CONCURRENCY"] = "32", "32"
		r.Env["LOADER_TIMEOUT"] = "40s" // a load's waits for memory add up on a busy machine
	}
	if with.cores > 0 {
		harness.Environ("GOMAXPROCS=" + strconv.Itoa(with.cores))(r.Instance)
	}
	if with.fleet {
		maps.Copy(r.Env, harness.Fleet(harness.StartValkey(t, harness.ValkeyServer).URL()))
	}
	r.Start()
	return r
}

// noise is text that does not compress.
func noise(size int) string {
	random := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	return base64.RawURLEncoding.EncodeToString(random)[:size]
}

// serveLargest is a loader. Only keys that end in an even digit get a declared length.
func (r *rig) serveLargest(w http.ResponseWriter, req *http.Request) {
	if path := req.URL.Path; path[len(path)-1]%2 == 0 {
		w.Header().Set("Content-Length", strconv.Itoa(len(r.largest)))
	}
	_, _ = io.WriteString(w, r.largest) // the instance may have given up
}

// shareCertificate has the instance serve with the loader's certificate, and all sides trust it.
func (r *rig) shareCertificate(origin *httptest.Server) {
	key, err := x509.MarshalPKCS8PrivateKey(origin.TLS.Certificates[0].PrivateKey)
	harness.Check(r.t, err)
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	r.Env["TLS_KEY_FILE"] = r.WriteFile("key.pem", encode("PRIVATE KEY", key))
	r.Env["TLS_CERT_FILE"] = r.WriteFile("cert.pem", encode("CERTIFICATE", origin.Certificate().Raw))
	r.trust = &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "127.0.0.1"}
	r.trust.RootCAs.AddCert(origin.Certificate())
	harness.TLS(r.trust)(r.Instance)
	harness.Environ("SSL_CERT_FILE=" + r.Env["TLS_CERT_FILE"])(r.Instance)
}

// fill leaves no page of the cache untouched: it is full of small entries, which
// compress to about a half, and has been dumped.
func (r *rig) fill() {
	half := 200
	if r.fleet { // where each entry takes far longer
		half = 900
	}
	for r.Stats().Evictions == 0 && !r.t.Failed() {
		for range 4 {
			r.Post("/batch/put", r.filling(r.filled, half)).Want(http.StatusOK)
			if r.fleet { // where a batch of writes leaves no near copies
				r.post("/batch/get", keys("small/", r.filled, 1, batchLength))
			}
			r.filled += batchLength
		}
	}
	if !r.fleet {
		r.Post("/dump", "").Want(http.StatusOK)
	}
}

// fillings saves most of the time of each fill but the first.
var fillings = map[[3]int]string{}

func (r *rig) filling(first, half int) string {
	id := [3]int{r.limit, first, half}
	if fillings[id] == "" {
		batch := make([]string, batchLength)
		for i := range batch {
			own := r.largest[(first+i)*half%(len(r.largest)-half):][:half]
			batch[i] = fmt.Sprintf(`{"key":"small/%d","value":"%s%s"}`, first+i, r.largest[:half], own)
		}
		fillings[id] = `{"entries":[` + strings.Join(batch, ",") + `]}`
	}
	return fillings[id]
}

// entries is the body of a batch of n keys, numbered from first.
func entries(prefix string, first, n int, value string) string {
	list := make([]string, n)
	for i := range list {
		list[i] = fmt.Sprintf(`{"key":"%s%d","value":"%s"}`, prefix, first+i, value)
	}
	return `{"entries":[` + strings.Join(list, ",") + `]}`
}

// keys is the body of a batch of n keys, numbered from first in steps.
func keys(prefix string, first, step, n int) string {
	list := make([]string, n)
	for i := range list {
		list[i] = fmt.Sprintf(`"%s%d"`, prefix, first+i*step)
	}
	return `{"keys":[` + strings.Join(list, ",") + `]}`
}

// noReply stands for the status of a request whose connection was closed.
const noReply = 0

// call makes a request, copies the reply's body to out, and returns its status.
func (r *rig) call(method, target string, body io.Reader, out io.Writer) int {
	req, err := http.NewRequestWithContext(r.t.Context(), method, r.URL+target, body)
	if err != nil {
		r.t.Error(err)
		return noReply
	}
	resp, err := r.HTTP.Do(req)
	return r.finish(resp, err, out)
}

func (r *rig) finish(resp *http.Response, err error, out io.Writer) int {
	if err != nil {
		return noReply
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusBadRequest && resp.StatusCode != http.StatusNotFound && !slices.Contains(r.expected, resp.StatusCode) &&
		(resp.StatusCode != http.StatusServiceUnavailable || resp.Header.Get("Retry-After") == "") {
		detail, _ := io.ReadAll(resp.Body)
		r.t.Errorf("got %s %s; under load the only refusal is 503 with Retry-After", resp.Status, detail)
	}
	if resp.StatusCode == http.StatusServiceUnavailable {
		detail, _ := io.ReadAll(resp.Body)
		r.note(string(detail))
	}
	if _, err := io.Copy(out, resp.Body); err != nil {
		return noReply
	}
	return resp.StatusCode
}

func (r *rig) connect() (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(r.t.Context(), "tcp", r.Started.Addrs[0])
	if err != nil {
		return nil, err
	}
	if r.trust != nil {
		conn = tls.Client(conn, r.trust)
	}
	return conn, conn.SetDeadline(time.Now().Add(harness.Patience))
}

// crowd is as many connections as leave the bystander some: 500 on a sidecar.
func (r *rig) crowd() int { return r.connections - 12 }

// note logs each cause of a refusal once.
func (r *rig) note(cause string) {
	if _, seen := r.causes.LoadOrStore(cause, true); !seen {
		r.t.Log(strings.TrimSpace(cause))
	}
}

// converse opens a connection, sends the parts of start one by one, and returns how to send the
// rest and get the reply's status.
func (r *rig) converse(start ...string) (end func(rest string) int) {
	conn, err := r.connect()
	if err != nil {
		return func(string) int { return noReply }
	}
	// Whatever fails here fails the reading of the reply too.
	for i, part := range start {
		if i > 0 {
			dwell()
		}
		_, _ = io.WriteString(conn, part)
	}
	return func(rest string) int {
		defer conn.Close()
		_, _ = io.WriteString(conn, rest)
		resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
		return r.finish(resp, err, io.Discard)
	}
}

// head is a request's head, less the empty line that ends it.
func head(method, target string) string {
	return method + " " + target + " HTTP/1.1\r\nHost: localhost\r\n"
}

// A tally counts replies by status.
type tally map[int]int

func (c tally) served() int {
	return c[http.StatusOK] + c[http.StatusCreated] + c[http.StatusNoContent]
}

// atOnce makes n requests side by side.
func atOnce(n int, request func(i int) (status int)) tally {
	statuses := make([]int, n)
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { statuses[i] = request(i) })
	}
	all.Wait()
	counts := tally{}
	for _, status := range statuses {
		counts[status]++
	}
	return counts
}

// holding starts n requests, calls meanwhile while they are unfinished, and then ends each with
// rest. It does not wait long for all to start, since some may be queued behind the others.
func (r *rig) holding(n int, start func(i int) []string, meanwhile func(), rest string) tally {
	started, release := make(chan bool, n), make(chan bool)
	counts := make(chan tally, 1)
	go func() {
		counts <- atOnce(n, func(i int) int {
			end := r.converse(start(i)...)
			started <- true
			<-release
			return end(rest)
		})
	}()
	late, cancel := context.WithTimeout(r.t.Context(), 3*time.Second)
	defer cancel()
	for range n {
		select {
		case <-started:
		case <-late.Done():
		}
	}
	meanwhile()
	close(release)
	return <-counts
}
