# The settings that the chart accepts, each with its form. A test holds this file to the program.

general:
  ALLOWED_HOSTS: hosts
  ALLOW_ANONYMOUS: switch
  CAPACITY: count
  CLEANUP_INTERVAL: period
  COMPRESSION: switch
  DRAIN_TIMEOUT: duration
  DUMP_INTERVAL: duration
  DUMP_PATH: dump
  LOADERS: names
  LOADER_AUTHORIZATION: text
  LOADER_AUTHORIZATION_FILE: text
  LOADER_CACHE_POST: text
  LOADER_CONCURRENCY: count
  LOADER_FORCE_TTL: switch
  LOADER_HEADERS: object
  LOADER_HEADERS_FILE: text
  LOADER_IGNORE_HEADERS: text
  LOADER_PROXY: proxy
  LOADER_RATE: rate
  LOADER_TIMEOUT: period
  LOADER_URL: routes
  LOADER_WRITES: switch
  LOG_FORMAT: format
  LOG_LEVEL: level
  MAX_CONNECTIONS: count
  MAX_MEMORY: size
  MAX_VALUE: size
  NEGATIVE_TTL: duration
  RESERVE: reserve
  STALE_IF_ERROR: duration
  STALE_WHILE_REVALIDATE: duration
  TLS_CERT_FILE: text
  TLS_KEY_FILE: text
  TOKENS_FILE: text
  TOKEN_FILE: text
  TTL: lifetime

# For each name in LOADERS, after LOADER_<NAME>_.
loader:
  AUTHORIZATION: text
  AUTHORIZATION_FILE: text
  CACHE_POST: text
  CONCURRENCY: count
  FORCE_TTL: switch
  HEADERS: object
  HEADERS_FILE: text
  IGNORE_HEADERS: text
  NEGATIVE_TTL: duration
  PREFIX: text
  PROXY: proxy
  RATE: rate
  STALE_IF_ERROR: duration
  STALE_WHILE_REVALIDATE: duration
  TIMEOUT: period
  TTL: lifetime
  URL: url
  WRITES: switch

# Those that can't stand under settings, each with the reason.
refused:
  ADDR: &ports the chart sets this, to match its ports and probes
  ADMIN_ADDR: *ports
  TOKEN: keep it in a Secret, named by standalone.tokenSecret or, for a sidecar, by envFrom
  VALKEY_NAMESPACE: &fleet use the values under fleet
  VALKEY_URL: *fleet
  VALKEY_URL_FILE: *fleet

# A value has a form if the whole of it matches "is", and does not match "not".
forms:
  text: {is: '(?s).*'}
  switch: {is: '[01tTfF]|true|True|TRUE|false|False|FALSE', use: true or false}
  count: {is: '0*[1-9]\d{0,9}', use: a whole number above zero}
  size: {is: '(?i)(\d+\.?\d*|\.\d+) *([kmgt]i?)?b?', not: &zero '[^1-9]*', use: 'bytes or a unit (256MiB, 256Mi, 256MB), above zero'}
  duration: {is: &duration '\d*\.?\d+|(\d*\.?\d+([nuµm]?s|[mhd]))+', use: 'seconds (90, 1.5) or a unit (500ms, 5m, 1h30m, 7d)'}
  period: {is: *duration, not: *zero, use: 'seconds (90, 1.5) or a unit (500ms, 5m, 1h30m, 7d), above zero'}
  lifetime:
    is: 'never|\d*\.?\d+|(\d*\.?\d+([nuµm]?s|[mhd]))+'
    not: '0[^1-9]*'
    use: seconds (90, 1.5) or a unit (500ms, 5m, 1h30m, 7d), above zero, or never
  rate: {is: '\d*\.?\d+ */ *[smh]', not: *zero, use: 'calls in a second, a minute or an hour, such as 5/s, 600/m or 5000/h'}
  reserve: {is: '(\S*=[\d.]+[a-zA-Z]*\s*)+', use: 'prefix=size pairs apart by spaces, such as flags/=2MiB'}
  url: {is: '(?i)https?://\S+', use: an http or https URL}
  proxy: {is: '(?i)http://[^/\s]+/?', use: 'an http URL with no path, such as http://proxy:3128'}
  routes: {is: '((\S*=)?(?i)https?://\S+\s*)+', use: 'an http or https URL, or prefix=URL pairs apart by spaces'}
  names: {is: '[A-Za-z0-9][\w-]*(\s*,\s*[A-Za-z0-9][\w-]*)*', use: 'names apart by commas, such as shop,search'}
  hosts: {is: '[^/*]*', use: 'host names apart by commas, with no scheme or wildcard'}
  object: {is: '(?s)\{.*\}', use: 'a JSON object, written as a string'}
  dump: {is: '.*', not: '(?i)false|no|none|0', use: 'a file''s path, or "off" in quotes'}
  level: {is: '(?i)debug|info|warn|error', use: 'debug, info, warn or error'}
  format: {is: '(?i)console|json', use: console or json}
