-- Ends a load: stores its entry or, without keep, removes the old one. Returns 0,
-- or -1 if a write or a purge has beaten the load.
local token, keep, at = ARGV[first], ARGV[first + 1] ~= '', first + 2
local key, tags = ARGV[at], ARGV[at + 4]

if claimant(key, tags) ~= token then
  if claimant(key, '') == token then -- the next load may well be stored, so the others keep waiting
    call('DEL', base .. 'claim:' .. key)
  end
  return -1
end
if not keep then
  release(key, token)
end
changed(key)
local old = find(key)
if keep then
  replace(old, at)
elseif old then
  remove(key, old)
end
return 0
