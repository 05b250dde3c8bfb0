package through

import (
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

var writable = env{"LOADER_WRITES": "true"}

// echoRequest answers with the method, the target and the body.
func echoRequest(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // a short body shows in the reply
	harness.Respond(200, r.Method+" "+r.RequestURI+" "+string(body))(w, r)
}

func TestWritesNeedTheLoadersOwnSetting(t *testing.T) {
	t.Parallel()
	origin := harness.NewLoader(t, echoRequest)
	url := origin.URL + "/{+key}"
	named := harness.Start(t, env{"LOADER_URL": url, "LOADER_WRITES": "true", "LOADERS": "shop", "LOADER_SHOP_URL": url})
	general := harness.Start(t, env{"LOADER_URL": url, "LOADERS": "shop", "LOADER_SHOP_URL": url, "LOADER_SHOP_WRITES": "true"})
	for _, method := range []string{"POST", "PUT", "PATCH", "DELETE"} {
		named.Do(method, "/through/shop/a", "v").WantProblem(405, "NEXCACHED_LOADER_SHOP_WRITES")
		general.Do(method, "/through/a", "v").WantProblem(405, "NEXCACHED_LOADER_WRITES")
	}
	for _, method := range []string{"TRACE", "trace", "MOVE", "COPY"} {
		general.Do(method, "/through/shop/a", "").WantProblem(405, "TRACE")
	}
	general.Put("/through/shop/%2e%2e/a", "v").WantProblem(400)
	general.Put("/through/shop/a", "v", "Sec-Fetch-Site: cross-site").WantProblem(403)
	origin.WantCalls(0)
	general.Put("/through/shop/a", "v").WantValue("PUT /a v")
}

func TestWriteIsSentOnAsItCame(t *testing.T) {
	t.Parallel()
	in, origin := start(t, local, writable, echoRequest)
	headers := []string{alice, bob, `If-Match: "v1"`, "If-Unmodified-Since: " + modified, "Content-Type: text/x", "Content-Encoding: gzip", "Idempotency-Key: 1"}
	for _, method := range []string{"POST", "PUT", "PATCH", "DELETE", "OPTIONS", "PROPFIND"} {
		for _, body := range []string{"", "body", large} {
			got, err := send(t.Context(), in.Client, method, "/through/api/a?b=%26", body, append(headers, "Connection: X-Hop", "X-Hop: 1")...)
			if got.body != method+" /base/a?b=%26 "+body {
				t.Errorf("%s gave %.200v: %v", method, got, err)
			}
			call := lastCall(t, origin)
			for _, header := range append(headers, "X-Hop: ") {
				if name, value, _ := strings.Cut(header, ": "); call.Header.Get(name) != value || call.ContentLength != int64(len(body)) {
					t.Errorf("%s came with %v, want %s and %d bytes", method, call.Header, header, len(body))
				}
			}
		}
	}
	origin.WantCalls(6 * 3)

	conn := in.Dial().Begin("PUT", "/through/api/a", "Transfer-Encoding: chunked", "Expect: 100-continue")
	conn.Reply().Want(100)
	conn.Send("2\r\nbo\r\n2\r\ndy\r\n0\r\n\r\n").Reply().WantValue("PUT /base/a body")

	for _, status := range []int{201, 303, 307, 412, 500} {
		origin.Serve(harness.Respond(status, "theirs", `ETag: "v2"`, "Location: "+origin.URL+"/base/b", "Set-Cookie: a=b"))
		reply := wantReply(t, in.Post("/through/api/a", ""), status, "theirs", "").WantHeader("ETag", `"v2"`).WantHeader("Set-Cookie", "a=b")
		wantLeadsTo(t, in.URL+"/through/api/a", reply.Header.Get("Location"), in.URL+"/through/api/b")
	}
}

func TestBodyIsNeverTakenForARequest(t *testing.T) {
	t.Parallel()
	in, origin := start(t, local, writable, echoRequest)
	const inner = "DELETE /base/inner HTTP/1.1\r\nHost: localhost\r\n\r\n"
	length := fmt.Sprint("Content-Length: ", len(inner))
	for _, method := range []string{"GET", "DELETE", "POST"} {
		in.Dial().Begin(method, "/through/api/a", length).Send(inner).Reply()
		in.Dial().Begin(method, "/through/api/b", length, "Connection: Content-Length").Send(inner).Reply()
		in.Dial().Begin(method, "/through/api/c", "Transfer-Encoding: chunked").Send(fmt.Sprintf("%x\r\n%s\r\n0\r\n\r\n", len(inner), inner)).Reply()
		in.Dial().Begin(method, "/through/api/d", "Content-Length: 0", "Transfer-Encoding: chunked").Send("0\r\n\r\n").Reply().Want(400)
		in.Get("/through/api/" + method).WantValue("GET /base/" + method + " ")
	}
	for _, call := range origin.Calls() {
		if call.URL.Path == "/base/inner" {
			t.Error("the origin took a body for a request")
		}
	}
}

func TestWhatAWriteDrops(t *testing.T) {
	issue := []string{"issues/7", "issues/7?full", "issues", "issues/", "issues?page=2"}
	all := append(slices.Clone(issue), "issues/70", "issues/7/labels", "users/1", "grouped")
	reads := func(w http.ResponseWriter, r *http.Request) {
		if path.Base(r.URL.Path) == "grouped" {
			w.Header().Set("Cache-Groups", `"a", "b"`)
		}
		mine(w, r)
	}
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in, origin := start(t, b, writable, nil)
		for i, c := range []struct {
			path    string
			status  int
			header  string // $ stands for the URL of this case's folder
			dropped []string
		}{
			{"issues/7", 200, "X: 1", issue},
			{"issues/7?notify=/a/b", 204, "X: 1", issue},
			{"issues/7", 500, "X: 1", issue},
			{"issues/7", 422, "Location: $users/1", nil},
			{"issues", 201, "Location: $issues/7", issue},
			{"other/1", 303, "Location: ../users/1", []string{"users/1"}},
			{"other/1", 201, "Location: http://elsewhere.test/base/6/users/1", nil},
			{"other/1", 200, `Cache-Group-Invalidation: "x", "b"`, []string{"grouped"}},
		} {
			folder, callers := fmt.Sprint("/", i, "/"), []string{alice, "Accept: */*"}
			missesOf := func(caller string) []string {
				origin.Serve(reads)
				return slices.DeleteFunc(slices.Clone(all), func(path string) bool { return isHit(in.Get("/through/api"+folder+path, caller).Want(200)) })
			}
			for _, caller := range callers {
				missesOf(caller)
			}
			harness.WantText(t, in.Get("/keys?tag=a").Body, `"api`+folder+`grouped"`)
			origin.Serve(harness.Respond(c.status, "", strings.ReplaceAll(c.header, "$", origin.URL+"/base"+folder)))
			in.Do("PATCH", "/through/api"+folder+c.path, "", bob).Want(c.status)
			for _, caller := range callers {
				if misses := missesOf(caller); !slices.Equal(misses, c.dropped) {
					t.Errorf("%+v dropped %q for %s", c, misses, caller)
				}
			}
		}
	})
}

