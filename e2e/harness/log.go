package harness

import (
	"encoding/json"
	"strings"
	"sync"
)

// Startup is the log line that says that an instance is listening.
type Startup struct {
	Message   string   `json:"message"`
	Addrs     []string `json:"addr"`
	AdminAddr string   `json:"admin_addr"`
	MaxMemory int64    `json:"max_memory"`
	Dump      string   `json:"dump"`
}

// Log returns all that the latest run has printed so far.
func (in *Instance) Log() string { return in.run.log.String() }

// AwaitLog waits until the latest run has printed the text.
func (in *Instance) AwaitLog(text string) {
	in.t.Helper()
	Eventually(in.t, text+" in the log", func() bool { return strings.Contains(in.Log(), text) })
}

// AwaitListening waits for the start-up line of a launched instance, and points its client at it.
func (in *Instance) AwaitListening() {
	in.t.Helper()
	if !in.awaitStartup() {
		in.t.Fatalf("nexcached exited with status %d before it listened", in.Wait())
	}
	in.Client = NewClient(in.t, in.Started.Addrs[0], in.tls)
	in.Token = in.Env["TOKEN"]
}

// Admin returns a client of the ADMIN_ADDR listener.
func (in *Instance) Admin() *Client { return NewClient(in.t, in.Started.AdminAddr, nil) }

// awaitStartup reports whether the start-up line came before the process ended.
func (in *Instance) awaitStartup() (listening bool) {
	in.t.Helper()
	Eventually(in.t, "the start-up line", func() bool {
		for line := range strings.Lines(in.Log()) {
			var startup Startup
			if json.Unmarshal([]byte(line), &startup) == nil && startup.Message == "listening" {
				in.Started, listening = startup, true
				return true
			}
		}
		select {
		case <-in.run.exited:
			return true
		default:
			return false
		}
	})
	return listening
}

// logBuffer can be read while a process writes to it.
type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
