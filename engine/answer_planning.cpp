#include "engine/answer_planning.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "text/answers/arguments.hpp"
#include "text/answers/call_grammar.hpp"
#include "text/answers/tool_list.hpp"
#include "text/grammar/grammar_cache.hpp"
#include "text/tokenizer.hpp"
#include "text/utf8.hpp"

namespace troupe {
namespace {

/// Enough for any marker and the white space after it, even at a token for each byte.
constexpr std::size_t prompt_end_tokens = 64;

bool leaves_open(const reasoning_format& format, std::string_view text) {
  const std::size_t opened = text.rfind(format.open);
  return opened != std::string_view::npos &&
         text.find(format.close, opened) == std::string_view::npos;
}

void plan_reasoning(const reasoning_format& format, const chat_prompt& chat,
                    std::string_view prompt_end, answer_plan& plan) {
  plan.begins_in_reasoning = prompt_end.ends_with(format.open);
  if (chat.continues_final_message) {
    const std::string begun =
        parse_json(chat.messages_json, "messages").back().value("content", "");
    plan.continues_message = !begun.empty() && !plan.begins_in_reasoning;
    plan.begins_in_reasoning |= leaves_open(format, begun);
  }
  if (plan.begins_in_reasoning || !(plan.continues_message || prompt_end.ends_with(format.close))) {
    plan.reasoning_open = format.open;
    plan.reasoning_closes.emplace_back(format.close);
    plan.framing.assign(format.framing.begin(), format.framing.end());
  }
}

/// The caller's own end of reasoning. A long one is a last sentence, and only its end is markup.
void add_closing(std::string_view closing, answer_plan& plan) {
  constexpr std::size_t max_marker_bytes = 64;
  const auto is_within = [&](const std::string& known) {
    return closing.find(known) != std::string_view::npos;
  };
  if (closing.empty() || std::ranges::any_of(plan.reasoning_closes, is_within)) {
    return;
  }
  while (closing.size() > max_marker_bytes) {
    closing.remove_prefix(first_character(closing).size_bytes);
  }
  plan.reasoning_closes.emplace_back(closing);
}

/// A model that is made to call a tool is helped by every schema, but only a `strict` one may
/// fail the request.
output_constraint constraint_for(const served_model& model, const call_demands& demands) {
  if (demands.content) {
    model.grammars->find(*demands.content);  // So that an error names the right field.
  }
  if (demands.use.choice != tool_choice::automatic) {
    try {
      output_constraint tight = call_grammar(demands, true);
      model.grammars->find(tight);
      return tight;
    } catch (const error& failure) {
      if (failure.info().kind != error_kind::invalid_input) {
        throw;
      }
    }
  }
  return call_grammar(demands, false);
}

}  // namespace

answer_plan plan_answer(const served_model& model, const generation_request& request,
                        const json& tools, std::span<const token_id> prompt_tokens,
                        std::uint64_t id_seed) {
  const auto* chat = std::get_if<chat_prompt>(&request.prompts.front());
  if (chat == nullptr || request.new_context) {
    return {};
  }
  answer_plan plan{.id_seed = id_seed};
  if (const reasoning_format* format = find_reasoning_format(*model.chat_template)) {
    const std::string prompt_end = model.tokenizer->decode(
        prompt_tokens.last(std::min(prompt_tokens.size(), prompt_end_tokens)), false);
    plan_reasoning(*format, *chat, without_white_space_around(prompt_end), plan);
  } else {
    // Who names the end of reasoning where no template does has opened it in the prompt.
    plan.begins_in_reasoning = !request.thinking_end_tokens.empty();
  }
  if (plan.begins_in_reasoning || !plan.reasoning_open.empty()) {
    add_closing(model.tokenizer->decode(request.thinking_end_tokens, false), plan);
  }
  if (!tools.empty()) {
    const call_format& format = call_format_of(*model.chat_template);
    plan.call_format = format.name;
    plan.tools = offered_tools(tools, format);
  }
  return plan;
}

answer_rules rules_for(const served_model& model, const generation_request& request,
                       const json& tools, answer_plan& plan) {
  answer_rules rules{.constraint = request.constraint};
  const auto* chat = std::get_if<chat_prompt>(&request.prompts.front());
  if (chat == nullptr) {
    return rules;
  }
  const bool may_call = !plan.call_format.empty();
  // A grammar would start at its beginning, in the middle of the message.
  const bool forces_call = may_call && chat->tools.choice != tool_choice::automatic;
  if (chat->continues_final_message && !plan.begins_in_reasoning &&
      (request.constraint || forces_call)) {
    throw error("a message that is continued cannot go with a constraint or a forced tool",
                "messages");
  }
  std::string_view before_content;
  if (const reasoning_format* format = find_reasoning_format(*model.chat_template)) {
    before_content = plan.continues_message ? "" : format->before_content;
    rules.reasoning_open = plan.reasoning_open;
    rules.reasoning_close = std::string(format->close).append(format->after_close);
    rules.reasoning_close += may_call ? "" : format->before_content;
    rules.begins_in_reasoning = plan.begins_in_reasoning;
  }
  if (may_call) {
    const call_demands demands{tools, chat->tools, call_format_named(plan.call_format),
                               request.constraint, before_content};
    plan.is_enforced = needs_grammar(demands);
    if (plan.is_enforced) {
      rules.constraint = constraint_for(model, demands);
    }
  }
  return rules;
}

}  // namespace troupe
