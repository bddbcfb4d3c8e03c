#include "engine/prompt_encoding.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/json.hpp"
#include "engine/message_parts.hpp"
#include "engine/prompt_images.hpp"
#include "engine/tool_prompt.hpp"
#include "text/answers/tool_list.hpp"
#include "text/chat_template.hpp"
#include "text/tokenizer.hpp"

namespace troupe {
namespace {

void shield_strings(const tokenizer& reader, json& value) {
  if (value.is_string()) {
    value = reader.shield_special_tokens(value.get_ref<const std::string&>());
  } else if (value.is_structured()) {
    for (json& member : value) {
      shield_strings(reader, member);
    }
  }
}

json messages_for_template(const served_model& model, const chat_prompt& chat, bool shield) {
  json messages = parse_json(chat.messages_json, "messages");
  check_call_arguments(messages);
  for (json& message : messages) {
    // OpenAI's newer name for the system role, which most templates would drop or refuse.
    if (message["role"] == "developer" && !model.chat_template->mentions_role("developer")) {
      message["role"] = "system";
    }
    for (auto& [name, value] : message.get_ref<json::object_t&>()) {
      if (shield && name != "role") {
        shield_strings(*model.tokenizer, value);
      }
    }
  }
  return messages;
}

std::string render(const chat_template& source, json messages, const std::string& variables_json,
                   bool add_generation_prompt) {
  // Asking costs a few renders, which only a template for images is worth.
  if (source.contains("image") && source.abilities().needs_parts) {
    for (json& message : messages) {
      message["content"] = as_parts(std::move(message["content"]));
    }
  }
  return source.render(messages.dump(), variables_json, add_generation_prompt);
}

/// The prompt ends where the template writes the end of the last message's content.
std::string render_unfinished(const chat_template& source, json messages,
                              const std::string& variables_json) {
  if (messages.empty() || messages.back()["role"] != "assistant" ||
      !messages.back()["content"].is_string()) {
    throw error("'continue_final_message' needs a last message from the assistant",
                "continue_final_message");
  }
  // It also keeps the template from trimming the content's end.
  constexpr std::string_view end_mark = "TheMessageGoesOnHere";
  messages.back()["content"].get_ref<std::string&>() += end_mark;
  std::string text = render(source, std::move(messages), variables_json, false);
  const std::size_t end = text.rfind(end_mark);
  if (end == std::string::npos) {
    throw error("the chat template leaves out the last message's content, so it cannot go on",
                "continue_final_message");
  }
  return text.erase(end);
}

std::vector<token_id> encode_chat(const served_model& model, const chat_prompt& chat,
                                  const json& tools, const prompt_options& options) {
  if (model.chat_template == nullptr) {
    throw error(
        "this model has no chat template; use /v1/completions, or start the server with "
        "--chat-template",
        "messages");
  }
  const bool shield = options.split_special_tokens;
  const chat_template& source = *model.chat_template;
  json messages = messages_for_template(model, chat, shield);
  json variables = template_variables(chat, tools);
  if (shield && variables.contains("tools")) {
    shield_strings(*model.tokenizer, variables["tools"]);
  }
  fit_tools_to_template(source, messages, variables);
  const std::string text =
      chat.continues_final_message
          ? render_unfinished(source, std::move(messages), variables.dump())
          : render(source, std::move(messages), variables.dump(), chat.add_generation_prompt);
  return model.tokenizer->encode(
      text, {.add_special_tokens = options.add_special_tokens.value_or(false), .shielded = shield});
}

}  // namespace

json usable_tools(const prompt& input) {
  const auto* chat = std::get_if<chat_prompt>(&input);
  if (chat == nullptr) {
    return json::array();
  }
  json tools = checked_tools(chat->tools);
  // A model that is shown tools and may not call them writes its calls as text.
  if (chat->tools.choice == tool_choice::none) {
    tools.clear();
  }
  return tools;
}

std::vector<token_id> encode_prompt(const served_model& model, const prompt& input,
                                    const prompt_options& options,
                                    const std::stop_token& abandoned) {
  prompt_images images(model, input, abandoned);
  return images.expand(encode_prompt(model, images.without_urls(), usable_tools(input), options));
}

std::vector<token_id> encode_prompt(const served_model& model, const prompt& input,
                                    const json& tools, const prompt_options& options) {
  std::vector<token_id> tokens;
  const auto* chat = std::get_if<chat_prompt>(&input);
  if (chat != nullptr) {
    tokens = encode_chat(model, *chat, tools, options);
  } else if (const auto* text = std::get_if<std::string>(&input)) {
    tokens = model.tokenizer->encode(
        *text, {.add_special_tokens = options.add_special_tokens.value_or(true),
                .split_special_tokens = options.split_special_tokens});
  } else {
    tokens = std::get<std::vector<token_id>>(input);
  }
  for (const token_id token : tokens) {
    check_token(token, model.embedding_rows, chat != nullptr ? "messages" : "prompt");
  }
  return tokens;
}

json template_variables(const chat_prompt& chat, const json& tools) {
  json variables = parse_json(chat.variables_json, "chat_template_kwargs");
  if (!tools.empty()) {
    variables["tools"] = tools;
  }
  return variables;
}

void check_token(token_id token, int limit, const char* param) {
  if (token < 0 || token >= limit) {
    throw error(fmt::format("{} holds the token id {}, but this model's ids are from 0 to {}",
                            param, token, limit - 1),
                param);
  }
}

}  // namespace troupe
