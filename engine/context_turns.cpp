#include "engine/context_turns.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/json.hpp"
#include "engine/prompt_encoding.hpp"
#include "text/continuation.hpp"

namespace troupe {
namespace {

bool is_conversation(const context_content& context) {
  return !context.turns.empty() || context.tokens.empty();
}

constexpr std::string_view no_messages = "[]";

/// A window has lost its early messages, and cannot compute its tokens again.
bool can_be_rendered(const context_content& context) {
  return !context.window.is_set() &&
         std::ranges::none_of(context.turns, &std::string::empty, &context_turn::messages_json);
}

void add_messages(json& messages, const std::string& more_json) {
  for (json& message : parse_json(more_json, "messages")) {
    messages.push_back(std::move(message));
  }
}

/// The turn that `chat` begins, still without its count of tokens.
context_turn next_turn(const context_content& context, const chat_prompt& chat, const json& tools,
                       const prompt_options& options) {
  json variables = json::object();
  bool splits_special_tokens = options.split_special_tokens;
  if (!context.turns.empty()) {
    variables = parse_json(context.turns.back().variables_json, "chat_template_kwargs");
    splits_special_tokens |= context.turns.back().splits_special_tokens;
  }
  variables.update(template_variables(chat, tools));
  return {0, chat.messages_json, variables.dump(), splits_special_tokens};
}

/// What the template writes after the content of the last of `earlier`, when `next` follows. That
/// is what stays the same when that content changes.
std::vector<token_id> encode_sequel(const served_model& model, json earlier,
                                    const chat_prompt& next, const prompt_options& options) {
  const std::size_t last = earlier.size() - 1;
  add_messages(earlier, next.messages_json);
  const auto encode_with = [&](const char* content) {
    earlier[last]["content"] = content;
    chat_prompt whole = next;
    whole.messages_json = earlier.dump();
    return encode_prompt(model, whole, options);
  };
  const std::vector<token_id> one = encode_with("a");
  const std::vector<token_id> other = encode_with("b");
  return {std::mismatch(one.rbegin(), one.rend(), other.rbegin(), other.rend()).first.base(),
          one.end()};
}

/// The shortest conversation that ends as the turn does, and that a strict template takes.
json stand_in_for(const context_turn& turn) {
  if (!turn.messages_json.empty()) {
    if (json own = parse_json(turn.messages_json, "messages"); own.back()["role"] != "assistant") {
      return own;
    }
  }
  return json::array({{{"role", "user"}, {"content", "a"}}, {{"role", "assistant"}}});
}

/// The context's tokens stay, and whatever they lack of their last message's closing is added.
std::vector<token_id> extend_chat(const served_model& model, const context_content& context,
                                  const chat_prompt& chat, const prompt_options& options) {
  const json earlier = stand_in_for(context.turns.back());
  const auto sequel = encode_sequel(model, earlier, chat, options);
  // With no new message, the answer's opening may be there too.
  const auto closing =
      chat.messages_json == no_messages
          ? sequel
          : encode_sequel(model, earlier, {std::string(no_messages), chat.variables_json, false},
                          options);
  std::vector<token_id> tokens = context.tokens;
  auto written = std::min({std::ssize(closing), std::ssize(sequel), std::ssize(tokens)});
  while (!std::equal(tokens.end() - written, tokens.end(), sequel.begin())) {
    --written;
  }
  tokens.insert(tokens.end(), sequel.begin() + written, sequel.end());
  return tokens;
}

/// Tools are described at a conversation's beginning, whose tokens can no longer change.
void check_same_tools(const context_turn& last, const context_turn& next) {
  const auto tools_of = [](const context_turn& turn) {
    return parse_json(turn.variables_json, "chat_template_kwargs").value("tools", json());
  };
  if (tools_of(last) != tools_of(next)) {
    throw error(
        "this context is no longer rendered anew, so 'tools' must be those that it already has",
        "tools");
  }
}

/// In the form that requests' messages are given. A call that was cut off is left out.
json message_of(const answer_parts& answer) {
  json message{{"role", "assistant"}, {"content", answer.content}};
  if (!answer.reasoning.empty()) {
    message["reasoning_content"] = answer.reasoning;
  }
  for (const tool_call_piece& call : answer.calls) {
    if (const auto arguments = parse_object(call.arguments)) {
      const json function{{"name", call.name}, {"arguments", *arguments}};
      message["tool_calls"].push_back(
          {{"id", call.id}, {"type", "function"}, {"function", function}});
    }
  }
  return message;
}

}  // namespace

void check_window(const served_model& model, const token_window& window) {
  if (!window.is_set()) {
    return;
  }
  if (!model.rotates_positions) {
    throw error("a window needs rotary positions, and this model's are learned", "window");
  }
  if (window.size > model.max_model_len) {
    throw error(error_kind::context_length,
                fmt::format("the window's size is {}, but this model's maximum context length is "
                            "{} tokens",
                            window.size, model.max_model_len),
                "window");
  }
  if (window.dropped > token_window::max_dropped) {
    throw error(
        error_kind::context_length,
        fmt::format("a window can drop {} tokens; make a new one", token_window::max_dropped),
        "context");
  }
}

void check_context_use(const generation_request& request, const context_snapshot& context) {
  if (request.appends && request.context.empty()) {
    throw error("'append' needs a 'context' to append to", "append");
  }
  const bool takes_one = request.appends || request.new_context || context.content.window.is_set();
  if (takes_one && request.prompts.size() != 1) {
    throw error(
        "a context that is made, is appended to or has a window takes one prompt, not a list",
        "prompt");
  }
  const auto* chat = std::get_if<chat_prompt>(&request.prompts.front());
  const bool lacks_messages = chat != nullptr && chat->messages_json == no_messages;
  if (lacks_messages && context.content.turns.empty()) {
    throw error("'messages' must hold at least one message, since the context has none",
                "messages");
  }
  if (lacks_messages && request.appends && request.max_tokens == 0) {
    throw error("with no 'messages' and a 'max_tokens' of 0, there is nothing to append", "append");
  }
  if (chat != nullptr && chat->continues_final_message &&
      (request.appends || request.new_context || lacks_messages)) {
    throw error(
        "a context keeps only whole messages, so 'continue_final_message' needs a message of the "
        "request's own, and cannot be kept",
        "continue_final_message");
  }
  // Each prompt gets its own copy of the context's tokens.
  constexpr std::size_t most_copied_tokens = 1 << 22;
  if (request.prompts.size() > 1 &&
      request.prompts.size() * context.content.tokens.size() > most_copied_tokens) {
    throw error(
        fmt::format("{} prompts times the context's {} tokens is more than {}; send fewer "
                    "prompts at a time",
                    request.prompts.size(), context.content.tokens.size(), most_copied_tokens),
        "prompt");
  }
  // A context leads into its salt's scope, so knowing its id must not be enough.
  if (!request.context.empty() && request.cache_salt != context.scope.salt) {
    throw error(
        "'cache_salt' must be the one that the context was made with, or absent if it has none",
        "cache_salt");
  }
  if (!request.context.empty() && request.adapter_digest() != context.scope.adapter) {
    throw error(context.scope.adapter.empty()
                    ? "the context was made without an adapter, so 'model' must not name one"
                    : "the context was made with an adapter, so 'model' must name one with the "
                      "same weights",
                "model");
  }
}

std::vector<token_id> encode_after(const served_model& model, const context_content& context,
                                   const prompt& input, const json& tools, prompt_options options) {
  // A template may write a message differently by what stands around it, so it sees them all.
  if (const auto* given = std::get_if<chat_prompt>(&input);
      given != nullptr && !context.turns.empty()) {
    const context_turn next = next_turn(context, *given, tools, options);
    chat_prompt chat{next.messages_json, next.variables_json, given->add_generation_prompt,
                     given->continues_final_message};
    options.split_special_tokens = next.splits_special_tokens;
    if (!can_be_rendered(context)) {
      check_same_tools(context.turns.back(), next);
      return extend_chat(model, context, chat, options);
    }
    json messages = json::array();
    for (const context_turn& turn : context.turns) {
      add_messages(messages, turn.messages_json);
    }
    add_messages(messages, chat.messages_json);
    chat.messages_json = messages.dump();
    return encode_prompt(model, chat, options);
  }
  if (!context.tokens.empty()) {
    options.add_special_tokens = options.add_special_tokens.value_or(false);
  }
  const auto* text = std::get_if<std::string>(&input);
  const bool goes_on =
      text != nullptr && !context.tokens.empty() && options.add_special_tokens == false;
  std::vector<token_id> tokens =
      goes_on
          ? encode_prompt(
                model, encode_continuation(*model.tokenizer, *text, options.split_special_tokens),
                tools, options)
          : encode_prompt(model, input, tools, options);
  tokens.insert(tokens.begin(), context.tokens.begin(), context.tokens.end());
  return tokens;
}

cache_scope scope_of(const generation_request& request, const context_snapshot& context,
                     std::span<const token_id> tokens) {
  if (request.context.empty()) {
    return {
        .salt = request.cache_salt, .adapter = request.adapter_digest(), .owner = request.owner};
  }
  cache_scope scope = context.scope;
  if (!request.owner.empty()) {
    // A template may render the conversation anew, and a rewind may have taken some away.
    const auto kept = static_cast<int>(std::ranges::mismatch(tokens, context.content.tokens).in1 -
                                       tokens.begin());
    scope.unowned_tokens = scope.owner.empty() ? kept : std::min(scope.unowned_tokens, kept);
    scope.owner = request.owner;
  }
  return scope;
}

context_commit draft_commit(const generation_request& request, const json& tools,
                            const context_snapshot& context, const sequence_spec& sequence) {
  context_commit draft{.sequence = sequence.id,
                       .label = request.new_context.value_or(context_label{request.context}),
                       .revision = request.new_context ? 0 : context.revision,
                       .scope = sequence.scope,
                       .content = {.tokens = sequence.tokens, .window = sequence.window}};
  const auto* chat = std::get_if<chat_prompt>(&request.prompts.front());
  if (chat != nullptr ? is_conversation(context.content) : !context.content.turns.empty()) {
    std::vector<context_turn>& turns = draft.content.turns = context.content.turns;
    turns.push_back(next_turn(context.content, chat != nullptr ? *chat : chat_prompt{}, tools,
                              request.encoding));
    turns.back().tokens = sequence.prompt_length;
  }
  return draft;
}

void add_answer(context_commit& draft, std::span<const token_id> tokens,
                const answer_parts& answer) {
  if (draft.revision == 0 || tokens.empty()) {
    return;
  }
  context_content& content = draft.content;
  content.tokens.insert(content.tokens.end(), tokens.begin(), tokens.end());
  if (content.turns.empty()) {
    return;
  }
  context_turn& turn = content.turns.back();
  turn.tokens = static_cast<int>(content.tokens.size());
  if (!turn.messages_json.empty()) {
    json messages = parse_json(turn.messages_json, "messages");
    messages.push_back(message_of(answer));
    turn.messages_json = messages.dump();
  }
}

}  // namespace troupe
