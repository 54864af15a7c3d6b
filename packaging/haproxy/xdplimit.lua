-- Asks `xdplimit serve` about each request. Copy it to /etc/haproxy/; xdplimit.cfg shows its use.
-- It speaks /check-batch, which answers at once and leaves a queue's wait to the caller, so that a
-- short timeout tells a daemon that hangs. Sockets and sleeps yield, and never block a thread.

local HOST, PORT = (os.getenv("XDPLIMIT_SERVER") or "127.0.0.1:9464"):match("^%[?(.-)%]?:(%d+)$")
local TIMEOUT_MS = tonumber(os.getenv("XDPLIMIT_TIMEOUT_MS") or 1000)

assert(HOST, "XDPLIMIT_SERVER must be ADDRESS:PORT, as in 127.0.0.1:9464")
assert(TIMEOUT_MS and TIMEOUT_MS > 0, "XDPLIMIT_TIMEOUT_MS must be a number above 0")
assert(core.thread > 0, "load xdplimit.lua with lua-load-per-thread, as threads cannot share sockets")

local MAX_COST = 1000000000
local PROBE_PAUSE_MS = 200
local REMINDER_MS = 60000

-- Longer values are cut, or a client could have its check refused and so pass unjudged.
local MAX_SIZES = {method = 32, cost = 32, route = 128, subject = 512, key = 4097}

local REFUSALS = {[400] = "Bad Request", [403] = "Forbidden", [429] = "Too Many Requests"}
local FOR_BACKEND = {["X-Customer"] = true, ["X-Tier"] = true}
local CLAIMS = {"x-customer", "x_customer", "x-tier", "x_tier"} -- to CGI, '_' is '-'

local idle = {} -- connections to the daemon
local stalled = false -- since a timeout, requests do not wait for the daemon
local quiet_until_ms = 0

local function now_ms()
    local now = core.now()

    return now.sec * 1000 + now.usec // 1000
end

local function complain(cause)
    if now_ms() >= quiet_until_ms then
        quiet_until_ms = now_ms() + REMINDER_MS
        core.Warning(("xdplimit: requests are not checked, because serve at %s:%s %s"):format(
            HOST, PORT, cause))
    end
end

