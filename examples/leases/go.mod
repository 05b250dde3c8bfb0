module github.com/nexcached/nexcached/examples/leases

go 1.26.0

require github.com/nexcached/nexcached/client/go v0.0.0

replace github.com/nexcached/nexcached/client/go => ../../client/go
