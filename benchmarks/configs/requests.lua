-- wrk's script. Arguments: the function, then the tenants, their tokens or their
-- X-Skipper-Function headers, to take turns. "fn:NAME" stands for another function.
-- Ten headers; the path and X-Request-Id differ in every request.
local thread
local tails = {}
local sent = 0
ok = 0

function setup(the_thread)
  thread = the_thread
end

function init(args)
  math.randomseed(os.time())
  sent = math.random(1e9)
  for i = 2, #args do
    local address = "X-Hotseat-Function: " .. args[1] .. "\r\n"
      .. (args[i]:find("^v4%.public%.") and "X-Hotseat-Token: " or "X-Hotseat-Tenant: ") .. args[i]
    if args[i]:find("^{") then address = "X-Skipper-Function: " .. args[i] end
    if args[i]:find("^fn:") then address = "X-Hotseat-Function: " .. args[i]:sub(4) end
    tails[i - 1] = "\r\n" .. table.concat({
      "User-Agent: Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0",
      "Accept: application/json, text/plain, */*",
      "Accept-Language: en-GB,en;q=0.8",
      "Accept-Encoding: gzip, deflate, br",
      "Referer: https://bench.test/orders",
      "Cookie: sid=6f1c0b7e52d94a38a1e07c55d3b2f940; theme=dark",
      address,
    }, "\r\n") .. "\r\n\r\n"
  end
end

function request()
  sent = sent + 1
  return string.format(
    "GET /api/orders/%d HTTP/1.1\r\nHost: bench.test\r\nX-Request-Id: %032x%s",
    sent, sent, tails[sent % #tails + 1])
end

-- wrk's own count of errors leaves out every status below 400.
function response(status)
  if status == 200 then ok = ok + 1 end
end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format(
    'RESULT {"responses": %d, "ok": %d, "socket_errors": %d, "duration_us": %d, "p99_us": %d}\n',
    summary.requests, thread:get("ok"),
    errors.connect + errors.read + errors.write + errors.timeout,
    summary.duration, latency:percentile(99)))
end
