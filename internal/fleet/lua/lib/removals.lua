-- A value may be computed from others, which an instance may serve for a moment after
-- their removal. Without a rule for that, the old data would come back to stay:
--
--  1. A purge removes a row, and the page that was made from it.
--  2. A load of the page begins. It reads the row at an instance that has yet to poll.
--  3. It stores the old row in the page, for the page's whole lifetime.
--
-- Nobody knows what a load has read, or where. So if its claim began within maxLag after
-- a removal that covers it, its result is provisional: it expires when the trust in such
-- a row does, a margin before maxLag has passed. The same then holds for what is made
-- from that page, at any depth. In the margin no outdated value is left to read, and
-- claim.lua keeps the next load waiting; one that begins after it is safe.
--
-- The margin covers the time between the removal's steps, and the error of the clocks.
local maxLag, margin = 1e6, 1e5 -- as in fleet.go; all times here are in microseconds

-- Three sorted sets say when something was last removed:
--
--   removed:keys     KEY, or PATH? for all of a path's queries
--   removed:purges   'p' and the prefix of a purge, or 't' and the prefix of one by tags
--   removed:tags     TAG,PREFIX

-- horizon returns the time up to which a set may lack removals, since it was trimmed or evicted.
local function horizon(set)
  return tonumber(call('ZSCORE', base .. set, '') or call('HGET', meta, set)) or 0
end

local function timeIn(set, member)
  return tonumber(call('ZSCORE', base .. set, member)) or 0
end

-- queriesOf returns PATH? for a name that has a query, or else nil.
local function queriesOf(name)
  return string.match(name, '^[^?]*%?')
end

-- queriesRemoved returns when a name may last have been removed as one of its path's queries.
local function queriesRemoved(name)
  local queries = queriesOf(name)
  return queries and math.max(horizon('removed:keys'), timeIn('removed:keys', queries)) or 0
end

-- noteRemoved adds members to a set, and trims it to a length.
local function noteRemoved(set, length, members)
  if #members == 0 then
    return
  end
  local name, lacking = base .. set, horizon(set)
  for _, member in ipairs(members) do
    call('ZADD', name, micros(), member)
  end
  local oldest = call('ZRANGE', name, 0, -length - 1, 'WITHSCORES')
  for i = 1, #oldest, 2 do
    call('ZREM', name, oldest[i])
    lacking = math.max(lacking, tonumber(oldest[i + 1]))
  end
  call('ZADD', name, lacking, '')
  call('HSET', meta, set, micros(), 'removed', micros())
end

-- recentRemovals returns what a claim must keep: the time of the last removal that covers
-- key, and the prefixes of the purges that cover it if the result has one of their tags.
local function recentRemovals(key)
  local removed, prefixes, recent = 0, {}, micros() - maxLag
  if lastRemoval <= recent then
    return removed, prefixes
  end
  removed = math.max(horizon('removed:keys'), horizon('removed:purges'), timeIn('removed:keys', key), queriesRemoved(key))
  local purges = call('ZRANGE', base .. 'removed:purges', recent, '+inf', 'BYSCORE', 'WITHSCORES')
  for i = 1, #purges, 2 do
    local kind, prefix = string.sub(purges[i], 1, 1), string.sub(purges[i], 2)
    local covers = string.sub(key, 1, #prefix) == prefix
    if covers and kind == 'p' then
      removed = math.max(removed, tonumber(purges[i + 1]))
    elseif covers and kind == 't' then
      prefixes[#prefixes + 1] = prefix
    end
  end
  return removed > recent and removed or 0, prefixes
end

-- limitLife makes e provisional if its claim began too soon after a removal. It reports
-- whether e has come too late even for that.
local function limitLife(e, claim)
  local removed = claim.removed
  for _, prefix in ipairs(claim.prefixes) do
    removed = math.max(removed, horizon('removed:tags'))
    for tag in string.gmatch(e.tags, '[^,]+') do
      removed = math.max(removed, timeIn('removed:tags', tag .. ',' .. prefix))
    end
  end
  if removed + maxLag <= claim.began then
    return false
  end
  local limit = math.floor((math.min(removed, claim.began) + maxLag - margin) / 1000)
  e.provisional, e.grace = true, 0
  if e.expires >= limit then
    e.expires, e.grace = limit, margin / 1000
  end
  return now() >= limit
end
