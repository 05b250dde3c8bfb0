-- Returns the records of one slice of what a selector covers, remembered 404s
-- apart, and the key to go on from, or '' at the end.
local from, prefix, tags = unpack(ARGV, first)
local inline, room, slice = tonumber(ARGV[first + 3]), tonumber(ARGV[first + 4]), 64

local records = {}
for i, key in ipairs(keysFrom(from, prefix, tags, slice + 1)) do
  if i > slice or room <= 0 then
    return {records, key}
  end
  local e = find(key)
  if e and e.found == 1 and (tags == '' or overlap(tags, e.tags)) then
    local found, cost = record(key, e, inline)
    records[#records + 1], room = found, room - cost
  end
end
return {records, ''}
