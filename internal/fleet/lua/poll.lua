-- Makes sure that the data can be trusted, and returns the changes that the caller has
-- yet to see. The caller has just read the server's identity on this same connection.
local replication, lineage, promoted, room = unpack(ARGV, first)
room = tonumber(room)
local known = call('HMGET', meta, 'replication', 'lineage', 'cause', 'indexLost', 'reclaimAt')
local knownReplication, knownLineage, cause, indexLost, reclaimAt = unpack(known)

-- doubt returns why the data may be an older copy, or nil if it can't be.
local function doubt()
  -- One process that has been a primary all along has only made or freed its backlog.
  local sameServer = knownReplication == replication or knownLineage == lineage and lineage ~= '' and promoted == ''
  if not epoch then
    return 'empty'
  elseif not sameServer then
    return 'server'
  elseif epoch == callerEpoch and lastChange < callerPosition then
    return 'rollback'
  end
end

local doubted = doubt()
if doubted then
  epoch, lastChange, cause, indexLost, reclaimAt = micros(), 0, doubted, false, false
  call('UNLINK', meta, base .. 'index', base .. 'changes', base .. 'purges', base .. 'removed:keys')
  call('HSET', meta, 'epoch', epoch, 'cause', cause)
  if cause ~= 'empty' or callerEpoch ~= 0 then -- any key may just have been removed; see removals.lua
    call('HSET', meta, 'removed', micros(), 'removed:keys', micros())
  end
end
if doubted or knownReplication ~= replication or not knownLineage then
  call('HSET', meta, 'replication', replication, 'lineage', lineage)
end

-- The lines are nil if some are lost.
local reached, lines = lastChange, false
local changes = epoch == callerEpoch and since('changes', callerPosition, 1024)
if changes then
  local taken = 0
  while taken < #changes and room > 0 do
    taken = taken + 1
    room = room - #changes[taken]
  end
  reached, lines = callerPosition + taken, table.concat(changes, '\n', 1, taken)
end
return {
  epoch, now(), reached, lastChange, lines,
  doubted and 1 or 0, cause, tonumber(indexLost) or 0, tonumber(reclaimAt) or 0,
}