func TestWriteDropsEachSpellingOfItsPath(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in, _ := start(t, b, writable, harness.Respond(200, "v", anHour))
		for _, spellings := range [][]string{
			{"a@b.c", "a%40b.c"},
			{"urn:a(1)", "urn%3Aa(1)", "urn%3Aa%281%29", "urn:a%281%29"},
			{"caf%C3%A9", "caf%c3%a9"},
			{"a%2Fb:c", "a%2Fb%3Ac"},
		} {
			for _, written := range spellings {
				for _, read := range spellings {
					in.Get("/through/api/" + read + "?full").WantValue("v")
				}
				in.Put("/through/api/"+written+"/child", "").WantValue("v")
				for _, read := range spellings {
					wantReply(t, in.Get("/through/api/"+read+"?full"), 200, "v", "fwd=uri-miss")
				}
			}
		}
	})
}

func TestGroupsEndAtTheirLoader(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in, _ := start(t, b, writable, harness.Respond(200, "", `Cache-Group-Invalidation: "t"`))
		in.Put("/keys/session/1", "v", "Cache-Tag: t").Want(201)
		in.Post("/through/api/a", "").Want(200)
		in.Get("/keys/session/1").WantValue("v")
	})
}

func TestReadDuringAWriteIsNotKept(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in, origin := start(t, b, writable, nil)
		writing := in.Go("PUT", "/through/api/issues/7", "")
		write := origin.Next()
		slow := in.Go("GET", "/through/api/issues?page=2", "")
		load := origin.Next()
		origin.Serve(version("old"))
		in.Get("/through/api/issues/7").WantValue("old")

		origin.Serve(version("new"))
		write.Answer("")
		(<-writing).Want(200)
		in.Get("/through/api/issues/7").WantValue("new")
		afterwards := in.Go("GET", "/through/api/issues?page=2", "")
		load.Serve(version("old"))
		(<-slow).Want(200)
		(<-afterwards).WantValue("new")
		in.Get("/through/api/issues?page=2").WantValue("new")
	})
}

