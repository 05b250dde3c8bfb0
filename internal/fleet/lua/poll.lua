-- Returns the epoch, the time, the caller's new position, whether that is the
-- log's end, and the changes up to it, a line each: nil if some are lost.
local seen, room = tonumber(ARGV[first]), tonumber(ARGV[first + 1])

if not epoch then
  epoch = micros
  call('UNLINK', meta, base .. 'index', base .. 'changes', base .. 'purges')
  call('HSET', meta, 'replication', replication, 'epoch', epoch)
end

local last = position('changes')
local changes = epoch == knownEpoch and since('changes', seen, 1024)
if not changes then
  return {epoch, now, last, 1, false}
end
local taken = 0
while taken < #changes and room > 0 do
  taken = taken + 1
  room = room - #changes[taken]
end
return {epoch, now, seen + taken, seen + taken == last and 1 or 0, table.concat(changes, '\n', 1, taken)}
