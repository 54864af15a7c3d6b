-- One server's round: repairs our keys, logs what the server has admitted, and stores its bans.
-- KEYS: the log (a stream), the bans that end (a hash), and those that do not (a hash).
-- ARGV: the sender, its message, then five values for each ban: its name, its stamp, 'new' or
-- 'restored', how many ms it has left (0 for ever), and its terms.
-- Returns {now, epoch, the stamp of each ban}. A new epoch tells servers that bans were lost.
--
-- A ban is stored as 'STAMP END TERMS'. Of two with one name, the higher stamp holds.

local log, bans, endless = KEYS[1], KEYS[2], KEYS[3]
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local LOG_MS, EPOCH_MS, AHEAD_MS, SWEEP, DEEP_SWEEP = 15000, 60000, 1000, 4, 1000
local damaged = false

local function whole(number)
    return string.format('%d', number)
end

-- A stamp far ahead of the clock would leave no room to follow it.
local function parse(record)
    local stamp, ends = string.match(record or '', '^(%d+) (%d+) %a')
    if stamp and tonumber(stamp) < now + 1e13 and #ends <= 14 then
        return tonumber(stamp), tonumber(ends)
    end
end

local function require_type(key, wanted)
    local found = redis.call('TYPE', key).ok
    if found ~= wanted and found ~= 'none' then
        redis.call('UNLINK', key)
        damaged = true
    end
    return found == wanted
end

-- An entry from the future would hold up all that follow it.
local function append(...)
    local id = redis.pcall('XADD', log, 'MINID', '~', whole(now - LOG_MS), '*', ...)
    if type(id) ~= 'string' or tonumber(string.match(id, '%d+')) > now + AHEAD_MS then
        redis.call('UNLINK', log)
        redis.call('XADD', log, '*', ...)
        damaged = true
    end
end

-- Fields have no expiry of their own, so each round clears out a few; many, if there is garbage.
local function sweep(key, count)
    local fields = redis.call('HRANDFIELD', key, count, 'WITHVALUES')
    for i = 1, #fields, 2 do
        local stamp, ends = parse(fields[i + 1])
        local garbage = not stamp or (ends == 0) ~= (key == endless)
        if (garbage or key == bans and ends <= now) and (fields[i] ~= 'epoch' or key ~= bans) then
            redis.call('HDEL', key, fields[i])
            damaged = damaged or garbage
        end
    end
    if damaged and count < DEEP_SWEEP then sweep(key, DEEP_SWEEP) end
end

require_type(log, 'stream')
require_type(bans, 'hash')
-- A Redis that is out of memory refuses this, as it would a strict budget.
redis.call('HSETNX', bans, 'epoch', '')

local has_endless = require_type(endless, 'hash')
local marker = redis.call('HGET', bans, 'epoch')
local epoch, endless_count = string.match(marker or '', '^(%d+) (%d+)$')
local life = math.max(redis.call('PTTL', bans), EPOCH_MS)
local reply, news = {now, ''}, {}

damaged = damaged or tonumber(endless_count) ~= redis.call('HLEN', endless)
for i = 3, #ARGV, 5 do
    local name, stamp, left = ARGV[i], tonumber(ARGV[i + 1]), tonumber(ARGV[i + 3])
    local stored = math.max(parse(redis.call('HGET', bans, name)) or 0,
                            parse(redis.call('HGET', endless, name)) or 0)
    if ARGV[i + 2] == 'new' then stamp = math.max(now, stamp + 1, stored + 1) end
    if stamp > stored then
        local record = whole(stamp) .. ' ' .. whole(left > 0 and now + left or 0) .. ' ' .. ARGV[i + 4]
        redis.call('HSET', left > 0 and bans or endless, name, record)
        redis.call('HDEL', left > 0 and endless or bans, name)
        life = math.max(life, left)
        news[#news + 1] = name
        news[#news + 1] = record
    end
    reply[#reply + 1] = stamp
end
if #news > 0 then append(unpack(news)) end
if ARGV[2] ~= '' then append('from', ARGV[1], 'spent', ARGV[2]) end
sweep(bans, SWEEP + #news)
if has_endless then sweep(endless, 1) end

if damaged then epoch = whole(time[1] * 1000000 + time[2]) end
local new_marker = epoch .. ' ' .. redis.call('HLEN', endless)
if new_marker ~= marker then redis.call('HSET', bans, 'epoch', new_marker) end
redis.call('PEXPIRE', bans, whole(life))
if #news > 0 or ARGV[2] ~= '' or redis.call('PTTL', log) == -1 then
    redis.call('PEXPIRE', log, LOG_MS)
end
reply[2] = epoch
return reply
