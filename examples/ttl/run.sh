#!/usr/bin/env bash
# Give entries lifetimes, extend one, and let the sweeper clear out those that nobody reads.
# shellcheck source=examples/lib.sh
source "$(dirname "$0")/../lib.sh"

say 'Start a cache whose entries live for five minutes, and which sweeps every second.'
start NEXCACHED_TTL=5m NEXCACHED_CLEANUP_INTERVAL=1s

say 'Cache-Status shows the seconds that an entry has left.'
curl -X PUT -d ada "$url/keys/session"
curl "$url/keys/session"

say 'A read leaves the lifetime alone, unless it asks for a new one.'
curl "$url/keys/session?touch=1h"

say 'A write can name its own lifetime.'
curl -X PUT -d 4711 "$url/keys/code?ttl=500ms"
curl -X PUT -d hello "$url/keys/motto?ttl=never"

say 'Nobody reads the code, and the sweeper drops it once it has expired.'
counts() { quiet_curl "$url/stats" | grep -Eo '"(entries|expirations)":[0-9]+' | head -n 2; }
swept() { [[ $(counts) == *'"expirations":1'* ]]; }
await swept
counts
curl "$url/keys/code"
