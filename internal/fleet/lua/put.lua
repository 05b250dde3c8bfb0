-- Stores entries. Returns how many were present, or -1 if one is not as expected.
local replaced = 0
for at = first + 1, #ARGV, entryArguments do
  local old = find(ARGV[at])
  if not meets(old, ARGV[first]) then
    return -1
  end
  replaced = replaced + (present(old) and 1 or 0)
  changed(ARGV[at])
  replace(old, at)
end
return replaced
