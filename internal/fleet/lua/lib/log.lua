-- The two logs. A line's position is how many have been appended, itself included.

local function append(log, length, line)
  call('HINCRBY', meta, log, '1')
  if call('RPUSH', base .. log, line) > tonumber(length) then
    call('LPOP', base .. log, '32')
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
  if checked == lastChange then -- see checkLog in variants.lua
    checked = call('HINCRBY', meta, 'checked', '1')
  end
  lastChange = lastChange + 1
end

-- changed tells the fleet of an entry's change, and ends its load or lease.
local function changed(name)
  announce('k' .. name)
  call('DEL', base .. 'claim:' .. name)
end

-- written is changed for a client's write or delete, which ends the key's variants too.
local function written(key)
  changed(key)
  if checked then -- else the partition has never had a variant
    call('DEL', base .. 'generation:' .. key)
  end
end
