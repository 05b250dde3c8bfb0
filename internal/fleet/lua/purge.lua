-- Removes one slice of what a selector covers. Returns how many entries were
-- present, and the key to go on from, or '' at the end.
local from, prefix, tags, change = unpack(ARGV, first)
local slice, purgesKept = 256, 4096

local keys, purged = keysFrom(from, prefix, tags, slice + 1), 0
local rest = table.remove(keys, slice + 1) or ''
if from == prefix then
  append('purges', purgesKept, change)
end
-- At the end too, since entries were copied to instances in the meantime.
if from == prefix or rest == '' then
  announce(change)
end
for _, key in ipairs(keys) do
  local e = find(key)
  if not e then
    remove(key, {tags = tags})
  elseif tags == '' or overlap(tags, e.tags) then
    purged = purged + (present(e) and 1 or 0)
    remove(key, e)
  end
end
return {purged, rest}
