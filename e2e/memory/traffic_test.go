package memory

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/nexcached/nexcached/e2e/harness"
)

// dwell gives the instance time to take in all that it was sent. Nothing shows
// from outside when it has, and too short a time can only lower the peak.
func dwell() { time.Sleep(500 * time.Millisecond) }

func (r *rig) put(key string, size int) int {
	return r.call(http.MethodPut, "/keys/"+key, strings.NewReader(r.largest[:size]), io.Discard)
}

func (r *rig) post(target, body string) int {
	return r.call(http.MethodPost, target, strings.NewReader(body), io.Discard)
}

func (r *rig) get(target string) int { return r.call(http.MethodGet, target, nil, io.Discard) }

// write stores about total bytes under new keys, in values of one size.
func (r *rig) write(prefix string, total, size int) tally {
	counts := tally{}
	for i := 0; i*(size+64) < total; {
		if size > kib {
			counts[r.put(prefix+strconv.Itoa(i), size)]++
			i++
		} else {
			counts[r.post("/batch/put", entries(prefix, i, batchLength, r.largest[:size]))]++
			i += batchLength
		}
	}
	return counts
}

func (r *rig) declaredUploads() tally {
	return atOnce(200, func(i int) int { return r.put("declared/"+strconv.Itoa(i), mib) })
}

func (r *rig) chunkedUploads() tally {
	return atOnce(200, func(i int) int {
		unsized := io.MultiReader(strings.NewReader([]string{r.largest, r.thousandfold}[i%2][:mib]))
		return r.call(http.MethodPut, "/keys/chunked/"+strconv.Itoa(i), unsized, io.Discard)
	})
}

// slowReaders ask for large values and take none of them until the whole cache has been overwritten.
func (r *rig) slowReaders() tally {
	const values = 4
	for i := range values {
		r.put("slow/"+strconv.Itoa(i), len(r.largest)/2)
	}
	return r.holding(100,
		func(i int) []string {
			return []string{head(http.MethodGet, "/keys/slow/"+strconv.Itoa(i%values)) + "\r\n"}
		},
		func() {
			dwell()
			r.write("over/", r.limit, 64*kib)
		}, "")
}

func (r *rig) manyConnections() tally {
	return r.holding(2000, func(int) []string { return []string{head(http.MethodGet, "/healthz") + "\r\n"} }, dwell, "")
}

func (r *rig) largeLoads() tally {
	return atOnce(64, func(i int) int { return r.get("/keys/load/" + strconv.Itoa(i)) })
}

// largestBatches are of MAX_VALUE bytes and 1,000 entries, or of 1,000 of the longest keys.
func (r *rig) largestBatches() tally {
	long := strings.Repeat("k", min(4090, len(r.largest)/batchLength-10))
	put := entries("batch/", 0, batchLength, r.largest[:len(r.largest)/batchLength-40])
	bodies := [][2]string{
		{"/batch/put", put},
		{"/batch/get", keys("batch/", 0, 1, batchLength)},
		{"/batch/get", keys(long, 0, 1, batchLength)},
		{"/batch/delete", keys(long, 0, 1, batchLength)},
	}
	r.post("/batch/put", put)
	return atOnce(64, func(i int) int { return r.post(bodies[i%len(bodies)][0], bodies[i%len(bodies)][1]) })
}

// headerLines are nearly 16 KiB of lines with this value.
func headerLines(value string) string {
	var lines strings.Builder
	for i := 0; lines.Len()+len(value) < 16*kib-200; i++ {
		fmt.Fprintf(&lines, "X%x:%s\r\n", i, value)
	}
	return lines.String()
}

var (
	uploadHead = head(http.MethodPut, "/keys/headers")
	shortLines = headerLines(strings.Repeat("v", 126)) // as many as are allowed
	longLines  = headerLines(strings.Repeat("v", 4000))
)

const halfABody = "Content-Length: 2\r\n\r\nv"

// holdAll has a crowd hold a request open.
func (r *rig) holdAll(rest string, start ...string) tally {
	return r.holding(r.crowd(), func(int) []string { return start }, dwell, rest)
}

func (r *rig) longHeaders() tally { return r.holdAll("v", uploadHead+longLines+halfABody) }
func (r *rig) manyHeaders() tally { return r.holdAll("v", uploadHead+shortLines+halfABody) }
func (r *rig) lateHeaders() tally { return r.holdAll("v", uploadHead, shortLines+halfABody) }

// pipelinedHeaders come in one piece with an earlier request: whole, or less their end.
func (r *rig) pipelinedHeaders() tally {
	return r.holding(r.crowd(), func(i int) []string {
		return []string{head(http.MethodGet, "/healthz") + "\r\n" + uploadHead + shortLines + halfABody[:i%2*len(halfABody)]}
	}, dwell, halfABody)
}

// rotatingHeaders move a long header from line to line, so that a parser which keeps
// a buffer for each line would grow them all.
func (r *rig) rotatingHeaders() tally {
	return atOnce(r.crowd(), func(int) (status int) {
		var requests strings.Builder
		for round := range 12 {
			requests.WriteString(head(http.MethodGet, "/healthz") + strings.Repeat("X:v\r\n", round) + "Y:" + r.largest[:5000] + "\r\n\r\n")
		}
		return r.converse(requests.String(), "")("")
	})
}

// slowReadersOf has a crowd ask for one of a few values many times, and take none.
func (r *rig) slowReadersOf(prefix string, values int) tally {
	return r.holding(r.crowd(), func(i int) []string {
		return []string{strings.Repeat(head(http.MethodGet, "/keys/"+prefix+strconv.Itoa(i%values))+"\r\n", 40)}
	}, dwell, "")
}

func (r *rig) slowReadersOfTags() tally {
	var tags []string
	for i := range 250 {
		tags = append(tags, r.largest[60*i:][:60])
	}
	r.Put("/keys/tagged/0", r.largest[:24*kib-1], "Cache-Tag: "+strings.Join(tags, ",")).Want(http.StatusCreated)
	return r.slowReadersOf("tagged/", 1)
}

func (r *rig) slowReadersOfCompressed() tally {
	const values = 8
	for i := range values {
		r.Put("/keys/compressed/"+strconv.Itoa(i), r.thousandfold).Want(http.StatusCreated)
	}
	r.write("over/", r.Stats().MaxBytes/4, 16*kib)
	harness.Eventually(r.t, "the values to be compressed", func() bool {
		return r.Stats().ValueBytes > values*len(r.thousandfold)
	})
	return r.slowReadersOf("compressed/", values)
}

// walks are the requests that go over the whole cache, and those of an operator's tools.
func (r *rig) walks() tally {
	targets := []string{"/keys?limit=10000", "/metrics", "/stats", "/", "/openapi.yaml"}
	return atOnce(64, func(i int) int {
		switch {
		case i == 0 && !r.fleet:
			return r.post("/dump", "")
		case i <= 4:
			return r.get("/dump")
		}
		return r.get(targets[i%len(targets)])
	})
}

// sharedHits read more large values than the near copy has room for.
func (r *rig) sharedHits() tally {
	const values = 20
	for i := range values {
		r.put("shared/"+strconv.Itoa(i), len(r.largest))
	}
	return atOnce(100, func(i int) int { return r.get("/keys/shared/" + strconv.Itoa(i%values)) })
}

func (r *rig) imports() tally {
	dump := entries("import/", 0, 4, r.largest)
	return atOnce(4, func(int) int { return r.call(http.MethodPut, "/dump", strings.NewReader(dump), io.Discard) })
}
