#!lua flags=allow-oom
-- Applies a batch of moves. A move writes its output, then acknowledges and deletes its input.
-- It does so only while that input is still the request's, so the first finisher wins, and late or
-- repeated work writes nothing.
--
-- ARGV[1] is the batch as JSON. Its numbers are places in KEYS and ARGV.
-- A request's hash holds `in:<stream>` (its entry there), `part:<stream>` (a finished part of a
-- join) and, once it is answered, `done` (its entry in the reply stream).

local batch = cjson.decode(ARGV[1])
local trace, due, sequence, dead = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local time = redis.call('TIME')
local now = time[1] * 1000 + time[2] / 1000
local sent_at = string.format('%.3f', now)
local traces, finished = {}, {}

local function whole(number) return string.format('%d', number) end

local function discard(stream, entry)
  finished[stream] = finished[stream] or {}
  table.insert(finished[stream], entry)
end

local function is_current(move, source, state)
  if state and not move.admit then return redis.call('HGET', state, 'in:' .. source) == move.entry end
  return #redis.call('XPENDING', source, batch.group, move.entry, move.entry, 1) == 1
end

-- A resent event needs no work while its first copy is in flight, or its result can be read.
local function is_repeat(move, state)
  if redis.call('EXISTS', state) == 0 then return false end
  local answer = redis.call('HGET', state, 'done')
  if not answer or move.tag then return true end
  if #redis.call('XRANGE', KEYS[move.reply], answer, answer) == 1 then return true end
  redis.call('DEL', state)
  return false
end

local function send(move, state, fields)
  for _, target in ipairs(move.to) do
    local entry = redis.call('XADD', KEYS[target], '*', 'sent_at', sent_at, unpack(fields))
    redis.call('HSET', state, 'in:' .. KEYS[target], entry)
  end
  redis.call('ZADD', due, whole(move.due), move.key)
end

-- The last part to arrive sends the envelope that they all were given, with every part beside it.
local function join(move, source, state)
  redis.call('HSET', state, 'part:' .. source, ARGV[move.payload])
  local parts = {}
  for _, name in ipairs(redis.call('HKEYS', state)) do
    if name:sub(1, 3) == 'in:' then return end
    if name:sub(1, 5) == 'part:' then table.insert(parts, name) end
  end
  local given = redis.call('XRANGE', source, move.entry, move.entry)[1][2]
  local fields = {given[3], given[4]}
  for _, name in ipairs(parts) do
    table.insert(fields, name)
    table.insert(fields, redis.call('HGET', state, name))
  end
  redis.call('HDEL', state, unpack(parts))
  send(move, state, fields)
end

local function reply(move)
  local stream, fields = KEYS[move.reply], {'data', ARGV[move.payload]}
  if move.tag then fields[3], fields[4] = 'tag', move.tag end
  local entry = redis.pcall('XADD', stream, 'MAXLEN', '~', whole(batch.reply_length), '*', unpack(fields))
  if type(entry) ~= 'string' then return nil end
  redis.call('XTRIM', stream, 'MINID', whole(now - batch.reply_ms))
  redis.call('PEXPIRE', stream, whole(batch.reply_ms))
  return entry
end

local function forget(move, state, answer)
  for _, name in ipairs(redis.call('HKEYS', state)) do
    if name:sub(1, 3) == 'in:' then discard(name:sub(4), redis.call('HGET', state, name)) end
  end
  redis.call('DEL', state)
  redis.call('ZREM', due, move.key)
  if answer and move.repeat_ms then
    redis.call('HSET', state, 'done', answer)
    redis.call('PEXPIRE', state, whole(move.repeat_ms))
  end
end

local function apply(move)
  local source, state = KEYS[move.source], move.state and KEYS[move.state]
  if not is_current(move, source, state) then return end
  if move.admit and is_repeat(move, state) then return end
  if state then redis.call('HDEL', state, 'in:' .. source) end
  if move.join then
    join(move, source, state)
  elseif move.to then
    send(move, state, {'data', ARGV[move.payload]})
    redis.call('PEXPIRE', state, whole(batch.state_ms))
  else
    local answer = move.reply and reply(move)
    if state then forget(move, state, answer) end
  end
  if move.dead then
    redis.call('XADD', dead, 'MAXLEN', '~', whole(batch.dead_length), '*', 'data', ARGV[move.dead])
  end
  for _, place in ipairs(move.traces or {}) do table.insert(traces, ARGV[place]) end
end

for _, move in ipairs(batch.moves) do
  apply(move)
  discard(KEYS[move.source], move.entry)
end

-- Entries are numbered, so that the collector can tell how many it missed.
if #traces > 0 then
  local before = redis.call('INCRBY', sequence, #traces) - #traces
  for at, entry in ipairs(traces) do redis.call('XADD', trace, '*', 'data', entry, 'n', whole(before + at)) end
  redis.call('XTRIM', trace, 'MAXLEN', '~', whole(batch.trace_length))
end

for stream, entries in pairs(finished) do
  redis.call('XACK', stream, batch.group, unpack(entries))
  redis.call('XDEL', stream, unpack(entries))
end

return {redis.call('ZCARD', due), redis.call('XLEN', KEYS[5])}
