-- Gives a claim a new life. A life of 0 releases it.
local key, token, life = unpack(ARGV, first)

if life == '0' then
  release(key, token)
elseif claimant(key, '') == token then
  call('PEXPIRE', base .. 'claim:' .. key, life)
end
return 0
