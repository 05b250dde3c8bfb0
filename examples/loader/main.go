// Command loader is a small webhook for nexcached: an ordinary HTTP handler, whose headers say how to cache it.
package main

import (
	"fmt"
	"log"
	"net"
	"net/http"
	"time"
)

var names = map[string]string{"1": "Ada", "2": "Grace"}

func user(w http.ResponseWriter, r *http.Request) {
	log.Println(r.Method, r.URL.EscapedPath())
	time.Sleep(200 * time.Millisecond) // a slow database

	name, found := names[r.PathValue("id")]
	if !found {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "max-age=60, stale-if-error=3600")
	fmt.Fprintf(w, "{\"name\":%q}\n", name)
}

func main() {
	log.SetFlags(0)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	log.Println("listening on", listener.Addr())
	http.HandleFunc("GET /users/{id}", user)
	log.Fatal(http.Serve(listener, nil))
}
