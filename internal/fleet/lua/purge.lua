-- Removes one slice of what a prefix and tags cover. Returns how many values there
-- were, the name to go on from, or '' at the end, and the keys whose tag took their variants along.
local from, prefix, tags, change = unpack(ARGV, first)
local slice, purgesKept = 256, 4096

local function notePurge()
  append('purges', purgesKept, change)
  if tags ~= '' then
    local members = {}
    for tag in string.gmatch(tags, '[^,]+') do
      members[#members + 1] = tag .. ',' .. prefix
    end
    noteRemoved('removed:tags', purgesKept, members)
    noteRemoved('removed:purges', purgesKept, {'t' .. prefix})
  elseif string.find(prefix, '?', 1, true) == #prefix then -- too frequent for each claim to look through
    noteRemoved('removed:keys', logLength, {prefix})
  else
    noteRemoved('removed:purges', purgesKept, {'p' .. prefix})
  end
end

local names, purged, withVariants = namesIn(from, prefix .. '\255', tags, slice + 1), 0, {}
local rest = table.remove(names, slice + 1) or ''
if from == prefix then
  notePurge()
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
if #withVariants > 0 then
  noteRemoved('removed:keys', logLength, withVariants)
end
return {purged, rest, withVariants}
