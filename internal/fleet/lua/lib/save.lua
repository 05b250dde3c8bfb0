-- Writing entries.

-- Expiry and eviction leave keys behind in an index. prune looks at a random sample,
-- removes those, and returns how many it removed and how many it looked at.
local function prune(index, sampleSize)
  local sample, removed = call('ZRANDMEMBER', index, sampleSize), 0
  for _, key in ipairs(sample) do
    if call('EXISTS', base .. 'entry:' .. key) == 0 then
      removed = removed + call('ZREM', index, key)
    end
  end
  return removed, #sample
end

-- packHead returns an entry's head. Earlier releases read its first eight fields. To them a
-- variant, or a status that they would serve as a value, is a 404 that expired long ago:
-- they neither list nor serve it, and their purges remove it.
local function packHead(e, size, generation)
  local hidden = generation or e.kind == otherKind
  if not (hidden or e.provisional) then
    return cmsgpack.pack(e.expires, e.grace, e.kind, e.tags, e.etag, e.labels, size, micros())
  end
  local newer = {e.expires, e.kind, e.labels, e.provisional or false, generation}
  if not hidden then
    return cmsgpack.pack(e.expires, e.grace, e.kind, e.tags, e.etag, e.labels, size, micros(), newer)
  end
  local typeAndEncoding = string.match(e.labels, '^[^\n]*\n[^\n]*') -- which they check the ETag with
  return cmsgpack.pack(0, e.grace, 0, e.tags, e.etag, typeAndEncoding, size, micros(), newer)
end

-- keepIndex has an index last as long as an entry. It asks once a script how long that is.
local indexDeadlines = {}
local function keepIndex(index, deadline)
  local lasts = indexDeadlines[index] or call('PEXPIRETIME', index)
  if lasts < deadline then
    lasts = deadline + 1000 -- so that few writes need this
    call('PEXPIREAT', index, lasts)
  end
  indexDeadlines[index] = lasts
end

-- save puts e in place of old, which may be nil. With no value, it keeps old's.
local function save(key, old, e, value)
  local name, deadline, indexes = base .. 'entry:' .. key, e.expires + e.grace, indexesOf(e.tags)
  local listed = old and old.tags == e.tags
  if old and not listed then
    for _, index in ipairs(indexesOf(old.tags)) do
      call('ZREM', index, key)
    end
  end
  local size = (value and #value or old.size) + (#indexes > 256 and sizeOffset or 0)
  local head = packHead(e, size, keepGeneration(key, deadline))
  if value then
    call('HSET', name, 'head', head, 'value', value)
  else
    call('HSET', name, 'head', head)
  end
  call('PEXPIREAT', name, deadline)
  for _, index in ipairs(indexes) do
    if not listed and call('ZADD', index, '0', key) == 1 then
      prune(index, '2') -- two for each one added, so that at most about half are dead
      indexDeadlines[index] = nil -- it may be new
    end
    keepIndex(index, deadline)
  end
end

-- entryAt returns the key, entry and value whose arguments start at ARGV[at].
local entryArguments = 8
local function entryAt(at)
  local key, expires, grace, kind, tags, etag, labels, value = unpack(ARGV, at, at + entryArguments - 1)
  return key, {expires = tonumber(expires), grace = tonumber(grace), kind = tonumber(kind), tags = tags, etag = etag, labels = labels}, value
end
