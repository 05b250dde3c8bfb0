-- Returns 1 if a token may store a key with these tags.
local token, key, tags = unpack(ARGV, first)

local claim = openClaim(key, tags)
return claim and claim.token == token and 1 or 0
