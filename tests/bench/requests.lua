-- Sends the requests of a file, one "key<TAB>body" a line, in a loop. With a second argument, each resource is new.
local requests, at, is_fresh = {}, 0, false

function init(args)
  for line in io.lines(args[1]) do
    local key, body = line:match("^(.-)\t(.*)$")
    requests[#requests + 1] = wrk.format("POST", nil, {["X-API-Key"] = key, ["Content-Type"] = "application/json"}, body)
  end
  is_fresh, at = args[2] ~= nil, tonumber(args[2] or 0)
end

function request()
  at = at + 1
  local next = requests[at % #requests + 1]
  return is_fresh and (next:gsub("TX%-%d+", string.format("TX-%012d", at), 1)) or next
end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format('\n{"requests": %d, "errors": %d, "p50": %d, "p99": %d}\n', summary.requests,
    errors.status + errors.connect + errors.read + errors.write + errors.timeout,
    latency:percentile(50), latency:percentile(99)))
end
