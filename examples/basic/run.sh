#!/usr/bin/env bash
# Store, read and delete keys, and watch the least recently used one make room.
# shellcheck source=examples/lib.sh
source "$(dirname "$0")/../lib.sh"

say 'Start a cache with room for two entries.'
start NEXCACHED_CAPACITY=2

say 'The body of a PUT is the value. It comes back as it went in.'
curl -X PUT -H 'Content-Type: application/json' -d '{"name":"Ada"}' "$url/keys/users/1"
curl -X PUT -H 'Content-Type: application/json' -d '{"name":"Grace"}' "$url/keys/users/2"
curl "$url/keys/users/1"

say 'A third entry pushes out users/2, which has gone unused the longest.'
curl -X PUT -d hello "$url/keys/greeting"
curl "$url/keys/users/2"

say 'Delete a key, and list what is left.'
curl -X DELETE "$url/keys/greeting"
curl "$url/keys"
