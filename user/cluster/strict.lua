-- Charges one request to every budget in KEYS, or to none, on Redis's clock.
-- ARGV has four values for each key: algorithm, N, period in ms, and a bucket's size.
-- Returns {admitted, which key, remaining, wait_ms, whole_in_ms} for the first budget that refused,
-- or else the one with least room left.
--
-- A state is a list of whole numbers. Lua counts in doubles, which are exact below 2^53.

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local SLICES, LONGEST_MS, KEEP_MS = 16, 1e14, 1000

local function divide(dividend, divisor)
    local rest = math.fmod(dividend, divisor)
    return (dividend - rest) / divisor, rest
end

-- a * b / divisor, for factors below 2^32 whose product is too large to be exact.
local function scale(a, b, divisor)
    local high, low = divide(b, 65536)
    local upper, carry = divide(a * high, divisor)
    local lower, rest = divide(carry * 65536 + a * low, divisor)
    return upper * 65536 + lower, rest
end

-- Each algorithm brings budget.state up to now, charges `cost` (0 or 1), and returns the room left,
-- the wait if there is none, and the time until the budget is whole.

-- {when the newest slice opened, then for each slice: its last admission, its amount}
local function sliding(budget, cost)
    local old, limit, period = budget.state, budget.limit, budget.period
    local state, spent = {math.min(old[1] or 0, now)}, 0
    for i = 2, #old - 1, 2 do
        if old[i] + period > now then
            state[#state + 1] = math.min(old[i], now)
            state[#state + 1] = old[i + 1]
            spent = spent + old[i + 1]
        end
    end
    if cost > 0 then
        local last, slice_ms = #state, limit <= SLICES and 1 or math.ceil(period / SLICES)
        if last > 1 and (now - state[1] < slice_ms or last > 2 * SLICES + 1) then
            state[last - 1], state[last] = now, state[last] + cost
        else
            state[1], state[last + 1], state[last + 2] = now, now, cost
        end
        spent = spent + cost
    end
    budget.state = state
    local wait, left = 0, spent
    for i = 2, #state - 1, 2 do
        if left < limit then break end
        wait, left = state[i] + period - now, left - state[i + 1]
    end
    return limit - spent, wait, #state > 1 and state[#state - 1] + period - now or 0
end

-- {the window's end, spent}
local function window(budget, cost)
    local ends, spent, period = budget.state[1] or 0, budget.state[2] or 0, budget.period
    local latest = now + period - (budget.algorithm == 'fixed' and math.fmod(now, period) or 0)
    if ends <= now then ends, spent = latest, 0 end
    ends, spent = math.min(ends, latest), spent + cost
    budget.state = {ends, spent}
    return budget.limit - spent, ends - now, ends - now
end

-- {the last refill, whole tokens missing, and a further part of one in 1/period}
local function bucket(budget, cost)
    local limit, period, size, state = budget.limit, budget.period, budget.size, budget.state
    local spent, part = math.min(state[2] or 0, size), math.min(state[3] or 0, period - 1)
    local periods, rest = divide(math.max(now - (state[1] or 0), 0), period)
    local whole, refill_part = scale(rest, limit, period)
    spent, part = spent - math.min(periods * limit, 2 * size) - whole, part - refill_part
    if part < 0 then spent, part = spent - 1, part + period end
    if spent < 0 then spent, part = 0, 0 end
    spent = spent + cost
    budget.state = {now, spent, part}
    return size - spent - (part > 0 and 1 or 0),
           math.ceil(((spent + 1 - size) * period + part) / limit),
           math.min(math.ceil((spent * period + part) / limit), LONGEST_MS)
end

local algorithms = {sliding = sliding, fixed = window, anchored = window, bucket = bucket}

-- Anything else under our key reads as an unspent budget, and is overwritten.
local function load(key)
    local packed = redis.pcall('GET', key)
    if type(packed) ~= 'string' or #packed > 512 then return {} end
    local valid, state = pcall(cmsgpack.unpack, packed)
    if not valid or type(state) ~= 'table' then return {} end
    for i = 1, #state do
        local number = state[i]
        if type(number) ~= 'number' or not (number >= 0 and number < LONGEST_MS) then return {} end
    end
    return state
end

local budgets, refusal = {}, nil
for i, key in ipairs(KEYS) do
    local budget = {algorithm = ARGV[4 * i - 3], limit = tonumber(ARGV[4 * i - 2]),
                    period = tonumber(ARGV[4 * i - 1]), size = tonumber(ARGV[4 * i]),
                    state = load(key)}
    local room, wait, whole_in = algorithms[budget.algorithm](budget, 0)
    if room <= 0 then
        refusal = refusal or {0, i, 0, wait, whole_in}
        refusal[4], refusal[5] = math.max(refusal[4], wait), math.max(refusal[5], whole_in)
        -- A state that we did not write, or wrote before the clock was set back, must end too.
        local life = redis.call('PTTL', key)
        if life < 0 or life > whole_in + 2 * KEEP_MS then
            redis.call('PEXPIRE', key, string.format('%d', whole_in + KEEP_MS))
        end
    end
    budgets[i] = budget
end
if refusal then return refusal end

local tightest
for i, budget in ipairs(budgets) do
    local room, wait, whole_in = algorithms[budget.algorithm](budget, 1)
    redis.call('SET', KEYS[i], cmsgpack.pack(budget.state), 'PX',
               string.format('%d', whole_in + KEEP_MS))
    if not tightest or room < tightest[3] then
        tightest = {1, i, room, room > 0 and 0 or wait, whole_in}
    end
end
return tightest
