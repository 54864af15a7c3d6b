-- For wrk: each request comes from the next of a number of clients.
-- Arguments: the number of clients, and of requests sent before.
local clients, sent

function init(arguments)
  clients, sent = tonumber(arguments[1]), tonumber(arguments[2])
end

function request()
  local client = sent % clients
  sent = sent + 1
  return string.format("GET /check HTTP/1.1\r\nHost: bench\r\nX-Real-IP: 10.%d.%d.%d\r\n\r\n",
    bit.rshift(client, 16), bit.band(bit.rshift(client, 8), 255), bit.band(client, 255))
end
