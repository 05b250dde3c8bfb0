-- Adds to a counter. Returns the count as text, or 'integer' or 'overflow' for what is wrong,
-- or 'absent' if there is no expiry to create it with. Lua's numbers have 53 bits, so Valkey
-- does the arithmetic.
local key, by, expires, labels = unpack(ARGV, first)

local old, count = find(key), by
local e = {expires = tonumber(expires), grace = 0, kind = valueKind, tags = '', labels = labels}
if present(old) then
  local text = old.size <= 64 and call('HGET', base .. 'entry:' .. key, 'value') or ''
  local sign, digits = string.match(text, '^([+-]?)0*(%d+)$')
  if not digits then
    return 'integer'
  end
  call('HSET', meta, 'sum', (sign == '-' and digits ~= '0' and '-' or '') .. digits)
  local sum = redis.pcall('HINCRBY', meta, 'sum', by)
  if type(sum) == 'table' then
    return string.find(sum.err, 'overflow') and 'overflow' or 'integer'
  end
  e, count = old, call('HGET', meta, 'sum')
  -- Less what it kept of an origin's reply: a 304 must not renew a count that the origin never had.
  e.labels = string.match(e.labels, '^[^\n]*\n[^\n]*\n%d*\n%d*')
elseif expires == '' then
  return 'absent'
end
e.etag = '' -- readers work it out from the value
written(key)
save(key, old, e, count)
return count
