package server

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

// When a head came in with an earlier request, its end is not seen, and the start of its body is weighed with it.
func TestABodyTakenForAHeadIsNeverAltered(t *testing.T) {
	for name, c := range map[string]struct {
		value      string
		othersHold int64
		want       int
	}{
		"all line ends": {strings.Repeat("\n", 10_000), 0, http.StatusOK},
		"no room":       {strings.Repeat("v", 10_000), headMemory, http.StatusServiceUnavailable},
	} {
		t.Run(name, func(t *testing.T) {
			first := make(chan bool)
			addr := start(t, Options{MaxConnections: 1, StallTimeout: StallTimeout}, func(w http.ResponseWriter, r *http.Request) {
				if r.Method == http.MethodGet {
					_ = w.(*reply).conn.server.heads.Acquire(context.Background(), c.othersHold)
					close(first)
				} else if got, err := io.ReadAll(r.Body); err == nil && string(got) != c.value {
					t.Errorf("the handler read %.10q…, want %.10q…", got, c.value)
				}
			})
			client := dial(t, addr, fmt.Sprintf("GET /%s\r\nPUT /%[1]sConnection: close\r\nContent-Length: %d\r\n\r\n", host, len(c.value)))
			defer client.Close()
			<-first
			_, _ = io.WriteString(client, c.value)
			all, _ := io.ReadAll(client)
			if second := string(all[max(strings.LastIndex(string(all), "HTTP/1.1 "), 1):]); !strings.HasPrefix(second, fmt.Sprint("HTTP/1.1 ", c.want)) {
				t.Errorf("got %.40q, want %d", second, c.want)
			}
		})
	}
}
