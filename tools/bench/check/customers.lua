-- For wrk: each request has the key of the next of a number of customers.
-- Arguments: the number of customers, and of requests sent before.
local customers, sent

function init(arguments)
  customers, sent = tonumber(arguments[1]), tonumber(arguments[2])
end

function request()
  sent = sent + 1
  return string.format("GET /check HTTP/1.1\r\nHost: bench\r\nX-Real-IP: 192.0.2.7\r\n" ..
    "X-Api-Key: sk_live_%016d\r\n\r\n", sent % customers)
end
