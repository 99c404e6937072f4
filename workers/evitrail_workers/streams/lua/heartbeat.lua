#!lua flags=allow-oom
-- Renews a worker's lease in one lane, and restores whatever a restart of Redis has lost.
-- KEYS: workers, due, sequence, topology, lanes, open, trace, dead, documents, then the stage streams
-- in order.
-- ARGV: name, beat, lease in ms, group, this worker's stream and its topology (either may be empty),
-- the number of lanes that it knows of, 1 if it wants all workers' beats, then the ages of trace and
-- dead entries in ms. Without those two, it leaves out the chores.

local call = redis.call
local workers, due, sequence, topology, lanes, open, trace, dead = unpack(KEYS)
local lease, group, stream = ARGV[3], ARGV[4], ARGV[5]
local time = call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local day = 86400000
local FIRST_STAGE = 10

if ARGV[9] then
  local kinds = {'hash', 'zset', 'string', 'string', 'string', 'string'}
  for at, key in ipairs(KEYS) do
    local kind, needed = call('TYPE', key).ok, kinds[at] or 'stream'
    if kind ~= 'none' and kind ~= needed then
      return redis.error_reply(string.format('ERR the key %s is a %s, not a %s; delete it', key, kind, needed))
    end
  end
  call('PEXPIRE', topology, day)
  call('PEXPIRE', sequence, 30 * day)
  call('PEXPIRE', due, day)
  call('XTRIM', trace, 'MINID', string.format('%d', math.max(0, now - ARGV[9])))
  call('XTRIM', dead, 'MINID', string.format('%d', math.max(0, now - ARGV[10])))
end

-- The beat is a JSON object, to which the lease's end is added.
local beat = ARGV[2]:sub(1, -2) .. string.format(',"expires_at":%d}', now + lease)
if call('HSET', workers, ARGV[1], beat) == 1 or ARGV[9] then call('PEXPIRE', workers, day) end
call('SET', open, '', 'PX', lease)
local beats = ARGV[8] == '1' and call('HGETALL', workers) or {}
for at = 1, #beats, 2 do
  if tonumber(beats[at + 1]:match('"expires_at":(%d+)}$') or 0) < now then call('HDEL', workers, beats[at]) end
end

if ARGV[6] ~= '' then call('SET', topology, ARGV[6], 'PX', day) end
local count = tonumber(call('GET', lanes)) or 1
if tonumber(ARGV[7]) > count then call('SET', lanes, ARGV[7]) end

local pending = 0
if stream ~= '' then
  local summary = redis.pcall('XPENDING', stream, group)
  if summary.err then call('XGROUP', 'CREATE', stream, group, '0', 'MKSTREAM') else pending = summary[1] end
end

local next_due = call('ZRANGE', due, 0, 0, 'WITHSCORES')[2] or 'inf'
local answer = {time, beats, next_due, pending, call('EXISTS', topology), count, call('ZCARD', due)}
for at = FIRST_STAGE, #KEYS do table.insert(answer, call('XLEN', KEYS[at])) end
return answer
