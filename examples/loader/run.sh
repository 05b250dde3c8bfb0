#!/usr/bin/env bash
# Fill misses from a webhook (main.go, beside this file), and ride out its outage.
# shellcheck source=examples/lib.sh
source "$(dirname "$0")/../lib.sh"

build examples/loader
serve ./loader
webhook=$url webhook_pid=$pid webhook_log=$log

say 'Start a cache that asks the webhook for the keys under users/.'
start "NEXCACHED_LOADER_URL=users/=$webhook/users/{key}"

say 'The first read is loaded and stored. The second is a hit.'
curl "$url/keys/users/1"
curl "$url/keys/users/1"

say 'Ten reads of a new key, all at once, share one call.'
quiet_curl --parallel --parallel-immediate --no-progress-meter "$url/keys/users/2#[1-10]" | uniq -c

say 'A user that the webhook does not know is a 404.'
curl "$url/keys/users/9"

say 'The webhook saw three calls in all.'
grep GET "$webhook_log"

say 'Stop the webhook. Once the value has expired, stale-if-error lets it stand in.'
stop "$webhook_pid" || true
quiet_curl --output /dev/null "$url/keys/users/1?touch=100ms" # rather than wait out its minute
sleep 0.2
curl "$url/keys/users/1"
