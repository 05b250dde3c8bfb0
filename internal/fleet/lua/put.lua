-- Stores entries, each after what it expects to find and its lease, if any. Returns a letter
-- for each: it 'c'reated or 'r'eplaced a value, found an 'u'nexpected one, or its 'l'ease
-- has ended; or the new value is 'p'rovisional, or 't'oo late to be even that.
local function put(expected, lease, key, e, value)
  local claim = lease ~= '' and heldClaim(lease, key, e.tags)
  if lease ~= '' and not claim then
    return 'l'
  end
  local old = find(key)
  if not meets(old, expected) then
    return 'u'
  end
  local late = claim and limitLife(e, claim)
  written(key)
  save(key, old, e, value)
  return late and 't' or e.provisional and 'p' or present(old) and 'r' or 'c'
end

local outcomes = {}
for at = first, #ARGV, 2 + entryArguments do
  outcomes[#outcomes + 1] = put(ARGV[at], ARGV[at + 1], entryAt(at + 2))
end
return table.concat(outcomes)
