-- Removes keys. Returns how many were present, or -1 if one is not as expected.
local deleted = 0
for at = first + 1, #ARGV do
  local key = ARGV[at]
  local old = find(key)
  if not meets(old, ARGV[first]) then
    return -1
  end
  deleted = deleted + (present(old) and 1 or 0)
  written(key) -- also if absent: near copies outlive an eviction
  if old then
    remove(key, old)
  end
end
noteRemoved('removed:keys', logLength, {unpack(ARGV, first + 1)})
return deleted
