#!/usr/bin/env bash
# Compute a value once among many callers: by hand with curl, and then with the Go client (main.go, beside this file).
# shellcheck source=examples/lib.sh
source "$(dirname "$0")/../lib.sh"

go build -C "$root/examples/leases" -buildvcs=false -o "$work/" .
say 'Start a cache. It needs no loader.'
start

# take_lease KEY reads a key that is absent, and sets $lease.
take_lease() {
  curl --dump-header headers "$url/keys/$1?lease=1m"
  lease=$(sed -n 's/^Lease: \(.*\)\r$/\1/p' headers)
}

say 'A read that misses gets a lease. Its caller computes the value, and stores it with that lease.'
take_lease report
curl -X PUT -H "Lease: $lease" -d fresh "$url/keys/report"
curl "$url/keys/report?lease=1m"

say 'A delete during the computation ends the lease, so the outdated result is refused.'
take_lease price
curl -X DELETE "$url/keys/price"
curl -X PUT -H "Lease: $lease" -d outdated "$url/keys/price"

say 'GetOrLoad does all this for you. Four processes of 25 callers each ask for one key.'
{
  for _ in 1 2 3 4; do ./leases "$url" & done
  wait
} | sort | uniq -c