-- Returns the status and the body of the response, or nothing.
local function exchange(socket, lines)
    local sent = socket:send("POST /check-batch HTTP/1.1\r\nHost: xdplimit\r\nContent-Length: " ..
        #lines .. "\r\n\r\n" .. lines)
    local line = sent and sent > 0 and socket:receive("*l")
    local status, size = line and line:match("^HTTP/1%.1 (%d+)"), nil

    while line and line ~= "" do
        line = socket:receive("*l")
        size = size or line and tonumber(line:match("^Content%-Length: (%d+)$"))
    end

    local body = line and size and (size == 0 and "" or socket:receive(size))

    if status and body then
        return status, body
    end
end

-- A connection that has idled for its timeout may still send but not receive, and asking again
-- would then charge twice. On one that is closed, settimeout throws.
local function take_idle()
    while #idle > 0 do
        local kept = table.remove(idle)

        if now_ms() - kept.used_ms < TIMEOUT_MS / 2 and
            pcall(kept.socket.settimeout, kept.socket, TIMEOUT_MS / 1000) then
            return kept.socket
        end
        kept.socket:close()
    end
end

local function connect(socket)
    socket:settimeout(TIMEOUT_MS / 1000)
    return socket:connect(HOST, tonumber(PORT))
end

-- Returns the daemon's lines, or nothing. A kept connection may have been closed meanwhile.
local function post(lines)
    local start_ms = now_ms()

    repeat
        local kept = take_idle()
        local socket = kept or core.tcp()
        local status, body

        if kept or connect(socket) then
            status, body = exchange(socket, lines)
        end
        if status == "200" then
            idle[#idle + 1] = {socket = socket, used_ms = start_ms}
            stalled = false
            return body
        end
        socket:close()
        -- HAProxy's timers and its clock round differently.
        stalled = now_ms() - start_ms >= TIMEOUT_MS * 0.9
        if status then
            return complain("refuses HAProxy: " .. body:match("^[ -~]*"):sub(1, 256))
        end
    until stalled or not kept
    complain(stalled and "does not answer" or "cannot be reached")
end

local function escape(character)
    return ("%%%02X"):format(character:byte())
end

local function field(name, value)
    if value == nil or value == "" then
        return ""
    end
    return "&" .. name .. "=" .. tostring(value):sub(1, MAX_SIZES[name]):gsub("[^%w_.-]", escape)
end

local function offered_key(txn)
    local key = txn.sf:req_fhdr("x-api-key", 1)

    if key and key ~= "" then
        return key
    end
    return (txn.sf:req_fhdr("authorization", 1) or ""):match("^[Bb][Ee][Aa][Rr][Ee][Rr] +(.*)")
end

-- A client on a Unix socket has no address. It is on this host.
local function describe(txn)
    return "address=" .. (txn.f:src() or "127.0.0.1") ..
        field("method", txn.sf:method()) ..
        field("route", txn:get_var("txn.xdplimit_route")) ..
        field("key", txn:get_var("txn.xdplimit_key") or offered_key(txn)) ..
        field("subject", txn:get_var("txn.xdplimit_subject"))
end

local function each_header(headers)
    return headers:gmatch("\t([^:]+): ([^\t]*)")
end

local function refuse(txn, status, headers)
    local reply = txn:reply({status = status, body = REFUSALS[status] .. "\n"})

    reply:add_header("Content-Type", "text/plain")
    for name, value in each_header(headers) do
        if not FOR_BACKEND[name] then
            reply:add_header(name, value)
        end
    end
    txn:set_var("txn.xdplimit", "refused")
    txn:done(reply)
end

-- HAProxy goes on after an action that it cut short, so txn.xdplimit is set last.
local function check(txn)
    if txn:get_var("txn.xdplimit") then
        return
    end
    for _, name in ipairs(CLAIMS) do
        txn.http:req_del_header(name)
    end

    local request, cost = describe(txn), txn:get_var("txn.xdplimit_cost")
    local answer = not stalled and post(request .. field("cost", cost) .. "\n") or ""
    local status, delay_ms, headers = answer:match("^(%d+)\t(%d+)([^\n]*)")

    if REFUSALS[tonumber(status)] then
        return refuse(txn, tonumber(status), headers)
    elseif status ~= "200" then
        return txn:set_var("txn.xdplimit", "unchecked")
    end
    txn:set_var("txn.xdplimit_charge", ("%d %d %s"):format(tonumber(cost) or 1, now_ms(), request))
    txn:set_var("txn.xdplimit_headers", headers)
    for name, value in headers:gmatch("\t(X%-%a+): ([^\t]*)") do
        txn.http:req_add_header(name, value)
    end
    if delay_ms ~= "0" then
        core.msleep(tonumber(delay_ms))
    end
    txn:set_var("txn.xdplimit", "admitted")
end

local function settle(txn, text)
    local final = tonumber(text:match("^%d+$"))
    local cost, charged_ms, request = txn:get_var("txn.xdplimit_charge"):match("^(%d+) (%d+) (.*)")

    if not final or final > MAX_COST then
        txn:Warning("xdplimit: txn.xdplimit_settle is not a whole number from 0 to 1000000000")
    elseif final ~= tonumber(cost) and not stalled then
        post(("%s&cost=0&settle=%d&age=%d\n"):format(request, final - tonumber(cost),
            math.max(now_ms() - tonumber(charged_ms), 0)))
    end
end

-- The client gets the backend's own RateLimit headers only if they leave it less.
local function tell_quota(txn, headers)
    local own = tonumber(headers:match("\tRateLimit%-Remaining: (%d+)"))
    local backends = tonumber(txn.f:res_fhdr("ratelimit-remaining") or nil)

    if own and not (backends and backends < own) then
        for name, value in each_header(headers) do
            if not FOR_BACKEND[name] then
                txn.http:res_set_header(name, value)
            end
        end
    end
end

local function finish(txn)
    if txn:get_var("txn.xdplimit") ~= "admitted" then
        return
    end

    local final = tostring(txn:get_var("txn.xdplimit_settle") or "")

    txn:set_var("txn.xdplimit", "answered")
    tell_quota(txn, txn:get_var("txn.xdplimit_headers") or "")
    if final ~= "" then
        settle(txn, final)
    end
end

core.register_action("xdplimit", {"http-req"}, check)
core.register_action("xdplimit_response", {"http-res"}, finish)

core.register_task(function()
    while true do
        core.msleep(PROBE_PAUSE_MS)
        if stalled then
            post("")
        end
    end
end)
