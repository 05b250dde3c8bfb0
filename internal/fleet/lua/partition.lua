-- What every script starts with: one partition's state, and the operations on it.
--
--   KEYS[1]            a hash: the epoch, the server's replication id, and the logs' counters
--   KEYS[1]:changes    the latest changes, which instances follow
--   KEYS[1]:purges     the latest purges, which loads are checked against
--   KEYS[1]:index      every entry's key, in order
--   KEYS[1]:tag:TAG    the keys of a tag's entries, in order
--   KEYS[1]:entry:KEY  a hash: head and value
--   KEYS[1]:claim:KEY  who is loading the key
--
-- Valkey may evict any of them, so each loss must be safe. An entry counts only
-- while all its indexes list it, so none can hide from a purge.
--
-- KEYS[2] never exists. Naming it makes a Cluster refuse the script while the
-- slot's keys are split between two nodes.
local call = redis.call
local meta, base = KEYS[1], KEYS[1] .. ':'
local knownEpoch, author, logLength = tonumber(ARGV[1]), ARGV[2], tonumber(ARGV[3])
local first = 4 -- where a script's own arguments begin

local clock = call('TIME')
local micros = clock[1] * 1e6 + clock[2]
local now = math.floor(micros / 1000)

-- The replication id changes at a restart and at a failover, after which the data
-- may be an older copy. Such data has no epoch.
local replication = string.match(call('INFO', 'replication'), 'master_replid:(%x+)')
local state = call('HMGET', meta, 'replication', 'epoch')
local epoch = state[1] == replication and tonumber(state[2])

local function append(log, length, line)
  call('HINCRBY', meta, log, 1)
  if call('RPUSH', base .. log, line) > length then
    call('LPOP', base .. log)
  end
end

local function position(log)
  return tonumber(call('HGET', meta, log)) or 0
end

-- since returns up to limit lines that came after a position, or nil if some are lost.
local function since(log, seen, limit)
  local behind = position(log) - seen
  if behind == 0 then
    return {}
  elseif behind > 0 and behind <= call('LLEN', base .. log) then
    return call('LRANGE', base .. log, -behind, math.min(limit - behind, 0) - 1)
  end
end

local function announce(change)
  append('changes', logLength, author .. change)
end

-- changed tells the fleet of a write, and beats the key's load.
local function changed(key)
  announce('k' .. key)
  call('DEL', base .. 'claim:' .. key)
end

local function eachTag(tags)
  return string.gmatch(tags, '[^,]+')
end

local function overlap(tags, others)
  for tag in eachTag(tags) do
    if string.find(',' .. others .. ',', ',' .. tag .. ',', 1, true) then
      return true
    end
  end
  return false
end

local function indexesOf(tags)
  local indexes = {base .. 'index'}
  for tag in eachTag(tags) do
    indexes[#indexes + 1] = base .. 'tag:' .. tag
  end
  return indexes
end

local function remove(key, e)
  call('UNLINK', base .. 'entry:' .. key)
  for _, index in ipairs(indexesOf(e.tags)) do
    call('ZREM', index, key)
  end
end

-- find returns a key's entry, which may be stale or a remembered 404.
local function find(key)
  local head = call('HGET', base .. 'entry:' .. key, 'head')
  if not head then
    return nil
  end
  local e = {}
  e.expires, e.grace, e.found, e.tags, e.etag, e.labels, e.size, e.revision = cmsgpack.unpack(head)
  for _, index in ipairs(indexesOf(e.tags)) do
    if not call('ZSCORE', index, key) then
      return remove(key, e)
    end
  end
  return e
end

local function present(e)
  return e ~= nil and e.found == 1 and now < e.expires
end

-- meets checks what a write expects: '' for anything, else a revision, 0 being absence.
local function meets(e, expected)
  return expected == '' or tonumber(expected) == (present(e) and e.revision or 0)
end

-- Expiry and eviction leave keys behind in an index. Looking at two for each one
-- that is added keeps those to about half of it.
local function prune(index)
  for _, key in ipairs(call('ZRANDMEMBER', index, 2)) do
    if call('EXISTS', base .. 'entry:' .. key) == 0 then
      call('ZREM', index, key)
    end
  end
end

-- save writes an entry; with no value, only its head.
local function save(key, e, value)
  local name, deadline = base .. 'entry:' .. key, e.expires + e.grace
  local head = cmsgpack.pack(e.expires, e.grace, e.found, e.tags, e.etag, e.labels, value and #value or e.size, micros)
  if value then
    call('HSET', name, 'head', head, 'value', value)
  else
    call('HSET', name, 'head', head)
  end
  call('PEXPIREAT', name, deadline)
  for _, index in ipairs(indexesOf(e.tags)) do
    if call('ZADD', index, 0, key) == 1 then
      prune(index)
    end
    if call('PEXPIRETIME', index) < deadline then
      call('PEXPIREAT', index, deadline)
    end
  end
end

-- replace puts the entry that starts at ARGV[at] in place of old, which may be nil.
local entryArguments = 8
local function replace(old, at)
  local key, expires, grace, found, tags, etag, labels, value = unpack(ARGV, at, at + entryArguments - 1)
  if old and old.tags ~= tags then
    remove(key, old)
  end
  save(key, {expires = tonumber(expires), grace = tonumber(grace), found = tonumber(found), tags = tags, etag = etag, labels = labels}, value)
end

-- record returns an entry for a reply, with its value if that is no longer than
-- inline, and about how much memory it takes the instance.
local function record(key, e, inline)
  local value = e.size <= inline and call('HGET', base .. 'entry:' .. key, 'value') or ''
  return {key, e.expires, e.found, e.tags, e.etag, e.labels, e.size, e.revision, value}, 512 + #key + #e.tags + #e.labels + #value
end

-- keysFrom returns, in order, up to limit keys that a selector may cover.
local function keysFrom(from, prefix, tags, limit)
  local function range(index)
    return call('ZRANGE', index, '[' .. from, '(' .. prefix .. '\255', 'BYLEX', 'LIMIT', 0, limit)
  end
  local indexes = indexesOf(tags)
  if #indexes <= 2 then
    return range(indexes[#indexes])
  end
  local union = base .. 'union' -- Valkey sorts by bytes, where Lua would go by the locale
  for i = 2, #indexes do
    for _, key in ipairs(range(indexes[i])) do
      call('ZADD', union, 0, key)
    end
  end
  local keys = range(union)
  call('DEL', union)
  return keys
end

-- claimant returns the token of the load that may still store key with these tags.
local function claimant(key, tags)
  local claim = call('GET', base .. 'claim:' .. key)
  if not claim then
    return nil
  end
  local token, claimEpoch, seen = cmsgpack.unpack(claim)
  local purges = claimEpoch == epoch and since('purges', seen, math.huge)
  if not purges then
    return nil
  end
  for _, purge in ipairs(purges) do
    local kind, text = string.sub(purge, 1, 1), string.sub(purge, 2)
    if kind == 'p' and string.sub(key, 1, #text) == text or kind == 't' and overlap(tags, text) then
      return nil
    end
  end
  return token
end

-- release ends a load that stored nothing, and tells those who wait for it.
local function release(key, token)
  if claimant(key, '') == token then
    call('DEL', base .. 'claim:' .. key)
    call('SET', base .. 'released:' .. token, 1, 'PX', 1000)
  end
end