func TestWriteThatBreaksOffIsNotSentTwice(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, b backend) {
		in, origin := start(t, b, env{"LOADER_WRITES": "true", "LOADER_TIMEOUT": "2s"}, nil)
		for _, c := range []struct {
			method, body string
			reply        http.HandlerFunc
			status       int
		}{
			{"POST", "body", raw(""), 502},
			{"PUT", "", raw(""), 502},
			{"DELETE", "", raw("HTTP/1.1 200 OK\r\n"), 502},
			{"PATCH", "body", nil, 504},
		} {
			origin.Serve(version(c.method))
			in.Get("/through/api/a").WantValue(c.method) // and so there is an idle connection, on which a read would be retried
			calls := len(origin.Calls())
			origin.Serve(c.reply)
			in.Do(c.method, "/through/api/a", c.body).WantProblem(c.status)
			origin.WantCalls(calls + 1)
		}
		// Each may have taken effect.
		origin.Serve(version("new"))
		in.Get("/through/api/a").WantValue("new")
	})
}

func TestWriteAvoidsAConnectionThatTheOriginHasClosed(t *testing.T) {
	t.Parallel()
	closed := make(chan struct{})
	in, origin := start(t, local, writable, func(w http.ResponseWriter, r *http.Request) {
		raw("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")(w, r)
		close(closed)
	})
	in.Get("/through/api/a").Want(200)
	<-closed
	origin.Serve(echoRequest)
	in.Post("/through/api/a", "v").WantValue("POST /base/a v")
}

func TestWriteWhoseCallerLeavesStillDrops(t *testing.T) {
	t.Parallel()
	in, origin := start(t, local, writable, version("old"))
	in.Get("/through/api/a").WantValue("old")
	origin.Serve(nil)
	conn := in.Dial().Begin("DELETE", "/through/api/a")
	write := origin.Next()
	harness.Check(t, conn.Close())
	origin.Serve(version("new"))
	write.Answer("")
	harness.Eventually(t, "the entry to be dropped", func() bool { return in.Get("/through/api/a").Body == "new" })
}

func TestUploadIsStreamedAndDoesNotLookWholeIfItBreaksOff(t *testing.T) {
	t.Parallel()
	results := make(chan error, 2)
	in, _ := start(t, local, writable, func(_ http.ResponseWriter, r *http.Request) {
		_, err := io.ReadFull(r.Body, make([]byte, len("first")))
		results <- err
		_, err = io.ReadAll(r.Body)
		results <- err
	})
	for framing, part := range map[string]string{"Transfer-Encoding: chunked": "5\r\nfirst\r\n", "Content-Length: 999999": "first"} {
		conn := in.Dial().Begin("PUT", "/through/api/a", framing).Send(part)
		harness.Eventually(t, "the first part to reach the origin", func() bool { return len(results) > 0 })
		harness.Check(t, <-results)
		conn.BreakOff()
		if <-results == nil {
			t.Errorf("with %s, the origin got a whole body", framing)
		}
	}
}

func TestOriginMayRefuseAnUploadBeforeItsEnd(t *testing.T) {
	t.Parallel()
	in, _ := start(t, local, writable, harness.Respond(413, "too long for us"))
	wantReply(t, in.Put("/through/api/a", strings.Repeat(large, 40)), 413, "too long for us", "")
}

func TestWriteWhileValkeyIsOutOfReach(t *testing.T) {
	t.Parallel()
	valkey := harness.StartValkey(t, harness.ValkeyServer)
	settings := harness.Fleet(valkey.URL())
	settings["LOADER_WRITES"] = "true"
	in, origin := start(t, local, settings, version("old"))
	in.Get("/through/api/issues?page=2", alice).WantValue("old")
	valkey.Do("SAVE")
	valkey.Kill()

	origin.Serve(version("new"))
	in.Put("/through/api/issues/7", "").WantValue("new")
	valkey.Start()
	harness.Eventually(t, "a hit", func() bool {
		reply := in.Get("/through/api/issues?page=2", alice)
		if reply.Body == "old" {
			t.Fatal(reply)
		}
		return isHit(reply)
	})
}
