-- Tells HAProxy which earlier request a request continues. See docs/replicas.md.
--
-- Chat clients name no conversation, but each request repeats the one before it and adds the model's turn and the
-- user's. So a request is remembered under a hash of all its messages, and the next one is looked up under the hash of
-- its messages before the model's last turn. Only the texts count, since clients move cache marks and reorder keys.
--
--   txn.prompt,  txn.last_prompt    all the messages, of this request and of the one before
--   txn.history, txn.last_history   those through the model's last turn, for clients that rewrite the last message
--   txn.response                    a stored response that the request names

-- Past either limit the rest of a body is ignored, like what did not fit in HAProxy's buffer.
local MOST_STEPS = 200000
local MOST_DEPTH = 32
local CUT_TEXT_BYTES = 65536 -- what counts of a text that does not end in the buffer

local function set(...)
  local members = {}
  for _, member in ipairs({ ... }) do members[member] = true end
  return members
end

local LISTS = set("messages", "input")
local SYSTEMS = set("system", "instructions")
local TEXTS = set("content", "text", "output")
local MODEL_ITEMS = set("reasoning", "function_call", "custom_tool_call", "item_reference")
local QUOTE, BACKSLASH = ('"\\'):byte(1, 2)
local OPENERS = set(("[{"):byte(1, 2))

-- The place of the quote that ends the string at `at`, or nil, and the steps that are left.
local function string_end(json, at, steps)
  while steps > 0 do
    at = json:find('"', at + 1, true)
    if not at then break end
    local before = at - 1
    while json:byte(before) == BACKSLASH and steps > 0 do before, steps = before - 1, steps - 1 end
    if (at - before) % 2 == 1 then return at, steps end
  end
  return nil, steps
end

-- Calls visit(keys, depth, text) for each string value, where keys[1..depth] lead to it, and visit(keys, depth) as each
-- object or list opens. Returns whether the JSON came to its end. The replica is the one to judge whether it is valid.
local function scan(json, visit)
  local keys, depth, at, steps = {}, 0, 0, MOST_STEPS
  while steps > 0 and depth <= MOST_DEPTH do
    at, steps = json:find('[]["{}]', at + 1), steps - 1
    if not at then break end
    local byte = json:byte(at)
    if byte == QUOTE then
      local start = at
      at, steps = string_end(json, start, steps)
      if not at then
        visit(keys, depth, json:sub(start + 1, start + CUT_TEXT_BYTES))
        break
      end
      local text = json:sub(start + 1, at - 1)
      if json:find("^%s*:", at + 1) then keys[depth] = text else visit(keys, depth, text) end
    elseif OPENERS[byte] then
      visit(keys, depth)
      depth = depth + 1
      keys[depth] = false
    else
      depth = depth - 1
      if depth <= 0 then return true end
    end
  end
  return false
end

local function read_request(json)
  local request = { system = {}, messages = {} }
  local messages = request.messages
  request.whole = scan(json, function(keys, depth, text)
    local field, key, message = keys[1], keys[depth], messages[#messages]
    if not text then
      if depth == 2 and LISTS[field] then messages[#messages + 1] = {} end
    elseif field == "previous_response_id" then
      request.response = text
    elseif SYSTEMS[field] and (depth == 1 or key == "text") then
      -- Claude Code's first line changes with each request, and the server drops it.
      local kept = text:find("^x%-anthropic%-billing%-header:") and (text:match("\\n(.*)") or "") or text
      table.insert(request.system, kept)
    elseif LISTS[field] and depth == 1 then
      messages[#messages + 1] = { text, role = "user" }
    elseif LISTS[field] and message then
      if TEXTS[key] then table.insert(message, text) end
      if depth == 3 and (key == "role" or key == "type" or key == "id") then message[key] = text end
    end
  end)
  return request
end

local function is_by_model(message)
  if message.role or message.type then return message.role == "assistant" or MODEL_ITEMS[message.type] end
  return message.id ~= nil -- a reference may leave out its type
end

-- All the texts, and for each turn of the model, how many of them come before it and how many through it.
local function flatten(request, api_key)
  local texts, turns, in_turn = { api_key, table.concat(request.system) }, {}, false
  for _, message in ipairs(request.messages) do
    local by_model = is_by_model(message)
    if by_model and not in_turn then turns[#turns + 1] = { before = #texts } end
    -- Clients drop earlier reasoning.
    if message.type ~= "reasoning" then table.move(message, 1, #message, #texts + 1, texts) end
    if by_model then turns[#turns].through = #texts end
    in_turn = by_model
  end
  -- A reply that the client has begun for the model is a part of this prompt, which the next one does not repeat.
  if in_turn and request.whole then return texts, turns, table.remove(turns).before end
  return texts, turns, #texts
end

-- An item's id holds that of its response.
local function named_response(request)
  for index = #request.messages, 1, -1 do
    local key = (request.messages[index].id or ""):match("^%l+_(%w+)_%d+$")
    if key then return "resp_" .. key end
  end
end

core.register_action("name_conversation", { "http-req" }, function(txn)
  local function remember(name, texts, count)
    txn:set_var("txn." .. name, ("%x"):format(txn.c:xxh3(table.concat(texts, "\0", 1, count))))
  end
  local api_key = txn.sf:req_fhdr("authorization") .. txn.sf:req_fhdr("x-api-key")
  local request = read_request(txn.sf:req_body())
  local response = txn.sf:path():match("/responses/(resp_%w+)") or request.response or named_response(request)
  if response then txn:set_var("txn.response", response) end

  local name = txn.sf:req_fhdr("ridge-conversation")
  if name ~= "" then
    remember("prompt", { api_key, "", "", name })
    remember("last_prompt", { api_key, "", "", name })
    return
  end
  if #request.messages == 0 or request.response then return end

  local texts, turns, count = flatten(request, api_key)
  local last, earlier = turns[#turns], turns[#turns - 1]
  if not request.whole then
    -- Every later request is cut at the same place, so all go under one name.
    remember("prompt", texts, last and last.before or count)
    remember("last_prompt", texts, last and last.before or count)
    return
  end
  remember("prompt", texts, count)
  if last then
    remember("last_prompt", texts, last.before)
    remember("history", texts, last.through)
  end
  if earlier then remember("last_history", texts, earlier.through) end
end)
