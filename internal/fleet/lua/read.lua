-- Returns a record, or nil, for as many of the keys as there is room for. A touch
-- above zero is the new expiry of those that are present.
local inline, room, touch = tonumber(ARGV[first]), tonumber(ARGV[first + 1]), tonumber(ARGV[first + 2])

local records = {}
for at = first + 3, #ARGV do
  local key, found, cost = ARGV[at], false, 0
  local e = find(key)
  if touch > 0 and present(e) then
    announce('k' .. key)
    e.expires = touch
    found, cost = record(key, e, inline) -- first, since saving a past expiry deletes the value
    save(key, e)
  elseif e then
    found, cost = record(key, e, inline)
  end
  records[#records + 1], room = found, room - cost
  if room <= 0 then
    break
  end
end
return records
