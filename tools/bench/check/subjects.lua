-- For wrk: each request has the next of 100,000 subjects. Its second argument is how many were sent before.
local sent

function init(arguments)
  sent = tonumber(arguments[2])
end

function request()
  sent = sent + 1
  return string.format("GET /check HTTP/1.1\r\nHost: bench\r\nX-Real-IP: 192.0.2.7\r\n" ..
    "X-Subject: user-%d@example.org\r\n\r\n", sent % 100000)
end
