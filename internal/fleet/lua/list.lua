-- Returns one slice of the names in a range, each with its entry, and the name to go on from, or
-- '' at the end. Unless asked for all, it leaves out variants and remembered statuses.
local from, to, tags, all = unpack(ARGV, first)
local inline, room, slice = tonumber(ARGV[first + 4]), tonumber(ARGV[first + 5]), 64

local entries = {}
for i, name in ipairs(namesIn(from, to, tags, slice + 1)) do
  if i > slice or room <= 0 then
    return {entries, name}
  end
  local e = find(name)
  if e and (all ~= '' or e.kind == valueKind and not e.generation) and (tags == '' or overlap(tags, e.tags)) then
    local encoded, cost = encode(name, e, inline)
    entries[#entries + 1], room = {name, encoded}, room - cost
  end
end
return {entries, ''}
