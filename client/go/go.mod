module github.com/nexcached/nexcached/client/go

go 1.23
