# NEXCACHED_TOKEN=... docker compose -f deploy/compose.yaml up --build
name: nexcached

services:
  nexcached:
    build: ..
    environment:
      NEXCACHED_TOKEN: ${NEXCACHED_TOKEN:?set it to a secret, such as the output of openssl rand -hex 32}
    ports: ["127.0.0.1:7070:7070"]
    volumes: ["data:/data"]
    mem_limit: 512m # the cache sizes itself from this
    stop_grace_period: 30s
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  data:
