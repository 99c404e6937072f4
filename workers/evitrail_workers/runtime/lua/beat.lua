#!lua flags=allow-oom
-- Renews a worker's lease, and restores whatever a restart of Redis has lost.
-- KEYS: workers, due, trace, dead, sequence, topology, rerank's stream, and this worker's, if any.
-- ARGV: name, beat, lease in ms, group, topology, the ages of trace and dead entries in ms.

local workers, due, trace, dead, sequence, topology, rerank, stream = unpack(KEYS)
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local day = 86400000

-- The beat is a JSON object, to which the lease's end is added.
redis.call('HSET', workers, ARGV[1], ARGV[2]:sub(1, -2) .. string.format(',"expires_at":%d}', now + ARGV[3]))
redis.call('PEXPIRE', workers, day)
local beats = redis.call('HGETALL', workers)
for at = 1, #beats, 2 do
  if cjson.decode(beats[at + 1]).expires_at < now then redis.call('HDEL', workers, beats[at]) end
end

if redis.call('PEXPIRE', topology, day) == 0 then redis.call('SET', topology, ARGV[5], 'PX', day) end
redis.call('PEXPIRE', sequence, 30 * day)
redis.call('PEXPIRE', due, day)
redis.call('XTRIM', trace, 'MINID', string.format('%d', math.max(0, now - ARGV[6])))
redis.call('XTRIM', dead, 'MINID', string.format('%d', math.max(0, now - ARGV[7])))

local pending, is_new = 0, 0
if stream then
  local summary = redis.pcall('XPENDING', stream, ARGV[4])
  if summary.err then
    redis.call('XGROUP', 'CREATE', stream, ARGV[4], '0', 'MKSTREAM')
    is_new = 1
  else
    pending = summary[1]
  end
end

local next_due = redis.call('ZRANGE', due, 0, 0, 'WITHSCORES')[2] or 'inf'
return {time, beats, next_due, pending, is_new, redis.call('ZCARD', due), redis.call('XLEN', rerank)}
