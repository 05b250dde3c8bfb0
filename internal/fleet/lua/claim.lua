-- Asks for the right to load a key. Returns the token of the load that has it,
-- 'exists' if no load is needed, or 'released' if the load that the caller has
-- been waiting for stored nothing and yet another has begun.
local key, token, life, force, awaited = unpack(ARGV, first)

if force == '' then
  local e = find(key)
  if e and now < e.expires then
    return 'exists'
  end
  local holder = claimant(key, '')
  if holder then
    return call('EXISTS', base .. 'released:' .. awaited) == 1 and 'released' or holder
  end
end
call('SET', base .. 'claim:' .. key, cmsgpack.pack(token, epoch, position('purges')), 'PX', life)
return token
