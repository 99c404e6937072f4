#!lua flags=allow-oom
-- Applies a batch of hand-offs. Each deletes its input entry and writes its output, but only if that
-- entry was still there. So the first finisher wins, and late or repeated work writes nothing.
--
-- ARGV[1] is the batch: see `_Batch` in handoff_packer.py. Its numbers are places in KEYS and ARGV.
-- While a request is under way, its key is a hash: `caller` (whom to answer), `at` (the streams and
-- ids of its entries), `due` (when those are late) and `part:<stream>` (a finished part of a join).
-- Once it is answered, its key is a string: the id of its entry in the reply stream.
--
-- Returns the places of those that it left undone because their reply key is not a stream. If it was
-- given streams to count, the number of requests in flight and those streams' lengths follow.

local call = redis.call
local handoffs, counted, group, sent_at, limits = unpack(cmsgpack.unpack(ARGV[1]))
local trace_length, state_ms, reply_length, reply_ms, oldest_reply, dead_length = unpack(limits)
local trace, sequence, due = KEYS[1], KEYS[2], KEYS[3]
local traces, deleted, unanswerable, replied = {}, {}, {}, {}
-- A request's hash has `caller`, `at` and `due`, beside its parts.
local OWN_FIELDS = 3

local function can_reply(stream)
  local kind = replied[stream] and 'stream' or call('TYPE', stream).ok
  return kind == 'none' or kind == 'stream'
end

local function take(source, entry, is_from_caller)
  local is_taken = call('XDEL', source, entry) == 1
  -- A caller may trim its stream while a worker holds the event, and is answered all the same.
  if is_from_caller and not is_taken then return call('XACK', source, group, entry) == 1 end
  deleted[source] = deleted[source] or {}
  table.insert(deleted[source], entry)
  return is_taken
end

local function reply(handoff, result)
  local stream, fields = KEYS[handoff.reply], {'data', result}
  if handoff.tag then fields[3], fields[4] = 'tag', handoff.tag end
  if handoff.collection then fields[#fields + 1], fields[#fields + 2] = 'collection', handoff.collection end
  local entry = redis.pcall('XADD', stream, 'MAXLEN', '~', reply_length, '*', unpack(fields))
  if type(entry) ~= 'string' then return nil end
  if not replied[stream] then
    replied[stream] = true
    call('XTRIM', stream, 'MINID', oldest_reply)
    call('PEXPIRE', stream, reply_ms)
  end
  return entry
end

-- A resent event needs no work while its first copy is in flight, or its result can be read. That
-- result goes to the end of its stream, for a caller who reads only new entries.
local function is_repeat(handoff, state)
  local kind = call('TYPE', state).ok
  if kind == 'none' then return false end
  if kind == 'hash' or handoff.tag then return true end
  local answer = call('GET', state)
  local entry = call('XRANGE', KEYS[handoff.reply], answer, answer)[1]
  local moved = entry and reply(handoff, entry[2][2])
  if moved then
    call('XDEL', KEYS[handoff.reply], answer)
    call('SET', state, moved, 'KEEPTTL')
  else
    call('DEL', state)
  end
  return moved
end

local function send(handoff, state, fields)
  local at = {}
  for place, target in ipairs(handoff.to) do
    at[place] = KEYS[target] .. ' ' .. call('XADD', KEYS[target], '*', 'sent_at', sent_at, unpack(fields))
  end
  local changes = {'at', table.concat(at, ' '), 'due', handoff.due}
  if handoff.caller then changes[5], changes[6] = 'caller', ARGV[handoff.caller] end
  -- A new hash has no expiry.
  if call('HSET', state, unpack(changes)) > 0 then call('PEXPIRE', state, state_ms) end
  -- A later time can wait for the sweeper, which few requests ever meet.
  if handoff.sooner then call('ZADD', due, handoff.due, handoff.key) end
end

-- How many parts have arrived with this one, and for the last, the envelope that they all were given.
local function arrival(handoff, source, state)
  local arrived = (tonumber(redis.pcall('HLEN', state)) or 0) - OWN_FIELDS + 1
  local entry = arrived == handoff.join and call('XRANGE', source, handoff.entry, handoff.entry)[1]
  return arrived, entry and entry[2][4]
end

local function join(handoff, source, state, arrived, given)
  if not given then
    -- A hash that has expired must not be made again.
    return arrived > 0 and call('HSET', state, 'part:' .. source, ARGV[handoff.payload])
  end
  local fields, parts = {'data', given, 'part:' .. source, ARGV[handoff.payload]}, {}
  local found = call('HGETALL', state)
  for at = 1, #found, 2 do
    if found[at]:sub(1, 5) == 'part:' then
      table.insert(parts, found[at])
      table.insert(fields, found[at])
      table.insert(fields, found[at + 1])
    end
  end
  if parts[1] then call('HDEL', state, unpack(parts)) end
  send(handoff, state, fields)
end

local function finish(handoff, state)
  local answer = handoff.reply and reply(handoff, ARGV[handoff.payload])
  if not state then return end
  if not handoff.caller then call('ZREM', due, handoff.key) end
  if answer and handoff.repeat_ms then
    call('SET', state, answer, 'PX', handoff.repeat_ms)
  elseif not handoff.caller then
    call('DEL', state)
  end
end

-- Takes a lost request's entries, wherever they are, unless it has been answered meanwhile.
local function take_all(state)
  if redis.pcall('HEXISTS', state, 'caller') ~= 1 then return false end
  for stream, entry in (call('HGET', state, 'at') or ''):gmatch('(%S+) (%S+)') do take(stream, entry) end
  return true
end

local function apply(handoff, source, state, is_from_caller)
  local arrived, given
  if handoff.join then arrived, given = arrival(handoff, source, state) end
  if handoff.lost then
    if not take_all(state) then return end
  elseif not take(source, handoff.entry, is_from_caller) or handoff.caller and is_repeat(handoff, state) then
    return
  end
  if handoff.dead then
    call('XADD', KEYS[handoff.dead[1]], 'MAXLEN', '~', dead_length, '*', 'data', ARGV[handoff.dead[2]])
  end
  if handoff.join then
    join(handoff, source, state, arrived, given)
  elseif handoff.to then
    send(handoff, state, {'data', ARGV[handoff.payload]})
  else
    finish(handoff, state)
  end
  for _, place in ipairs(handoff.traces or {}) do table.insert(traces, ARGV[place]) end
end

for place, handoff in ipairs(handoffs) do
  local state = handoff.state and KEYS[handoff.state]
  local is_from_caller = handoff.caller or not state
  if is_from_caller and handoff.reply and not can_reply(KEYS[handoff.reply]) then
    table.insert(unanswerable, place - 1)
  else
    apply(handoff, KEYS[handoff.source], state, is_from_caller)
  end
end

for stream, entries in pairs(deleted) do call('XACK', stream, group, unpack(entries)) end

-- Entries are numbered, so that the collector can tell how many it missed.
if traces[1] then
  local before = call('INCRBY', sequence, tostring(#traces)) - #traces
  for at, entry in ipairs(traces) do
    call('XADD', trace, 'MAXLEN', '~', trace_length, '*', 'data', entry, 'n', string.format('%d', before + at))
  end
  if before == 0 then call('PEXPIRE', sequence, state_ms) end
end

local answer = {unanswerable}
if counted[1] then answer[2] = call('ZCARD', due) end
for at, stream in ipairs(counted) do answer[2 + at] = call('XLEN', KEYS[stream]) end
return answer
