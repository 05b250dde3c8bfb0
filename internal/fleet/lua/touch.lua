-- Gives a present entry a new expiry, though a provisional one no later one. Returns the key's entry, or nil.
local key, inline, expires = ARGV[first], tonumber(ARGV[first + 1]), tonumber(ARGV[first + 2])

local e = find(key)
if not present(e) or e.provisional and expires >= e.expires then
  return e and encode(key, e, inline) or false
end
announce('k' .. key)
e.expires = expires
local encoded = encode(key, e, inline) -- first, since saving a past expiry deletes the value
save(key, e, e)
return encoded
