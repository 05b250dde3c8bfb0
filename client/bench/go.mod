// A module of its own, so that the server and the client don't depend on a Redis client.
module github.com/nexcached/nexcached/client/bench

go 1.26.0

require (
	github.com/nexcached/nexcached/client/go v0.0.0
	github.com/redis/go-redis/v9 v9.24.1
)

require (
	github.com/cespare/xxhash/v2 v2.3.0 // indirect
	go.uber.org/atomic v1.12.0 // indirect
	golang.org/x/sys v0.50.0 // indirect
)

replace github.com/nexcached/nexcached/client/go => ../go
