-- Sends, in a circle, the requests of a file in which each follows a line with its length.
-- The first argument is the file. With two more, an offset and a first number, the eight digits at that offset
-- in each request count upwards, so that no key comes twice.

local requests, sent = {}, 0
local heads, tails, first = {}, {}, nil

function init(args)
  local file = assert(io.open(args[1], "rb"))
  for length in file:lines() do
    requests[#requests + 1] = file:read(tonumber(length))
  end
  file:close()
  if args[2] then
    local offset = tonumber(args[2])
    first = tonumber(args[3])
    for n, request in ipairs(requests) do
      heads[n], tails[n] = request:sub(1, offset), request:sub(offset + 9)
    end
  end
  io.stderr:write("requests loaded\n")
end

function request()
  sent = sent + 1
  local n = sent % #requests + 1
  if first then
    return heads[n] .. string.format("%08d", first + sent) .. tails[n]
  end
  return requests[n]
end

function done(summary)
  local errors = summary.errors
  io.stderr:write(string.format("report: %d %d %d %d %d\n",
    summary.requests, summary.bytes, errors.status, errors.connect + errors.read + errors.write + errors.timeout, summary.duration))
end
