package memory

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

var sicknesses = []string{"hang", "drip", "chunked-drip", "flood", "headers", "unstored"}

// serveSick is a loader that fails in the way that its key names.
func (r *rig) serveSick(w http.ResponseWriter, req *http.Request) {
	sickness, _, _ := strings.Cut(strings.TrimPrefix(req.URL.Path, "/sick/"), "/")
	switch sickness {
	case "hang":
		<-req.Context().Done()
	case "drip", "chunked-drip":
		if sickness == "drip" {
			w.Header().Set("Content-Length", strconv.Itoa(len(r.largest)))
		}
		for at := 0; at < len(r.largest) && req.Context().Err() == nil; at += 8 * kib {
			_, _ = io.WriteString(w, r.largest[at:][:8*kib])
			w.(http.Flusher).Flush()
			time.Sleep(50 * time.Millisecond)
		}
	case "flood":
		for range 4 {
			_, _ = io.WriteString(w, r.largest)
		}
	case "headers":
		r.stored.Add(16 * kib)
		for i := range 2000 {
			w.Header().Set(fmt.Sprintf("%x", i), "")
		}
	case "unstored":
		w.Header().Set("Cache-Control", "no-store")
		_, _ = io.WriteString(w, r.largest)
	}
}

// sickOrigin has twice as many clients as there are connections ask for keys of every
// sickness, alone and in batches. Some wait, some leave, and some take no reply for a while.
func (r *rig) sickOrigin() tally {
	r.expected = []int{http.StatusBadGateway, http.StatusGatewayTimeout}
	return atOnce(2*r.connections, func(i int) int {
		time.Sleep(time.Duration(i) * 2 * time.Second / time.Duration(2*r.connections))
		key := fmt.Sprintf("sick/%s/%d/", sicknesses[i%len(sicknesses)], i)
		request := head(http.MethodGet, "/keys/"+key) + "\r\n"
		if i%5 == 0 {
			body := keys(key, 0, 1, 100)
			request = head(http.MethodPost, "/batch/get") + fmt.Sprintf("Content-Length: %d\r\n\r\n%s", len(body), body)
		}
		if i%5 == 0 || i%7 < 2 {
			return r.leaveAfter(time.Duration(i%7)*500*time.Millisecond, request)
		}
		end := r.converse(request)
		if i%7 == 2 {
			dwell()
		}
		return end("")
	})
}

// leaveAfter sends a request, and hangs up with its reply unread.
func (r *rig) leaveAfter(wait time.Duration, request string) int {
	conn := r.Dial().Send(request)
	time.Sleep(wait)
	_ = conn.Close()
	return noReply
}

// leases are taken by the thousand and never used, while more callers wait for one
// than there are connections.
func (r *rig) leases() tally {
	r.get("/keys/held?lease=5m")
	return atOnce(2*r.connections, func(i int) (status int) {
		time.Sleep(time.Duration(i) * 2 * time.Second / time.Duration(2*r.connections))
		if i%16 > 0 {
			return r.converse(head(http.MethodGet, "/keys/held?lease=3s") + "\r\n")("")
		}
		for n := range 500 {
			status = r.get(fmt.Sprintf("/keys/%s/%d/%d?lease=5m", r.largest[:n*8], i, n))
		}
		return status
	})
}
