-- Removes one slice for each of some purges. For each it returns how many values there
-- were, the name to go on from, or '' at the end, and the keys whose tag took their variants along.
local slice, purgesKept = 256, 4096

local function notePurge(prefix, tags, change)
  if tags == '' and queriesOf(prefix) == prefix then
    -- Each write through a loader makes several, which would overrun the log of purges.
    return noteRemoved('removed:keys', logLength, {prefix})
  end
  append('purges', purgesKept, change)
  noteRemoved('removed:purges', purgesKept, {(tags == '' and 'p' or 't') .. prefix})
  local members = {}
  for tag in string.gmatch(tags, '[^,]+') do
    members[#members + 1] = tag .. ',' .. prefix
  end
  noteRemoved('removed:tags', purgesKept, members)
end

local function purge(from, prefix, tags, change)
  local names, purged, withVariants = namesIn(from, prefix .. '\255', tags, slice + 1), 0, {}
  local rest = table.remove(names, slice + 1) or ''
  if from == prefix then
    notePurge(prefix, tags, change)
  end
  -- At the end too, since entries were copied to instances in the meantime.
  if from == prefix or rest == '' then
    announce(change)
  end
  for _, name in ipairs(names) do
    local e = find(name)
    if not e then
      remove(name, {tags = tags})
    elseif tags == '' or overlap(tags, e.tags) then
      purged = purged + (e.kind == valueKind and 1 or 0)
      remove(name, e)
      if tags ~= '' and checked and call('EXISTS', base .. 'generation:' .. name) == 1 then
        written(name)
        withVariants[#withVariants + 1] = name
      end
    end
  end
  noteRemoved('removed:keys', logLength, withVariants)
  return {purged, rest, withVariants}
end

local outcomes = {}
for at = first, #ARGV, 4 do
  outcomes[#outcomes + 1] = purge(unpack(ARGV, at, at + 3))
end
return outcomes
