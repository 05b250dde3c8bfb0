-- Asks for claims, each for a 'load', a 'forced' load or a 'lease'. For each it returns an
-- answer, and 1 if a result might be provisional. The answer is the token that has the
-- claim, or else:
--
--   exists     an entry has arrived
--   margin     a provisional entry has just expired; see removals.lua
--   released   the load that the caller awaits left no fresh entry, and yet another has begun
local function obstacle(name, forLease, awaited)
  local e = find(name)
  if present(e) or e and not forLease and now() < e.expires then
    return 'exists'
  elseif e and e.provisional and now() >= e.expires then
    return 'margin'
  end
  local other = openClaim(name, '')
  if other and forLease then
    return other.token
  elseif other and not other.isLease then -- a load does not wait for a client
    return call('EXISTS', base .. 'released:' .. awaited) == 1 and 'released' or other.token
  end
end

local function claim(name, token, life, purpose, awaited)
  local forLease, removed, prefixes = purpose == 'lease', recentRemovals(keyOf(name))
  local answer = purpose ~= 'forced' and obstacle(name, forLease, awaited)
  if not answer then
    local generation = keepGeneration(name, now() + life)
    call('SET', base .. 'claim:' .. name, cmsgpack.pack(token, epoch, position('purges'), forLease, micros(), removed, prefixes, generation), 'PX', life)
  end
  return {answer or token, (removed > 0 or #prefixes > 0) and 1 or 0}
end

local answers = {}
for at = first, #ARGV, 5 do
  answers[#answers + 1] = claim(unpack(ARGV, at, at + 4))
end
return answers
