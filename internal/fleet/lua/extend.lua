-- Gives a claim a new life, and a lease no more than the longest from its grant. A life
-- of 0 releases it. Returns 1 if the token had the claim.
local name, token, life, longestLease = ARGV[first], ARGV[first + 1], tonumber(ARGV[first + 2]), tonumber(ARGV[first + 3])

local claim = heldClaim(token, name, '')
if not claim then
  return 0
elseif life == 0 then
  release(name, token)
  return 1
end
local ends = math.min(now() + life, claim.isLease and math.floor(claim.began / 1000) + longestLease or math.huge)
keepGeneration(name, ends)
call('PEXPIREAT', base .. 'claim:' .. name, ends)
return 1
