-- Reading and removing entries.

-- The first release can't keep a near copy with 256 tags. Such an entry's size is
-- stored with this added, so that those instances refuse it as too large.
local sizeOffset = 2 ^ 32

-- An entry's kind is 1 for a value, 0 for a remembered 404 or 410, and 2 for any other status.
local valueKind, otherKind = 1, 2

local mainIndexOnly = {base .. 'index'}
local function indexesOf(tags)
  if tags == '' then
    return mainIndexOnly
  end
  local indexes = {base .. 'index'}
  for tag in string.gmatch(tags, '[^,]+') do
    indexes[#indexes + 1] = base .. 'tag:' .. tag
  end
  return indexes
end

local function overlap(tags, others)
  others = ',' .. others .. ','
  for tag in string.gmatch(tags, '[^,]+') do
    if string.find(others, ',' .. tag .. ',', 1, true) then
      return true
    end
  end
  return false
end

local function remove(key, e)
  call('UNLINK', base .. 'entry:' .. key)
  for _, index in ipairs(indexesOf(e.tags)) do
    call('ZREM', index, key)
  end
end

-- unpackHead reads what packHead in save.lua writes.
local function unpackHead(head)
  local expires, grace, kind, tags, etag, labels, size, revision, newer = cmsgpack.unpack(head)
  local e = {expires = expires, grace = grace, kind = kind, tags = tags, etag = etag, labels = labels, size = size % sizeOffset, revision = revision}
  if newer then
    e.expires, e.kind, e.labels, e.provisional, e.generation = unpack(newer)
  end
  return e
end

-- find returns a name's entry, which may be stale or a remembered status. It removes one
-- that an index doesn't list, and a variant of a past generation.
local function find(key)
  local head = call('HGET', base .. 'entry:' .. key, 'head')
  if not head then
    return nil
  end
  local e = unpackHead(head)
  if e.generation and e.generation ~= generationOf(key) then
    return remove(key, e)
  end
  for i, index in ipairs(indexesOf(e.tags)) do
    if not call('ZSCORE', index, key) then
      -- A revision is a time, and so is an epoch. If the entry is from this epoch, the
      -- main index has been evicted: have the polls report that, once.
      if i == 1 and e.revision > (tonumber(call('HGET', meta, 'indexLost')) or epoch) then
        call('HSET', meta, 'indexLost', micros(), 'scan', '0')
      end
      return remove(key, e)
    end
  end
  return e
end

local function present(e)
  return e ~= nil and e.kind == valueKind and now() < e.expires
end

-- meets checks what a write expects: '' for anything, else a revision, 0 being absence.
local function meets(e, expected)
  return expected == '' or tonumber(expected) == (present(e) and e.revision or 0)
end

-- encode returns an entry for a reply, with its value if that is no longer than
-- inline, and about how much memory it takes the instance.
local function encode(key, e, inline)
  local value = e.size <= inline and call('HGET', base .. 'entry:' .. key, 'value') or ''
  return {e.expires, e.kind, e.tags, e.etag, e.labels, e.size, e.revision, value, e.provisional or nil}, 512 + #key + #e.tags + #e.labels + #value
end
