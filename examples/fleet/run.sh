#!/usr/bin/env bash
# Make three instances one cache. It needs valkey-server or redis-server (7 or later).
# shellcheck source=examples/lib.sh
source "$(dirname "$0")/../lib.sh"

valkey=$(command -v valkey-server || command -v redis-server) || { echo 'install valkey-server or redis-server' >&2; exit 1; }
"$valkey" --port 0 --unixsocket "$work/valkey" --save '' >valkey.log &
valkey_pid=$!
await test -S valkey

build examples/loader
serve ./loader
webhook=$url webhook_log=$log

in_reach() { [[ $(quiet_curl "$1/stats") == *"\"reachable\":$2"* ]]; }
join() {
  start "NEXCACHED_VALKEY_URL=unix://$work/valkey" NEXCACHED_VALKEY_NAMESPACE=example "NEXCACHED_LOADER_URL=users/=$webhook/users/{key}"
  await in_reach "$url" true
}

say 'Start two instances on one Valkey.'
join
a=$url
join
b=$url

say 'What one stores, the other serves.'
curl -X PUT -d hello "$a/keys/greeting"
curl "$b/keys/greeting"

say 'Ten reads of a new key, at both at once, share one call.'
quiet_curl --parallel --parallel-immediate --no-progress-meter "$a/keys/users/1#[1-5]" "$b/keys/users/1#[1-5]" | uniq -c

say 'A third instance is warm from its start.'
join
c=$url
curl "$c/keys/users/1"

say 'The webhook saw one call in all.'
grep GET "$webhook_log"

say 'A delete at one instance holds at all the others within a second.'
curl -X DELETE "$c/keys/greeting"
sleep 1
curl "$b/keys/greeting"

say 'Stop Valkey. Writes are refused, and reads go to the webhook.'
stop "$valkey_pid"
await in_reach "$a" false
curl -X DELETE "$a/keys/greeting"
quiet_curl "$a/keys/users/2"
