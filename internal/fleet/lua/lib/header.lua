-- What every script starts with. A partition has these keys:
--
--   KEYS[1]                 a hash: the epoch, the server that it began on, and counters
--   KEYS[1]:changes         the latest changes, which instances follow
--   KEYS[1]:purges          the latest purges, which claims are checked against
--   KEYS[1]:removed:*       when the latest deletes and purges came; see removals.lua
--   KEYS[1]:index           every entry's name, in order: a key, or a variant of one
--   KEYS[1]:tag:TAG         the names of a tag's entries, in order
--   KEYS[1]:entry:NAME      a hash: head and value
--   KEYS[1]:claim:NAME      the load or lease that may store the entry
--   KEYS[1]:generation:KEY  what keeps a key's variants valid; see variants.lua
--   KEYS[1]:released:TOKEN  says that a load has ended and left no fresh entry
--
-- Valkey may evict any of them, so each loss must be safe. An entry counts only
-- while all its indexes list it, so none can hide from a purge.
--
-- KEYS[2] never exists. Naming it makes a Cluster refuse the script while the
-- slot's keys are split between two nodes.
local call = redis.call
local meta, base = KEYS[1], KEYS[1] .. ':'
local callerEpoch, callerPosition, author, logLength = tonumber(ARGV[1]), tonumber(ARGV[2]), ARGV[3], ARGV[4]
local first = 5 -- where a script's own arguments begin

local state = call('HMGET', meta, 'epoch', 'changes', 'removed', 'checked', 'firstGeneration')
local epoch, lastChange = tonumber(state[1]), tonumber(state[2]) or 0
local lastRemoval, checked, firstGeneration = tonumber(state[3]) or 0, tonumber(state[4]), tonumber(state[5])

local timeRead
local function micros()
  if not timeRead then
    local time = call('TIME')
    timeRead = time[1] * 1e6 + time[2]
  end
  return timeRead
end

local function now()
  return math.floor(micros() / 1000)
end
