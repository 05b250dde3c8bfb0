-- Ends a load. The action is to 'store' its entry, to 'discard' the old one, or to
-- 'renew' the old one's head. Returns 'done', 'ended' if the claim has, 'gone' if the value to
-- renew is, 'provisional' if the new entry is, or 'late' if it is too late to be even that.
local token, action = ARGV[first], ARGV[first + 1]
local key, e, value = entryAt(first + 2)

local claim = heldClaim(token, key, e.tags)
if not claim then
  return 'ended'
end
local old = find(key)
if action == 'renew' and not (old and old.etag == e.etag) then
  return 'gone'
end
if action == 'discard' or e.expires <= now() then
  release(key, token)
end
local late = limitLife(e, claim)

-- Other instances may keep their expired copies of a renewed value, and then need not
-- fetch it again, provided that its tags and stale windows are as they were.
local function sameRules()
  local upToWindows = '^.-\n.-\n%d+\n%d+'
  return old.tags == e.tags and string.match(old.labels, upToWindows) == string.match(e.labels, upToWindows)
end
if action == 'renew' and old.expires <= now() and not e.provisional and sameRules() then
  call('DEL', base .. 'claim:' .. key)
else
  changed(key)
end

if action == 'store' then
  save(key, old, e, value)
elseif action == 'renew' then
  save(key, old, e)
elseif old then
  remove(key, old)
end
return late and 'late' or e.provisional and 'provisional' or 'done'
