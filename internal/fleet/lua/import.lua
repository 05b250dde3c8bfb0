-- Stores the entries whose keys are absent, and counts them. The caller has left out
-- those that changed up to a position in the log; this leaves out those that changed
-- after it. Returns 'behind' if that position is too far back.
local seenEpoch, seen, mostLines = tonumber(ARGV[first]), tonumber(ARGV[first + 1]), 4096
author = ARGV[first + 2]

local lines = seenEpoch == epoch and lastChange - seen <= mostLines and since('changes', seen, mostLines)
if not lines then
  return 'behind'
end
local changedKeys, purges = {}, {}
for _, line in ipairs(lines) do
  local change = string.sub(line, #author + 1)
  if string.sub(change, 1, 1) == 'k' then
    changedKeys[string.sub(change, 2)] = true
  else
    purges[#purges + 1] = change
  end
end

local stored = 0
for at = first + 3, #ARGV, entryArguments do
  local key, e, value = entryAt(at)
  local old = find(key)
  if not (present(old) or changedKeys[key] or changedKeys[keyOf(key)] or purgeCovers(purges, key, e.tags)) then
    stored = stored + 1
    changed(key)
    save(key, old, e, value)
  end
end
return tostring(stored)
