package harness

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/valkey-io/valkey-go"
)

// The programs that a [Valkey] can run.
const (
	ValkeyServer = "valkey-server"
	RedisServer  = "redis-server"
)

var serverPackages = map[string]string{ValkeyServer: "conda-forge's valkey-server", RedisServer: "Debian's redis-server"}

// Valkey is a server on loopback, with a port and a folder that it keeps across runs.
type Valkey struct {
	Port string

	t            testing.TB
	program, dir string
	run          *run
}

// Ports come from below the range that the kernel hands out, so none is taken between two runs of a server.
var (
	firstPort  = rand.N(20_000)
	portsTried atomic.Int64
)

// FreePort returns a port on loopback that nothing listens on.
func FreePort(t testing.TB) string {
	for {
		port := strconv.Itoa(10_000 + (firstPort+int(portsTried.Add(1)))%20_000)
		if ln, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:"+port); err == nil {
			Check(t, ln.Close())
			return port
		}
	}
}

// NewValkey prepares a server but does not start it. In the lines of its configuration, $PORT stands for its port.
func NewValkey(t testing.TB, program string, config ...string) *Valkey {
	t.Helper()
	v := &Valkey{t: t, program: Need(t, program, "install "+serverPackages[program]), Port: FreePort(t), dir: shortTempDir(t)}
	config = append([]string{
		"bind 127.0.0.1", "port $PORT", "unixsocket " + filepath.Join(v.dir, "socket"), `save ""`,
		"user harness on >harness ~* &* +@all",
	}, config...)
	Check(t, os.WriteFile(filepath.Join(v.dir, "conf"), []byte(strings.ReplaceAll(strings.Join(config, "\n"), "$PORT", v.Port)), 0o600))
	return v
}

// StartValkey returns a new server that is listening.
func StartValkey(t testing.TB, program string, config ...string) *Valkey {
	t.Helper()
	v := NewValkey(t, program, config...)
	v.Start()
	return v
}

// Start runs the server and waits until it answers.
func (v *Valkey) Start(args ...string) {
	v.t.Helper()
	cmd := exec.CommandContext(context.Background(), v.program, append([]string{filepath.Join(v.dir, "conf")}, args...)...)
	cmd.Dir = v.dir
	v.run = launch(v.t, cmd)
	Eventually(v.t, "Valkey to answer", func() bool {
		select {
		case <-v.run.exited:
			v.t.Fatal("Valkey has exited")
		default:
		}
		_, err := v.Try("PING")
		return err == nil
	})
}

// Addr returns the server's host and port.
func (v *Valkey) Addr() string { return "127.0.0.1:" + v.Port }

// Socket returns the path of the server's Unix socket.
func (v *Valkey) Socket() string { return filepath.Join(v.dir, "socket") }

// URL returns the VALKEY_URL of a server with no password.
func (v *Valkey) URL() string { return "redis://" + v.Addr() }

// Fleet returns the settings that join an instance to a fleet at this URL.
func Fleet(url string) Env { return Env{"VALKEY_URL": url, "VALKEY_NAMESPACE": "test"} }

// Signal sends a signal and does not wait.
func (v *Valkey) Signal(signal os.Signal) {
	v.t.Helper()
	Check(v.t, v.run.cmd.Process.Signal(signal))
}

// Kill sends SIGKILL and waits for the process to end.
func (v *Valkey) Kill() {
	v.t.Helper()
	v.Signal(os.Kill)
	<-v.run.exited
}

// Try runs a command as an administrator, over the Unix socket, so it needs none of the server's TLS or passwords.
func (v *Valkey) Try(command ...string) (valkey.ValkeyMessage, error) {
	options := valkey.MustParseURL("unix://harness:harness@" + v.Socket())
	options.ForceSingleClient, options.DisableCache, options.DisableRetry = true, true, true
	options.RingScaleEachConn, options.ReadBufferEachConn, options.WriteBufferEachConn = 1, 4096, 4096
	client, err := valkey.NewClient(options)
	if err != nil {
		return valkey.ValkeyMessage{}, err
	}
	defer client.Close()
	return client.Do(v.t.Context(), client.B().Arbitrary(command...).Build()).ToMessage()
}

// Do is [Valkey.Try] for a command that must work.
func (v *Valkey) Do(command ...string) *valkey.ValkeyMessage {
	v.t.Helper()
	reply, err := v.Try(command...)
	if err != nil {
		v.t.Fatalf("%.100q: %v", command, err)
	}
	return &reply
}

// Text returns a command's reply as text.
func (v *Valkey) Text(command ...string) string {
	v.t.Helper()
	reply, err := v.Do(command...).ToAny()
	Check(v.t, err)
	return fmt.Sprint(reply)
}

// Strings returns a command's reply as a list.
func (v *Valkey) Strings(command ...string) []string {
	v.t.Helper()
	list, err := v.Do(command...).AsStrSlice()
	Check(v.t, err)
	return list
}

// Info returns a field of INFO, or "" if there is none.
func (v *Valkey) Info(field string) string {
	v.t.Helper()
	_, rest, _ := strings.Cut(v.Text("INFO", "everything"), "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}
