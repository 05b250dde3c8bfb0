-- A variant's name is its key, a zero byte and a digest. Its entry and its claim note the
-- key's generation, and count only while that lasts. So a write ends all of a key's
-- variants, however many, by deleting the generation.

local function keyOf(name)
  return string.match(name, '^[^%z]*')
end

-- Instances of earlier releases delete no generation. This does so for the changes in
-- the log that announce has not marked as checked, which are theirs.
local function checkLog()
  local lines = checked and since('changes', checked, math.huge)
  for _, line in ipairs(lines or {}) do
    if string.sub(line, #author + 1, #author + 1) == 'k' then
      call('DEL', base .. 'generation:' .. string.sub(line, #author + 2))
    end
  end
  if not lines then
    firstGeneration = micros()
  end
  checked = lastChange
  call('HSET', meta, 'checked', checked, 'firstGeneration', firstGeneration)
end

-- generationOf returns the generation of a variant's key, which is a time, or nil.
local function generationOf(name)
  if checked ~= lastChange then
    checkLog()
  end
  local generation = tonumber(call('GET', base .. 'generation:' .. keyOf(name)))
  return generation and generation >= firstGeneration and generation or nil
end

-- keepGeneration returns a generation that lasts until deadline, or false if name is no variant's.
local function keepGeneration(name, deadline)
  if not string.find(name, '\0', 1, true) then
    return false
  end
  local generation, holder = generationOf(name), base .. 'generation:' .. keyOf(name)
  if not generation then
    generation = micros()
    call('SET', holder, generation)
  end
  if call('PEXPIRETIME', holder) < deadline then
    call('PEXPIREAT', holder, deadline)
  end
  return generation
end
