openapi: 3.0.3
info:
  title: nexcached
  version: "1"
  license: {name: Apache-2.0, url: "https://www.apache.org/licenses/LICENSE-2.0"}
  description: |
    An LRU cache over HTTP that can fill its misses from a webhook, the loader.

    Errors are RFC 9457 problems. A query parameter that an operation does not list is an error.
    Names in capitals, such as `MAX_VALUE`, are settings: environment variables with the prefix `NEXCACHED_`.

    An operation's `x-access` is the right that its token needs, if the cache has tokens: `none`, `read`, `write` or `admin`.
    A read with `touch`, `lease` or `load=always` needs `write`. A token with a prefix gets a 403 for any other key.
servers:
  - url: http://127.0.0.1:7070
security: [{}, {bearer: []}, {basic: []}, {header: []}]
tags:
  - {name: keys, description: One key at a time}
  - {name: bulk, description: "Listings, purges and batches"}
  - {name: dump, description: The whole cache as one JSON document}
  - {name: operations, description: Probes and figures}

paths:
  /keys/{key}:
    parameters:
      - $ref: "#/components/parameters/Key"
    get:
      operationId: getKey
      x-access: read
      tags: [keys]
      summary: Read a value
      description: The entry becomes the most recently used. A miss is loaded if a loader covers the key.
      parameters: &read-parameters
        - $ref: "#/components/parameters/Load"
        - name: touch
          in: query
          description: Give the entry this lifetime, counted from now.
          schema: {$ref: "#/components/schemas/Lifetime"}
        - name: lease
          in: query
          description: |
            In place of a load, ask for a lease of this length, at most 5 minutes. On a miss one caller gets a 404 with `Lease`,
            and the others wait this long for its value. Within `stale-while-revalidate` it comes with the stale value.
          schema: {$ref: "#/components/schemas/Lifetime"}
        - {name: Lease, in: header, description: "With `lease`, extend this lease, up to 5 minutes in all. The answer is a 404 with the same `Lease`, or 412 if it has ended.", schema: {type: string}}
        - &consistent {name: Cache-Control, in: header, description: "With `no-cache`, a fleet asks Valkey, and so sees every acknowledged write. It forces no load.", schema: {type: string}}
        - &range {name: Range, in: header, description: One range of bytes. Any other is ignored., schema: {type: string}}
        - &if-range {name: If-Range, in: header, description: Send the whole value unless it has this validator., schema: {type: string}}
        - &read-if-match
          name: If-Match
          in: header
          description: Answer 412 unless the value has one of these ETags.
          schema: {type: string}
        - &read-if-none-match
          name: If-None-Match
          in: header
          description: Answer 304 if the value has one of these ETags.
          schema: {type: string}
      responses: &read-responses
        "200": {$ref: "#/components/responses/Value"}
        "206": {$ref: "#/components/responses/Value"}
        "304": {$ref: "#/components/responses/NotModified"}
        "404": {$ref: "#/components/responses/Miss"}
        "412": {$ref: "#/components/responses/ConditionFailed"}
        "416": {$ref: "#/components/responses/Refused"}
        "502": {$ref: "#/components/responses/LoadFailed"}
        "504": {$ref: "#/components/responses/LoadFailed"}
        default: {$ref: "#/components/responses/Refused"}
    head:
      operationId: headKey
      x-access: read
      tags: [keys]
      summary: Read a value's headers
      description: GET without the body. It loads and refreshes recency too.
      parameters: *read-parameters
      responses: *read-responses
    put:
      operationId: putKey
      x-access: write
      tags: [keys]
      summary: Store a value
      description: |
        The entry becomes the most recently used and gets a new lifetime: `ttl`, else `max-age`, else `TTL`.
        For conditions, a stale entry counts as absent. A write that is refused or broken off changes nothing.
      parameters:
        - $ref: "#/components/parameters/TTL"
        - $ref: "#/components/parameters/IfMatch"
        - {name: If-None-Match, in: header, description: "`*` stores only if the key is absent.", schema: {type: string}}
        - {name: Lease, in: header, description: "Store only if this lease is still open, else 412.", schema: {type: string}}
        - name: Cache-Control
          in: header
          description: "`max-age`, which must be above zero, `stale-while-revalidate` and `stale-if-error` are read. They may have a fraction."
          schema: {type: string}
        - {name: Content-Encoding, in: header, description: Kept and returned; the body is not decoded., schema: {type: string}}
        - {name: Cache-Tag, in: header, description: "Comma-separated tags: up to 256, of up to 256 bytes.", schema: {type: string}}
        - {name: Surrogate-Key, in: header, description: Space-separated tags., schema: {type: string}}
      requestBody:
        description: Any bytes, up to `MAX_VALUE`. The type defaults to `application/octet-stream`.
        content:
          "*/*":
            schema: {type: string, format: binary}
      responses:
        "201":
          description: The key was absent.
          headers:
            ETag: {$ref: "#/components/headers/ETag"}
        "204":
          description: A value was replaced.
          headers:
            ETag: {$ref: "#/components/headers/ETag"}
        "412": {$ref: "#/components/responses/ConditionFailed"}
        "413": {$ref: "#/components/responses/TooLarge"}
        default: {$ref: "#/components/responses/Refused"}
    delete:
      operationId: deleteKey
      x-access: write
      tags: [keys]
      summary: Remove a key
      description: A stale copy or a remembered 404 goes too, and a load of the key that is under way will not be stored.
      parameters:
        - $ref: "#/components/parameters/IfMatch"
        - {name: Lease, in: header, description: "Only give up this lease, if it is still open, and remove nothing.", schema: {type: string}}
      responses:
        "204": {description: "The key is absent now, or the lease ended, whether or not it was before."}
        "412": {$ref: "#/components/responses/ConditionFailed"}
        default: {$ref: "#/components/responses/Refused"}

  /through/{key}:
    parameters:
      - name: key
        in: path
        required: true
        description: All that follows `/through/`, the query included, not decoded. No parameter belongs to nexcached.
        schema: {type: string}
    get:
      operationId: getThrough
      x-access: read
      tags: [keys]
      summary: Read an API through the cache
      description: |
        Answers as the origin did: its status, body and end-to-end headers, with `Age`, and with links that lead through
        the cache. The caller's headers are sent on, and those that the reply may depend on keep entries apart. What can't
        be stored is streamed. It needs a loader for the key whose URL has `{+key}`, and is a 404 without.
      parameters: &through-parameters [*read-if-match, *read-if-none-match, *range, *if-range]
      responses: &through-responses
        default:
          description: The origin's answer. If it gave none, or the request is refused, a problem as for `/keys/`.
          headers:
            Age: {description: Seconds since the origin made the reply., schema: {type: integer, minimum: 0}}
            Cache-Status: {description: "How the request was answered (RFC 9211), after the origin's own.", schema: {type: string}}
    head:
      operationId: headThrough
      x-access: read
      tags: [keys]
      summary: Read an API's headers through the cache
      parameters: *through-parameters
      responses: *through-responses
    post:
      operationId: postThrough
      x-access: write
      tags: [keys]
      summary: Query or write to an API through the cache
      description: |
        Under the loader's `CACHE_POST` it is a read, which needs only `read` access, and its body is part of the entry's
        identity. Any other POST, and one that may be a GraphQL mutation or subscription, is a write.
      responses: *through-responses
    put:
      operationId: putThrough
      x-access: write
      tags: [keys]
      summary: &write-through Write to an API through the cache
      description: &written-through |
        Needs the loader's `WRITES`, and is a 405 without. It is streamed both ways and never sent twice. Unless the origin
        refuses it with a 4xx, the entries of its path, of the parent path, and of what the reply names are dropped first.
        Any other method but TRACE, CONNECT, MOVE and COPY is sent on in the same way.
      responses: *through-responses
    patch: {operationId: patchThrough, x-access: write, tags: [keys], summary: *write-through, description: *written-through, responses: *through-responses}
    delete: {operationId: deleteThrough, x-access: write, tags: [keys], summary: *write-through, description: *written-through, responses: *through-responses}

  /incr/{key}:
    parameters:
      - $ref: "#/components/parameters/Key"
    post:
      operationId: increment
      x-access: write
      tags: [keys]
      summary: Add to a counter, atomically
      description: An absent key counts from 0. `ttl` applies only when the counter is created. A body, a tag or another condition is a 400.
      parameters:
        - {name: If-Match, in: header, description: Count only if the key is present., schema: {type: string, enum: ["*"]}}
        - {name: by, in: query, description: May be negative., schema: {type: integer, format: int64, default: 1}}
        - $ref: "#/components/parameters/TTL"
      responses:
        "200":
          description: The new count.
          content:
            text/plain:
              schema: {type: string, pattern: "^-?[0-9]+$", example: "42"}
        "409": {$ref: "#/components/responses/Conflict"}
        "412": {$ref: "#/components/responses/ConditionFailed"}
        default: {$ref: "#/components/responses/Refused"}

  /keys:
    get:
      operationId: listKeys
      x-access: read
      tags: [bulk]
      summary: List keys, a page at a time
      description: |
        Pages come in no particular order and leave recency alone. Follow `cursor` until it is absent: every key that
        was cached from the first page to the last is on one of them.
      parameters:
        - $ref: "#/components/parameters/Prefix"
        - {name: key, in: query, description: "In place of `prefix`, only this key. A remembered status is then listed too.", schema: {$ref: "#/components/schemas/Key"}}
        - {name: stale, in: query, description: Also entries that are past their lifetime and still held., schema: {type: boolean, default: false}}
        - {name: variants, in: query, description: "Also each variant, under its key.", schema: {type: boolean, default: false}}
        - {name: tag, in: query, description: Only entries with any of these comma-separated tags., schema: {type: string}}
        - {name: limit, in: query, description: Most keys on a page., schema: {type: integer, minimum: 1, maximum: 10000, default: 1000}}
        - {name: cursor, in: query, description: From the page before; a restart voids it., schema: {type: string}}
      responses:
        "200":
          description: One page.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Listing"}
        default: {$ref: "#/components/responses/Refused"}
    delete:
      operationId: purge
      x-access: write
      tags: [bulk]
      summary: Remove by prefix, by tag, or everything
      description: |
        Give `prefix`, `tag` or both, not empty, or else `all`; and no body. Stale entries and variants go too, and are
        counted. Loads under way that it covers will not be stored.
      parameters:
        - $ref: "#/components/parameters/Prefix"
        - {name: tag, in: query, description: Entries with any of these comma-separated tags., schema: {type: string}}
        - {name: all, in: query, description: Every entry., schema: {type: boolean, enum: [true]}}
      responses:
        "200": {$ref: "#/components/responses/Deleted"}
        default: {$ref: "#/components/responses/Refused"}

  /batch/get:
    post:
      operationId: batchGet
      x-access: read
      tags: [bulk]
      summary: Read many keys
      description: Misses are loaded concurrently. The reply is streamed.
      parameters:
        - $ref: "#/components/parameters/Load"
        - {name: lease, in: query, description: "In place of loads, ask for a lease of this length on each miss. It never waits.", schema: {$ref: "#/components/schemas/Lifetime"}}
        - *consistent
      requestBody: {$ref: "#/components/requestBodies/Keys"}
      responses:
        "200":
          description: Each key is in one of the three lists.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/BatchResult"}
            application/vnd.nexcached.values:
              schema:
                type: string
                format: binary
                description: |
                  Sent if `Accept` is exactly this type. For each key in order, a big-endian int32: the length of the value
                  that follows, or else minus the status that a read of that key would get, such as -404. With `lease`, one more
                  value follows: a JSON object with `leases` and `pending`.
        "413": {$ref: "#/components/responses/TooLarge"}
        default: {$ref: "#/components/responses/Refused"}
  /batch/put:
    post:
      operationId: batchPut
      x-access: write
      tags: [bulk]
      summary: Store many entries
      description: If an entry is bad, none is stored, and the problem gives its index.
      requestBody:
        required: true
        description: Up to `MAX_VALUE` bytes, read as JSON under any `Content-Type`.
        content:
          application/json:
            schema:
              type: object
              required: [entries]
              properties:
                entries: {type: array, maxItems: 1000, items: {$ref: "#/components/schemas/Entry"}}
      responses:
        "200":
          description: All were stored, but those whose lease had ended.
          content:
            application/json:
              schema:
                type: object
                required: [stored]
                properties:
                  stored: {$ref: "#/components/schemas/Count"}
                  superseded: {type: array, description: "Their keys, if any entry had a lease.", items: {$ref: "#/components/schemas/Key"}}
        "413": {$ref: "#/components/responses/TooLarge"}
        default: {$ref: "#/components/responses/Refused"}
  /batch/delete:
    post:
      operationId: batchDelete
      x-access: write
      tags: [bulk]
      summary: Remove many keys
      requestBody: {$ref: "#/components/requestBodies/Keys"}
      responses:
        "200": {$ref: "#/components/responses/Deleted"}
        "413": {$ref: "#/components/responses/TooLarge"}
        default: {$ref: "#/components/responses/Refused"}

  /dump:
    get:
      operationId: exportDump
      x-access: admin
      tags: [dump]
      summary: Stream the cache out
      responses:
        "200":
          description: One entry a line, from the most recently used down. In fleet mode there is no order, and a key may repeat.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Dump"}
        default: {$ref: "#/components/responses/Refused"}
    put:
      operationId: importDump
      x-access: admin
      tags: [dump]
      summary: Stream a dump in
      description: |
        Entries join as the least recently used. One is skipped if it has expired, its key is present or has been written,
        deleted or purged since the upload began, there is no free room for it, or its compressed value is damaged.
        If the stream turns out bad, the entries before the fault are kept.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              oneOf: [{$ref: "#/components/schemas/Dump"}, {$ref: "#/components/schemas/NexCacheDump"}]
      responses:
        "200":
          description: The whole dump was read.
          content:
            application/json:
              schema:
                type: object
                required: [stored, skipped]
                properties:
                  stored: {$ref: "#/components/schemas/Count"}
                  skipped: {$ref: "#/components/schemas/Count"}
        "413": {$ref: "#/components/responses/TooLarge"}
        default: {$ref: "#/components/responses/Refused"}
    post:
      operationId: saveDump
      x-access: admin
      tags: [dump]
      summary: Write the dump file now
      description: A body is a 400; PUT uploads a dump.
      responses:
        "200":
          description: The file at `DUMP_PATH` was replaced and synced.
          content:
            application/json:
              schema: {type: object, required: [entries], properties: {entries: {$ref: "#/components/schemas/Count"}}}
        "409": {$ref: "#/components/responses/Conflict"}
        "500":
          description: The file could not be written. The one before it is intact.
          content: &problem
            application/problem+json:
              schema: {$ref: "#/components/schemas/Problem"}
        default: {$ref: "#/components/responses/Refused"}

  /stats:
    get:
      operationId: getStats
      x-access: admin
      tags: [operations]
      summary: This instance's figures, as JSON
      responses:
        "200":
          description: Counters run from the start of the process.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Stats"}
        default: {$ref: "#/components/responses/Refused"}
  /stats/prefixes:
    get:
      operationId: getPrefixStats
      x-access: admin
      tags: [operations]
      summary: This instance's figures by key prefix
      description: |
        A prefix is a key up to and including its first `/`, `:` or `?`, or else its first `-`, `_`, `.` or `|`, within
        256 bytes. The 64 with the largest share of the bytes and reads have a row. Once more than 64 have been seen, the
        figures may be estimates. The request passes every entry, as a listing by prefix does.
      parameters:
        - name: prefix
          in: query
          description: Divides only the keys that begin so, by what follows. Reads and evictions are then recent ones, from a sample.
          schema: {type: string}
      responses:
        "200":
          description: The most bytes first. A last row with an empty `prefix` sums all other keys, if there have been any.
          content:
            application/json:
              schema:
                type: object
                required: [prefixes]
                properties:
                  prefixes:
                    type: array
                    maxItems: 65
                    items:
                      type: object
                      additionalProperties: false
                      required: [prefix, entries, bytes, hits, misses, evictions]
                      properties:
                        prefix: {type: string}
                        entries: {$ref: "#/components/schemas/Count"}
                        bytes: {$ref: "#/components/schemas/Count"}
                        hits: {$ref: "#/components/schemas/Count"}
                        misses: {$ref: "#/components/schemas/Count"}
                        evictions: {$ref: "#/components/schemas/Count"}
        default: {$ref: "#/components/responses/Refused"}
  /stats/keys:
    get:
      operationId: getHotKeys
      x-access: admin
      tags: [operations]
      summary: The keys that this instance was asked for most of late
      responses:
        "200":
          description: The most reads first. Counts include the key's variants, and are halved every minute. Past a few thousand reads they come from a sample.
          content:
            application/json:
              schema:
                type: object
                required: [keys]
                properties:
                  keys:
                    type: array
                    maxItems: 20
                    items:
                      type: object
                      additionalProperties: false
                      required: [key, hits, misses, found, size]
                      properties:
                        key: {type: string}
                        hits: {$ref: "#/components/schemas/Count"}
                        misses: {$ref: "#/components/schemas/Count"}
                        found: {type: boolean, description: Whether its last read got a value.}
                        size: {type: integer, minimum: 0, description: Of that value; 0 if there was none.}
        default: {$ref: "#/components/responses/Refused"}
  /stats/value:
    get:
      operationId: peekAtValue
      x-access: admin
      tags: [operations]
      summary: A key's value, for an operator
      description: It may be stale. This is no read, so no figure counts it, the order of eviction stays, and no loader is called.
      parameters:
        - {name: key, in: query, required: true, schema: {type: string}}
      responses:
        "200":
          description: The value, with its type and `ETag`.
          content:
            "*/*": {}
        "304":
          description: The value has the ETag in `If-None-Match`.
        default: {$ref: "#/components/responses/Refused"}
  /metrics:
    get:
      operationId: getMetrics
      x-access: admin
      tags: [operations]
      summary: This instance's figures, for Prometheus
      description: Also on `ADMIN_ADDR`, where it needs no token.
      responses:
        "200": {description: The text exposition format., content: {text/plain: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Refused"}
  /healthz:
    get:
      operationId: getHealth
      x-access: none
      tags: [operations]
      summary: Liveness probe
      description: Also on `ADMIN_ADDR`.
      security: []
      responses:
        "200": {description: The process is alive.}
        default: {$ref: "#/components/responses/Refused"}
  /readyz:
    get:
      operationId: getReadiness
      x-access: none
      tags: [operations]
      summary: Readiness probe
      description: Also on `ADMIN_ADDR`, where it is 503 until the dump has been restored. The loader has no bearing on it.
      security: []
      responses:
        "200": {description: The instance is serving.}
        default: {$ref: "#/components/responses/Refused"}
  /openapi.yaml:
    get:
      operationId: getSpec
      x-access: read
      tags: [operations]
      summary: This document
      responses:
        "200": {description: OpenAPI 3.0., content: {application/yaml: {}}}
        default: {$ref: "#/components/responses/Refused"}
  /:
    get:
      operationId: getStatusPage
      x-access: admin
      tags: [operations]
      summary: The status page
      responses:
        "200": {description: A page for a browser., content: {text/html: {}}}
        default: {$ref: "#/components/responses/Refused"}

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer, description: "`TOKEN`, or a token from `TOKENS_FILE`, if either is set."}
    basic: {type: http, scheme: basic, description: "Any user name, with the token as the password."}
    header: {type: apiKey, in: header, name: Nexcached-Token, description: "The token alone. It wins over `Authorization`, which it leaves to the origin."}

  parameters:
    Key:
      name: key
      in: path
      required: true
      description: The rest of the path, slashes included, percent-decoded once. `a/b` is `a%2Fb` but not `a//b`. Behind a proxy that tidies paths, leave it empty and give it as `?key=`.
      schema: {$ref: "#/components/schemas/Key"}
    TTL:
      name: ttl
      in: query
      description: The entry's lifetime.
      schema: {$ref: "#/components/schemas/Lifetime"}
    Load:
      name: load
      in: query
      description: "`never` does not call the loader. `always` calls it even on a hit, serves nothing stale, and needs a loader for the key."
      schema: {type: string, enum: [never, always]}
    Prefix:
      name: prefix
      in: query
      description: Only keys that start with this.
      schema: {type: string}
    IfMatch:
      name: If-Match
      in: header
      description: Write only if the value has one of these ETags, or for `*` exists. Check and write are one atomic step.
      schema: {type: string}

  headers:
    ETag:
      required: true
      description: A hash of the value, its type and its encoding, the same on every instance and after a restart.
      schema: {type: string, pattern: '^"[!#-~]+"$'}
    Lease:
      description: The token of a lease that this caller now holds. Send it back with the PUT, or with a DELETE to give it up.
      schema: {type: string}
    CacheStatus:
      required: true
      description: |
        Where the answer came from (RFC 9211). `hit` has `ttl`, the seconds left: negative if stale, absent if it never
        expires. A load has `fwd`, the loader's `fwd-status`, `collapsed` if shared, and `stored` or a `detail` that
        says why not. A plain miss has `detail=absent` or `detail=expired`. A read with `lease` has `detail=lease`
        if it got one, `collapsed` if it waited for the value, and `detail=lease-timeout` if it waited in vain.
      schema: {type: string, pattern: "^nexcached(; [a-z-]+(=[^;]+)?)+$", example: nexcached; hit; ttl=42}

  requestBodies:
    Keys:
      required: true
      description: Up to `MAX_VALUE` bytes, read as JSON under any `Content-Type`.
      content:
        application/json:
          schema:
            type: object
            required: [keys]
            properties:
              keys: {type: array, maxItems: 1000, items: {$ref: "#/components/schemas/Key"}}

  responses:
    Value:
      description: The bytes that were stored, under the type that they were stored with.
      headers:
        ETag: {$ref: "#/components/headers/ETag"}
        Cache-Status: {$ref: "#/components/headers/CacheStatus"}
        Lease: {$ref: "#/components/headers/Lease"}
        Cache-Tag: {description: "The entry's tags, comma-separated.", schema: {type: string}}
        Content-Range: {description: With 206., schema: {type: string}}
        Content-Encoding: {description: As stored., schema: {type: string}}
        X-Content-Type-Options: {required: true, schema: {type: string, enum: [nosniff]}}
        Content-Security-Policy: {description: Left off JSON and `application/octet-stream`., schema: {type: string, enum: [sandbox]}}
        Cross-Origin-Resource-Policy: {description: Left off the same types., schema: {type: string, enum: [same-origin]}}
      content:
        "*/*": {}
    NotModified:
      description: The value has an ETag named in `If-None-Match`.
      headers:
        ETag: {$ref: "#/components/headers/ETag"}
        Cache-Status: {$ref: "#/components/headers/CacheStatus"}
    Miss:
      description: The key is not cached, and either no loader was asked or it answered 404 or 410.
      headers:
        Lease: {$ref: "#/components/headers/Lease"}
        Cache-Status: {$ref: "#/components/headers/CacheStatus"}
      content: *problem
    LoadFailed:
      description: The loader failed (502) or outlasted `LOADER_TIMEOUT` (504), and no stale value could stand in.
      headers:
        Cache-Status: {$ref: "#/components/headers/CacheStatus"}
      content: *problem
    Deleted:
      description: How many entries were removed.
      content:
        application/json:
          schema: {type: object, required: [deleted], properties: {deleted: {$ref: "#/components/schemas/Count"}}}
    Conflict:
      description: The value is not an integer or would overflow 64 bits; or, for a dump, this instance keeps no file.
      content: *problem
    ConditionFailed:
      description: "`If-Match` or `If-None-Match` did not hold, or the `Lease` has ended. Nothing changed."
      content: *problem
    TooLarge:
      description: Over `MAX_VALUE`. A declared length is refused ahead of `100 Continue`.
      content: *problem
    Refused:
      description: |
        | Status | Cause |
        |---|---|
        | 400 | A bad key, parameter, header or body |
        | 401 | The token is missing or wrong |
        | 403 | A `Host` that is not allowed, or a write from another origin's page |
        | 404 | This listener has no such path |
        | 405 | The path has no such method |
        | 408 | The request stalled |
        | 416 | The range lies beyond the value |
        | 431 | The headers exceed 16 KiB or 128 lines |
        | 503 | No memory or connection to spare, not ready, shutting down, or Valkey is out of reach |
      headers:
        WWW-Authenticate: {description: With 401., schema: {type: string}}
        Allow: {description: With 405., schema: {type: string}}
        Retry-After: {description: "With 503, in seconds.", schema: {type: integer}}
      content: *problem

  schemas:
    Count: {type: integer, format: int64, minimum: 0}
    Seconds: {type: number, minimum: 0}
    Ratio: {type: number, minimum: 0, maximum: 1}
    Key:
      type: string
      minLength: 1
      maxLength: 4096
      description: Up to 4,096 bytes of UTF-8. Control characters, and `.` or `..` between slashes, are refused.
      example: users/42
    Lifetime:
      type: string
      description: Seconds (`90`, `1.5`), a duration with units (`500ms`, `1h30m`, `7d`), or `never`. Above zero, up to 10 years.
      example: 5m
    Tags: {type: array, maxItems: 256, items: {type: string, minLength: 1, maxLength: 256}}
    Problem:
      type: object
      required: [title, status, detail]
      properties:
        type: {type: string}
        title: {type: string}
        status: {type: integer, minimum: 400, maximum: 599}
        detail: {type: string, minLength: 1, description: What went wrong and what to do about it.}
    Entry:
      type: object
      description: Has `value` or `value_base64`. With neither `expires_at` nor `ttl`, it lives for `TTL`.
      required: [key]
      additionalProperties: false
      properties:
        key: {$ref: "#/components/schemas/Key"}
        value:
          nullable: true
          description: UTF-8 text. On input any other JSON is stored as written, under `application/json`.
        value_base64: {type: string, format: byte}
        content_type: {type: string}
        content_encoding: {type: string}
        expires_at: {type: string, format: date-time}
        ttl: {$ref: "#/components/schemas/Lifetime"}
        tags: {$ref: "#/components/schemas/Tags"}
        stale_while_revalidate: {type: string, description: "A duration: how long after expiry it is served during a refresh."}
        stale_if_error: {type: string, description: "A duration: how long after expiry it stands in for a failed load."}
        lease: {type: string, writeOnly: true, description: Store it only if this lease is still open.}
    Listing:
      type: object
      required: [keys]
      additionalProperties: false
      properties:
        keys:
          type: array
          items:
            type: object
            required: [key, size, expires_at, tags]
            additionalProperties: false
            properties:
              key: {$ref: "#/components/schemas/Key"}
              size: {$ref: "#/components/schemas/Count"}
              expires_at: {type: string, format: date-time, nullable: true, description: Null if it never expires.}
              tags: {$ref: "#/components/schemas/Tags"}
              stale: {type: boolean, enum: [true], description: It is past its lifetime.}
              variant: {type: boolean, enum: [true], description: "It is one caller's variant of the key, which may have many."}
              status: {type: integer, description: "It is no value, but the memory of this status from the origin."}
              origin_date: {type: string, format: date-time, description: When the origin made the reply. Absent if a client wrote the entry.}
        cursor: {type: string, pattern: "^[A-Za-z0-9._~-]+$", description: Absent on the last page.}
    BatchResult:
      type: object
      required: [entries, missing, failed]
      additionalProperties: false
      properties:
        entries: {type: array, description: In the order of the request., items: {$ref: "#/components/schemas/Entry"}}
        missing: {type: array, items: {$ref: "#/components/schemas/Key"}}
        leases: {type: object, description: "With `lease`, the token for each missing or stale key that is the caller's to compute.", additionalProperties: {type: string}}
        pending: {type: array, description: "With `lease`, the missing keys that another caller is computing.", items: {$ref: "#/components/schemas/Key"}}
        failed:
          type: array
          items:
            type: object
            required: [key, status, detail]
            properties:
              key: {type: string}
              status: {type: integer, description: What a GET of the key would have answered.}
              detail: {type: string}
    Dump:
      type: object
      required: [format, version, entries]
      properties:
        format: {type: string, enum: [nexcached]}
        version: {type: integer, enum: [1, 2], description: "`GET /dump` gives 1. A dump file with compressed values is of 2."}
        dictionaries: {type: array, maxItems: 255, items: {type: string, format: byte}, description: "In version 2, before `entries`."}
        entries: {type: array, items: {$ref: "#/components/schemas/DumpEntry"}}
        id: {type: string, description: "In a dump file, where it ties the file to its marks."}
    DumpEntry:
      type: object
      description: An `Entry`, with what a load kept of the origin's reply. On input, other fields are passed over.
      required: [key]
      additionalProperties: false
      properties:
        key: {$ref: "#/components/schemas/Key"}
        value: {nullable: true}
        value_base64: {type: string, format: byte}
        value_compressed: {type: string, format: byte, description: "In version 2, in place of `value`."}
        content_type: {type: string}
        content_encoding: {type: string}
        expires_at: {type: string, format: date-time}
        ttl: {$ref: "#/components/schemas/Lifetime"}
        tags: {$ref: "#/components/schemas/Tags"}
        stale_while_revalidate: {type: string}
        stale_if_error: {type: string}
        origin_status: {type: integer, enum: [200, 203, 204], default: 200}
        origin_headers: {type: string, description: "Each as `Name:value` and a line feed."}
        origin_headers_base64: {type: string, format: byte, description: "In place of `origin_headers`, if they are not UTF-8."}
        origin_etag: {type: string}
        origin_last_modified: {type: string}
        origin_lifetime: {$ref: "#/components/schemas/Lifetime"}
        origin_dated: {type: integer, minimum: 0, description: "The reply's own `Date`, if that differs from `origin_date`."}
        origin_date: {type: integer, minimum: 0, description: "When the origin made the reply, in Unix seconds."}
    NexCacheDump:
      type: array
      nullable: true
      description: The file of the GSF-nexCache library, from the most recently used down.
      items:
        type: object
        required: [Key, Value, ExpiresAt]
        properties:
          Key: {$ref: "#/components/schemas/Key"}
          Value: {nullable: true, description: Stored as JSON text.}
          ExpiresAt: {type: string, format: date-time}
    Stats:
      type: object
      additionalProperties: false
      required: [version, uptime_seconds, entries, bytes, max_bytes, max_memory, pinned_bytes, transit_bytes, hits,
        stale_hits, misses, hit_ratio, evictions, expirations, loads, load_errors, load_seconds, requests, connections,
        refusals, sizing, sizing_limit, sizing_samples, sizing_advice, diagnosis, compressed_entries, value_bytes,
        lent_bytes, leases, loaders, started_at, compression]
      properties:
        version: {type: string}
        started_at: {type: string, format: date-time}
        uptime_seconds: {$ref: "#/components/schemas/Seconds"}
        diagnosis:
          type: array
          minItems: 1
          description: What the recent figures say, the most pressing first.
          items:
            type: object
            additionalProperties: false
            required: [cause, level, text]
            properties:
              cause:
                type: string
                enum: [fleet-down, loader-failing, refusing, too-large, dump-failing, not-stored, varying-header,
                  new-callers, expiring, too-small, new-keys, empty, well]
              level: {type: string, enum: [error, warning, ok]}
              text: {type: string, description: For people; the wording may change.}
        entries: {$ref: "#/components/schemas/Count"}
        compression: {type: boolean, description: The `COMPRESSION` setting.}
        compressed_entries: {type: integer, minimum: 0, description: Those that are held compressed.}
        bytes: {type: integer, minimum: 0, description: Taken by entries.}
        value_bytes: {type: integer, minimum: 0, description: What their values would take uncompressed.}
        lent_bytes: {type: integer, minimum: 0, description: Room for entries that connections and bodies have borrowed.}
        max_bytes: {type: integer, description: The part of `max_memory` that entries may take.}
        max_memory: {type: integer, description: The bound on the whole process.}
        capacity: {type: integer, description: Absent unless `CAPACITY` is set.}
        pinned_bytes: {type: integer, minimum: 0, description: Of values that are being read.}
        transit_bytes: {type: integer, minimum: 0, description: "Taken by uploads, loads and batches under way."}
        hits: {type: integer, description: Stale hits are among them.}
        stale_hits: {$ref: "#/components/schemas/Count"}
        misses: {$ref: "#/components/schemas/Count"}
        hit_ratio: {$ref: "#/components/schemas/Ratio"}
        evictions: {$ref: "#/components/schemas/Count"}
        expirations: {$ref: "#/components/schemas/Count"}
        loads: {$ref: "#/components/schemas/Count"}
        load_errors: {$ref: "#/components/schemas/Count"}
        load_seconds: {type: number, description: The time of all loads added up.}
        leases: {type: integer, minimum: 0, description: Open now.}
        requests: {$ref: "#/components/schemas/Count"}
        connections: {type: integer, description: Open now.}
        refusals: {type: integer, description: Requests that got 503 for lack of memory or connections.}
        sizing:
          type: array
          description: The estimated hit ratio of recent reads, had `sizing_limit` been this many times its size.
          items:
            type: object
            required: [factor, hit_ratio]
            properties:
              factor: {type: number, enum: [0.25, 0.5, 1, 2, 4]}
              hit_ratio: {$ref: "#/components/schemas/Ratio"}
              max_memory: {type: integer, description: "The `MAX_MEMORY` to set. Absent if it can stay, or none that takes the longest value gives so little room."}
              capacity: {type: integer, description: The `CAPACITY` to set. Absent if it can stay.}
        sizing_limit: {type: string, enum: [capacity, memory]}
        sizing_samples: {type: integer, description: The reads that `sizing` rests on.}
        sizing_advice: {type: string, description: "What `sizing` suggests, as a sentence."}
        loaders:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [name, prefix, hits, misses, spared_calls, spared_seconds, loads, load_seconds, latency, failures, outcomes]
            properties:
              name: {type: string, description: Also its label in metrics.}
              prefix: {type: string}
              hits: {$ref: "#/components/schemas/Count"}
              misses: {$ref: "#/components/schemas/Count"}
              spared_calls: {type: integer, description: "Reads that caused no call: fresh hits, and misses that shared a call."}
              spared_seconds: {type: number, description: "What its hits would have waited, by the mean time of the calls that were stored."}
              loads: {$ref: "#/components/schemas/Count"}
              load_seconds: {$ref: "#/components/schemas/Seconds"}
              latency:
                type: array
                description: A histogram of its calls. Each call is in one bucket.
                items:
                  type: object
                  additionalProperties: false
                  required: [calls]
                  properties:
                    up_to_seconds: {type: number, description: Absent in the last bucket.}
                    calls: {$ref: "#/components/schemas/Count"}
              failures: {$ref: "#/components/schemas/Count"}
              outcomes:
                type: object
                description: "Calls by outcome: `stored`, `revalidated`, `write`, `rejected` for a 4xx that is the caller's mistake, or the `detail` of `Cache-Status`."
                additionalProperties: {$ref: "#/components/schemas/Count"}
              last_error: {type: string, description: Absent until a call has failed.}
              last_error_at: {type: string, format: date-time}
        dump:
          type: object
          description: Absent if there is no dump file.
          required: [entries, duration_seconds, failures]
          additionalProperties: false
          properties:
            entries: {$ref: "#/components/schemas/Count"}
            age_seconds: {type: number, description: Absent until a dump has been written.}
            duration_seconds: {$ref: "#/components/schemas/Seconds"}
            failures: {$ref: "#/components/schemas/Count"}
            error: {type: string, description: "Why the latest attempt failed, if it did."}
        fleet:
          type: object
          description: Only in fleet mode.
          required: [reachable, near_hits, shared_hits, resets]
          properties:
            reachable: {type: boolean, description: Whether Valkey answers.}
            near_hits: {type: integer, description: Served from this instance's memory.}
            shared_hits: {type: integer, description: Served from Valkey.}
            resets: {type: integer, description: Times that this instance has seen a partition lose its entries.}
            error: {type: string, description: "Why Valkey is out of reach, while it is."}
            warnings: {type: array, items: {type: string}, description: "What the server lacks, or is set to do, if anything."}
