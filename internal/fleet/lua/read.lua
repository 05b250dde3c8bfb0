-- Returns an entry, or nil, for as many of the names as there is room for.
local inline, room = tonumber(ARGV[first]), tonumber(ARGV[first + 1])

local entries = {}
for at = first + 2, #ARGV do
  local e, encoded, cost = find(ARGV[at]), false, 0
  if e then
    encoded, cost = encode(ARGV[at], e, inline)
  end
  entries[#entries + 1], room = encoded, room - cost
  if room <= 0 then
    break
  end
end
return entries
