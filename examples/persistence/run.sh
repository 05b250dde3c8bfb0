#!/usr/bin/env bash
# Restart the cache and find it as it was; then crash it, and find nothing revived.
# shellcheck source=examples/lib.sh
source "$(dirname "$0")/../lib.sh"

say 'Start a cache, and store two keys.'
start NEXCACHED_DUMP_PATH=dump.json
curl -X PUT -d hello "$url/keys/greeting?ttl=never"
curl -X PUT -d ada "$url/keys/session?ttl=1h"

say 'On SIGTERM or Ctrl-C it writes its dump, most recently used entry first.'
stop
cat dump.json

say 'Start it again. The entries are back, and their lifetimes have run on.'
start NEXCACHED_DUMP_PATH=dump.json
curl "$url/keys/greeting"
curl "$url/keys/session"

say 'Delete the session, then kill the process before it can write another dump.'
curl -X DELETE "$url/keys/session"
{ kill -KILL "$pid" && wait "$pid"; } 2>/dev/null || true

say 'The old dump still holds the session, but it stays deleted.'
start NEXCACHED_DUMP_PATH=dump.json
curl "$url/keys/greeting"
curl "$url/keys/session"
