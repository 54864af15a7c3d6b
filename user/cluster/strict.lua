-- Decides requests in turn, on Redis's clock: each is charged to all its budgets or to none. First it
-- writes back whatever the asking server has admitted and Redis does not know of.
--
-- KEYS has two for each budget: its count, and a hash of each server's share of that. The last key
-- is the hash in which round.lua keeps the epoch.
-- ARGV has the server, and then either 'clear', which forgets what was spent, or:
--   for each budget: algorithm, N, period in ms, how much may stand spent, and the server's claim;
--   for each request: its cost (0 only asks); 1 if it may be put off, or a sign if the cost settles
--   an earlier request; how many budgets it has, and their numbers.
-- Returns, in one list:
--   for each request: 1 if it fits, 0 if not, or 1 + the ms for which it is put off, and for each
--   of its budgets remaining, wait_ms, whole_in_ms;
--   for each budget: whole_in_ms (with HELD_BACK, the share's), the amount written back, findings.
--
-- A count, a share and a claim are each a state: a list of whole numbers. Lua counts in doubles,
-- which are exact below 2^53. A claim is the state in the server's kernel, after the amount of it
-- that was admitted without asking. It is '' for a budget that keeps no shares.
--
-- Beside the shares stand two times. Until 'doubted', other servers may have more to write back.
-- Until 'cleared', a server with no share may still claim what an unban has cleared.

local min, max = math.min, math.max
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local SLICES, LONGEST_MS, KEEP_MS, DAY_MS = 16, 1e14, 1000, 86400000
local MISSING, LOST, VOID, HELD_BACK = 1, 2, 4, 8 -- findings, as in shares.h
local INHERITED = -1 -- for the amount: the claim includes other servers' spending. Less is a refund
local DOUBT_MS = 400 -- by when every server has reconnected, or heard of a loss
local CLEARED_MS = 60000
local server = ARGV[1]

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

-- Each algorithm brings a state up to now and adds `amount`, which may be negative. It returns the new state, what stands
-- spent, the wait until `need` fits if it does not, and the time until the budget is whole.

local function slice_ms(budget)
    return budget.limit <= SLICES and 1 or math.ceil(budget.period / SLICES)
end

-- {when the newest slice opened, then for each slice: its last admission, its amount}
local function sliding(budget, old, amount, need)
    local state, spent, period = {min(old[1] or 0, now)}, amount, budget.period
    for i = 2, #old - 1, 2 do
        if old[i] + period > now then
            state[#state + 1] = min(old[i], now)
            state[#state + 1] = old[i + 1]
            spent = spent + old[i + 1]
        end
    end
    if amount > 0 then
        local last = #state
        if last > 1 and (now - state[1] < slice_ms(budget) or last > 2 * SLICES + 1) then
            state[last - 1], state[last] = now, state[last] + amount
        else
            state[1], state[last + 1], state[last + 2] = now, now, amount
        end
    end
    while amount < 0 and #state > 1 do
        local part = min(-amount, state[#state])
        state[#state], amount = state[#state] - part, amount + part
        if state[#state] == 0 then state[#state], state[#state - 1] = nil, nil end
    end
    spent = max(spent, 0)
    local wait, left = 0, spent
    for i = 2, #state - 1, 2 do
        if left + need <= budget.size then break end
        wait, left = state[i] + period - now, left - state[i + 1]
    end
    return state, spent, wait, #state > 1 and state[#state - 1] + period - now or 0
end

-- In years that begin in March, so that a leap day comes last, and eras of 400 years.
local function month_end()
    local days = divide(now, DAY_MS)
    local day = math.fmod(days + 719468, 146097)
    local year = divide(day - divide(day, 1460) + divide(day, 36524) - divide(day, 146096), 365)
    day = day - 365 * year - divide(year, 4) + divide(year, 100)
    local month = divide(5 * day + 2, 153)
    local is_leap = year % 4 == 3 and (year % 100 ~= 99 or year == 399)
    local next_first = min(divide(153 * (month + 1) + 2, 5), is_leap and 366 or 365)
    return (days + next_first - day) * DAY_MS
end

-- {the window's end, spent}
local function window(budget, old, amount)
    local ends, spent = old[1] or 0, old[2] or 0
    if ends <= now then ends, spent = budget.latest, 0 end
    ends, spent = min(ends, budget.latest), max(spent + amount, 0)
    return {ends, spent}, spent, ends - now, spent > 0 and ends - now or 0
end

-- {the last refill, whole tokens missing, a further part of one in 1/period, and any overdraft}
local function bucket(budget, old, amount, need)
    local limit, period, size = budget.limit, budget.period, budget.size
    local spent, part, overdraft = old[2] or 0, min(old[3] or 0, period - 1), old[4] or 0
    -- An overdraft is what stands spent beyond a size, and no size reaches 2^32.
    local most = size + (spent - overdraft < 2 ^ 32 and overdraft or 0)
    if spent >= most then spent, part = most, 0 end
    local periods, rest = divide(max(now - (old[1] or 0), 0), period)
    local whole, refill_part = scale(rest, limit, period)
    spent, part = spent - min(periods * limit, 2 * most) - whole, part - refill_part
    if part < 0 then spent, part = spent - 1, part + period end
    if spent < 0 then spent, part = 0, 0 end
    spent = spent + amount
    if spent < 0 then spent, part = 0, 0 end
    if spent >= most and not budget.is_settled then spent, part = most, 0 end
    local missing = spent + (part > 0 and 1 or 0)
    return {now, spent, part, missing > size and missing - size or nil}, missing,
           min(math.ceil(((spent + need - size) * period + part) / limit), LONGEST_MS),
           min(math.ceil((spent * period + part) / limit), LONGEST_MS)
end

-- Anything else under our keys reads as nothing, and is overwritten.
local function decode(packed)
    if type(packed) ~= 'string' or #packed > 512 then return end
    local valid, state = pcall(cmsgpack.unpack, packed)
    if not valid or type(state) ~= 'table' then return end
    for i = 1, #state do
        local number = state[i]
        if type(number) ~= 'number' or not (number >= 0 and number < LONGEST_MS) then return end
    end
    return state
end

-- Adds the newest `amount` of a claim to a state, so that it ends when it would have.
local function restore(budget, state, claim, amount)
    if budget.run ~= sliding then
        state = budget.run(budget, state, amount, 0)
        if budget.run == window then state[1] = min(state[1], claim[1]) end
        return state
    end
    for i = #claim - 1, 2, -2 do
        local at, part, place = claim[i], min(claim[i + 1], amount), 2
        if part == 0 then break end
        while state[place] and state[place] < at do place = place + 2 end
        table.insert(state, place, part)
        table.insert(state, place, at)
        if place == #state - 1 then state[1] = max(state[1], at - slice_ms(budget)) end
        amount = amount - part
    end
    -- The two closest slices become one, at the later time.
    while #state > 2 * SLICES + 3 do
        local best = 2
        for i = 4, #state - 3, 2 do
            if state[i + 2] - state[i] < state[best + 2] - state[best] then best = i end
        end
        state[best + 3] = state[best + 3] + state[best + 1]
        table.remove(state, best)
        table.remove(state, best)
    end
    return state
end

-- Of the other servers. Drops the shares that have ended.
local function sum_of_shares(budget)
    local fields, sum = redis.call('HGETALL', budget.shares_key), 0
    for i = 1, #fields, 2 do
        if fields[i] ~= server and fields[i + 1] ~= 'void' and not tonumber(fields[i + 1]) then
            local _, spent = budget.run(budget, decode(fields[i + 1]) or {}, 0, 0)
            if spent == 0 then redis.call('HDEL', budget.shares_key, fields[i]) end
            sum = sum + spent
        end
    end
    return sum
end

-- Every share of a bucket refills at the full rate, and so does their count. So a share gives back
-- what it has regained since it was stored, as far as the shares together fall short of the count.
local function hold_back(budget, stored, shared)
    local regained = (stored[2] or 0) + ((stored[3] or 0) > 0 and 1 or 0) - shared
    if regained <= 0 or shared >= budget.spent then return end
    local amount = min(regained, budget.spent - shared - sum_of_shares(budget))
    if amount <= 0 then return end
    budget.share = bucket(budget, budget.share, amount, 0)
    budget.is_changed, budget.is_held_back = true, true
end

-- A claim to another window than Redis's counts for nothing. Servers know the end of an anchored
-- one only roughly.
local function read_claim(budget, packed)
    local alone, claim = cmsgpack.unpack(packed)
    if budget.run == window and claim[1] then
        if budget.is_anchored and claim[1] < now + 2 * KEEP_MS or
           not budget.is_anchored and claim[1] ~= budget.latest then claim = {} end
    end
    local state, claimed = budget.run(budget, claim, 0, 0)
    return state, claimed, min(alone, claimed)
end

-- Redis may have let go of admissions that a server keeps in one slice with later ones.
local function doubtful(budget, claim)
    local is_ending = budget.run == sliding and claim[2] and
                      claim[2] - slice_ms(budget) + budget.period <= now
    return is_ending and claim[3] or 0
end

local function doubt(budget, since)
    if budget.doubted > now or since + DOUBT_MS <= now then return end
    budget.doubted, budget.is_newly_doubted = since + DOUBT_MS, true
end

local epoch_ms

-- When Redis was last found to be empty.
local function epoch()
    if not epoch_ms then
        local marker = redis.pcall('HGET', KEYS[#KEYS], 'epoch')
        local epoch_us = type(marker) == 'string' and string.match(marker, '^%d+')
        epoch_ms = epoch_us and math.floor(epoch_us / 1000) or now
    end
    return epoch_ms <= now and epoch_ms or 0
end

-- A time further ahead than we set them is from before the clock was set back.
local function deadline(field, longest_ms)
    local at = field and tonumber(field) or 0
    return at <= now + longest_ms and at or 0
end

-- A count that release 0.1.1 has left holds spending of servers with no share. So the claim of one
-- only raises the count to the sum of all shares.
local function write_back(budget, packed)
    local claim, claimed, alone = read_claim(budget, packed)
    local stored = false
    budget.is_settled = budget.run == bucket and claim[4] ~= nil
    if budget.has_shares then
        local fields = redis.pcall('HMGET', budget.shares_key, server, 'doubted', 'cleared')
        if fields.err then redis.call('UNLINK', budget.shares_key) end
        stored = fields[1] or deadline(fields[3], CLEARED_MS) > now and 'void'
        budget.doubted = deadline(fields[2], DOUBT_MS)
    end
    local known = decode(stored)
    local share, shared = budget.run(budget, known or {}, 0, 0)
    local lacking = max(claimed - doubtful(budget, claim) - shared, alone)
    local added = lacking

    if alone < INHERITED then
        budget.charged, budget.is_settled = -min(INHERITED - alone, max(shared - claimed, 0)), true
        budget.state, budget.spent = budget.run(budget, budget.state, budget.charged, 0)
        alone = 0
    end
    if stored == 'void' and claimed > max(alone, 0) then
        budget.findings = budget.findings + VOID
        return
    elseif alone == INHERITED and claimed > 0 then
        budget.findings = budget.findings + VOID
        lacking, added, alone = 0, claimed - budget.spent, claimed
    elseif not known and stored ~= 'void' then
        local others = budget.has_shares and sum_of_shares(budget) or 0
        lacking = claimed
        added = max(min(others + claimed - budget.spent, claimed), alone)
    end
    budget.share = lacking > 0 and restore(budget, share, claim, lacking) or share
    budget.is_changed = lacking > 0 or added > 0 or stored == 'void'
    if added > 0 then
        budget.state, budget.restored = restore(budget, budget.state, claim, added), added
        budget.spent = budget.spent + added
        budget.findings = budget.findings + (added > alone and LOST or 0)
        doubt(budget, now)
    elseif budget.run == bucket and known then
        hold_back(budget, known, shared)
    end
end

-- Adding 0 makes a number of a word, more cheaply than tonumber() does.
local function load(number)
    local at = 5 * number - 3
    local algorithm, period = ARGV[at], 0 + ARGV[at + 2]
    local budget = {key = KEYS[2 * number - 1], shares_key = KEYS[2 * number], period = period,
                    limit = 0 + ARGV[at + 1], size = 0 + ARGV[at + 3],
                    run = algorithm == 'sliding' and sliding or algorithm == 'bucket' and bucket or window,
                    is_anchored = algorithm == 'anchored', charged = 0, restored = 0, findings = 0,
                    -- Named here, so that the table is made once.
                    state = false, spent = 0, whole_in = 0, share = false, is_changed = false,
                    doubted = 0, has_shares = false, is_settled = false, latest = 0}
    local old = decode(redis.pcall('GET', budget.key))
    if budget.run == window then
        budget.latest = algorithm == 'month' and month_end() or
                        now + period - (budget.is_anchored and 0 or math.fmod(now, period))
    end
    budget.state, budget.spent = budget.run(budget, old or {}, 0, 0)
    if ARGV[at + 4] ~= '' then
        -- Shares are of one count, and go with it.
        budget.has_shares = old and not (budget.run == window and old[1] and old[1] <= now)
        local had_shares = not budget.has_shares and redis.call('UNLINK', budget.shares_key) > 0
        if not old then doubt(budget, had_shares and now or epoch()) end
        budget.findings = old and 0 or MISSING
        write_back(budget, ARGV[at + 4])
    end
    return budget
end

local function save(budget)
    local life = string.format('%d', budget.whole_in + KEEP_MS)
    local is_charged = budget.charged ~= 0
    if is_charged or budget.is_changed and budget.spent > 0 or budget.is_newly_doubted then
        if is_charged or not budget.is_held_back then
            -- Only an admission opens an anchored window.
            local state = budget.spent > 0 and budget.state or {}
            redis.call('SET', budget.key, cmsgpack.pack(state), 'PX', life)
        end
        if not budget.share then return end
        local share, spent, _, whole_in = budget.run(budget, budget.share, budget.charged, 0)
        if budget.is_held_back then
            budget.findings, budget.whole_in = budget.findings + HELD_BACK, whole_in
        end
        if budget.run == window then share[1] = budget.state[1] end
        redis.call('HSET', budget.shares_key, server, cmsgpack.pack(share))
        if budget.is_newly_doubted then
            redis.call('HSET', budget.shares_key, 'doubted', string.format('%d', budget.doubted))
        end
        -- A window's end has been set with the share's first charge.
        if budget.run ~= window or budget.is_changed or spent == budget.charged then
            redis.call('PEXPIRE', budget.shares_key, life)
        end
    elseif budget.is_changed then
        redis.call('HDEL', budget.shares_key, server)
    elseif budget.has_refused then
        -- A state that we did not write, or wrote before the clock was set back, must end too.
        local left = redis.call('PTTL', budget.key)
        if left < 0 or left > budget.whole_in + 2 * KEEP_MS then redis.call('PEXPIRE', budget.key, life) end
    end
end

-- Until a server has cleared its own kernel, it must not write its old share back.
local function clear(key, shares_key)
    local servers = redis.pcall('HKEYS', shares_key)
    local life = string.format('%d', max(redis.call('PTTL', shares_key), CLEARED_MS))
    redis.call('UNLINK', key, shares_key)
    for _, other in ipairs(servers) do redis.call('HSET', shares_key, other, 'void') end
    redis.call('HSET', shares_key, server, cmsgpack.pack({}),
               'cleared', string.format('%d', now + CLEARED_MS))
    redis.call('PEXPIRE', shares_key, life)
    redis.call('SET', key, cmsgpack.pack({}), 'PX', life)
end

if ARGV[2] == 'clear' then
    for i = 1, #KEYS, 2 do clear(KEYS[i], KEYS[i + 1]) end
    return 1
end

local budgets, reply, size = {}, {}, 0

local function answer(first, second, third)
    reply[size + 1], reply[size + 2], reply[size + 3], size = first, second, third, size + 3
end

local function decide(cost, manner, first, last)
    local need, outcome, doubted = max(cost, 1), 1, 0
    local settles = manner == '+' or manner == '-'
    if manner == '-' then cost = -cost end
    for at = first, last do
        local budget = budgets[0 + ARGV[at]]
        if settles then
            budget.is_settled = true
        elseif budget.spent + need > budget.size then
            outcome, budget.has_refused = 0, true
        end
        if budget.doubted > doubted then doubted = budget.doubted end
    end
    if outcome == 1 and manner == '1' and doubted > now then outcome = 1 + doubted - now end
    if outcome == 1 then need = 1 else cost = 0 end
    reply[size + 1], size = outcome, size + 1
    for at = first, last do
        local budget, wait = budgets[0 + ARGV[at]], 0
        budget.state, budget.spent, wait, budget.whole_in = budget.run(budget, budget.state, cost, need)
        budget.charged = budget.charged + cost
        local room = budget.size - budget.spent
        answer(max(room, 0), room < need and wait or 0, budget.whole_in)
    end
end

for number = 1, #KEYS / 2 do budgets[number] = load(number) end
local at = 2 + 5 * #budgets
while ARGV[at] do
    local last = at + 2 + ARGV[at + 2]
    decide(0 + ARGV[at], ARGV[at + 1], at + 3, last)
    at = last + 1
end
for _, budget in ipairs(budgets) do
    save(budget)
    answer(budget.whole_in, budget.restored, budget.findings)
end
return reply
