#!lua flags=allow-oom
-- Returns each overdue request with its caller and the entries that it is waiting on, and puts it
-- off for a moment, so that other workers don't sweep it too. One that has moved on to a step with
-- a later time is put off until then.
-- KEYS: due, each request's hash, then the stage streams. ARGV: that moment in ms, the requests.

local call = redis.call
local time = call('TIME')
local now = time[1] * 1000 + time[2] / 1000
local found = {}

local function entries_at(places)
  local entries = {}
  for stream, id in places:gmatch('(%S+) (%S+)') do
    local entry = call('XRANGE', stream, id, id)[1]
    if entry then table.insert(entries, {stream, id, entry[2]}) end
  end
  return entries
end

for at = 2, #ARGV do
  local key = ARGV[at]
  local listed_at = call('ZSCORE', KEYS[1], key)
  if listed_at and tonumber(listed_at) <= now then
    local caller, places, due_at = unpack(redis.pcall('HMGET', KEYS[at], 'caller', 'at', 'due'))
    if not caller then
      call('ZREM', KEYS[1], key)
    elseif due_at and tonumber(due_at) > now then
      call('ZADD', KEYS[1], due_at, key)
    else
      table.insert(found, {key, caller, entries_at(places or '')})
      call('ZADD', KEYS[1], string.format('%d', now + ARGV[1]), key)
    end
  end
end

return found
