// Lets test_published_templates.py try many chat templates in one process. Its argument is a
// model's folder. It answers each line of JSON, which names a `template`, with a line of JSON.

#include <iostream>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "engine/answer_planning.hpp"
#include "engine/prompt_encoding.hpp"
#include "text/answers/answer_parser.hpp"
#include "text/answers/formats.hpp"
#include "text/chat_template.hpp"
#include "text/tokenizer.hpp"

namespace troupe {
namespace {

chat_prompt chat_of(const json& order) {
  return {.messages_json = order.at("messages").dump(),
          .tools = {.tools_json = order.at("tools").dump()}};
}

json read_calls(const served_model& model, const json& order) {
  const generation_request request{.prompts = {chat_of(order)}};
  const std::vector<token_id> prompt_tokens =
      model.tokenizer->encode(order.at("prompt").get<std::string>(), {});
  const json tools = usable_tools(request.prompts.front());
  answer_parser parser(
      std::make_shared<answer_plan>(plan_answer(model, request, tools, prompt_tokens, 0)), 0);
  answer_parts parts;
  parser.push(order.at("answer").get<std::string>(), false, parts);
  parser.finish(parts);
  json calls = json::array();
  for (const tool_call_piece& call : parts.calls) {
    calls.push_back({{"name", call.name}, {"arguments", json::parse(call.arguments)}});
  }
  return calls;
}

json carry_out(const served_model& model, const json& order) {
  const json& action = order.at("action");
  if (action == "render") {
    return model.chat_template->render(order.at("messages").dump(), order.at("variables").dump(),
                                       order.at("add_generation_prompt").get<bool>());
  }
  if (action == "prompt") {
    return model.tokenizer->decode(encode_prompt(model, chat_of(order), {}), false);
  }
  if (action == "format") {
    const call_format* format = find_call_format(*model.chat_template);
    return format != nullptr ? json(format->name) : json();
  }
  return read_calls(model, order);
}

void answer_lines(const std::filesystem::path& folder) {
  served_model model{.tokenizer =
                         std::make_shared<tokenizer>(tokenizer::load(folder / "tokenizer.json"))};
  model.embedding_rows = model.tokenizer->size();
  std::string loaded;
  for (std::string line; std::getline(std::cin, line);) {
    json reply;
    try {
      const json order = json::parse(line);
      if (const std::string file = order.at("template").get<std::string>(); file != loaded) {
        model.chat_template =
            std::make_shared<chat_template>(chat_template::load(folder, file).value());
        loaded = file;
      }
      reply["result"] = carry_out(model, order);
    } catch (const error& failure) {
      reply = {{"error", failure.what()}};
    }
    std::cout << reply << '\n' << std::flush;
  }
}

}  // namespace
}  // namespace troupe

int main(int count, char** arguments) {
  try {
    troupe::answer_lines(count > 1 ? arguments[1] : ".");
  } catch (const std::exception& failure) {
    std::cerr << failure.what() << '\n';
    return 1;
  }
}
