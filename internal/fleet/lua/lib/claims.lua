-- A claim is the right to store a name. A load holds it, or a client as its lease. A
-- write deletes it, and a purge that covers it makes it void.

-- purgeCovers reports whether any of the purges, as changes.go writes them, covers a name with these tags.
local function purgeCovers(purges, name, tags)
  for _, purge in ipairs(purges) do
    local kind, prefix = string.sub(purge, 1, 1), string.sub(purge, 2)
    if kind == 't' then
      local purgedTags, within = string.match(prefix, '^([^%z]*)%z?(.*)')
      prefix = overlap(purgedTags, tags) and within
    end
    if prefix and string.sub(name, 1, #prefix) == prefix then
      return true
    end
  end
  return false
end

-- openClaim returns the claim that may still store name with these tags, or nil.
local function openClaim(name, tags)
  local packed = call('GET', base .. 'claim:' .. name)
  if not packed then
    return nil
  end
  local token, claimEpoch, seen, isLease, began, removed, prefixes, generation = cmsgpack.unpack(packed)
  began = began or micros() -- an earlier release writes only the first four
  local purges = claimEpoch == epoch and since('purges', seen, math.huge)
  if not purges or purgeCovers(purges, name, tags) or queriesRemoved(name) > began then
    return nil
  elseif generation and generation ~= generationOf(name) then
    return nil
  end
  return {token = token, isLease = isLease, began = began, removed = removed or 0, prefixes = prefixes or {}}
end

-- heldClaim is openClaim for a token's holder. If only the tags have been purged, it
-- deletes the claim, so that the next in line can take it.
local function heldClaim(token, name, tags)
  local claim = openClaim(name, tags)
  if claim then
    return claim.token == token and claim or nil
  end
  claim = openClaim(name, '')
  if claim and claim.token == token then
    call('DEL', base .. 'claim:' .. name)
  end
end

-- release ends a valid claim that leaves no fresh entry, and tells the loads that wait for it.
local function release(name, token)
  call('DEL', base .. 'claim:' .. name)
  call('SET', base .. 'released:' .. token, 1, 'PX', 1000)
end
