-- namesIn returns, in order, up to limit names that lie in a range and may have one of the tags.
local function namesIn(from, to, tags, limit)
  local function range(index)
    return call('ZRANGE', index, '[' .. from, '(' .. to, 'BYLEX', 'LIMIT', 0, limit)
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
