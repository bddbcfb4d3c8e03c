#include "http/contexts/requests.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "engine/exports/reader.hpp"
#include "http/contexts/answers.hpp"
#include "http/openai/prompts.hpp"
#include "http/openai/requests.hpp"
#include "http/openai/unsupported_fields.hpp"
#include "http/random_id.hpp"

namespace troupe {
namespace {

constexpr std::size_t max_id_bytes = 128;
constexpr std::string_view id_alphabet =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.:";
constexpr double least_ttl_s = 0.001;
constexpr double greatest_ttl_s = 365 * 24 * 60 * 60;

prompt read_content(const field& body) {
  const field given = body["prompt"];
  if (body["messages"]) {
    if (given) {
      given.refuse("cannot stand beside 'messages'; send one of them");
    }
    chat_prompt conversation = read_conversation(body);
    // What comes next is more often the user's turn than the assistant's.
    conversation.add_generation_prompt = body["add_generation_prompt"].boolean().value_or(false);
    return conversation;
  }
  if (!given) {
    given.refuse("or 'messages' is required");
  }
  std::vector<prompt> prompts = read_prompts(body);
  if (prompts.size() > 1) {
    given.refuse("must be one prompt, not a list of them");
  }
  return std::move(prompts.front());
}

token_window read_window(const field& given) {
  if (!given) {
    return {};
  }
  // The first tokens draw much of the attention, and a model loses its way without them.
  constexpr int usual_keep = 4;
  const int size = *given["size"].required().integer(1, std::numeric_limits<int>::max());
  return {given["keep"].integer(0, size - 1).value_or(std::min(usual_keep, size - 1)), size};
}

/// The one token that the generation samples is of no interest.
class context_collector final : public reply_collector {
public:
  context_collector(const generation_request& request, const served_model& model)
      : made_{.id = request.new_context->id,
              .time_left = request.new_context->lifetime,
              .window = request.new_window,
              .adapter = request.adapter_digest()},
        model_(model) {}

  void begin(stream_accepted /*accepted*/) override {}

  void add(choice_delta delta) override {
    if (delta.summary) {
      const int tokens = delta.summary->usage.prompt_tokens;
      made_.window = made_.window.after(tokens);
      made_.tokens = tokens - static_cast<int>(made_.window.dropped);
    }
  }

  std::string to_json() const override { return context_json(made_, model_); }

private:
  context_info made_;
  const served_model& model_;
};

}  // namespace

std::string read_context_id(const field& given) {
  const std::string& id = given.text(max_id_bytes);
  // Clients would take "." and ".." out of a path.
  if (id.empty() || id.front() == '.' || id.find_first_not_of(id_alphabet) != std::string::npos) {
    given.refuse(fmt::format(
        "must be 1 to {} ASCII letters, digits, '-', '_', ':' or '.', and not begin with '.'",
        max_id_bytes));
  }
  return id;
}

context_label read_context_label(const field& body) {
  const field id = body["id"];
  const std::chrono::duration<double> ttl(
      body["ttl_s"].number(least_ttl_s, greatest_ttl_s).value_or(0));
  return {.id = id ? read_context_id(id) : random_id("ctx-"),
          .lifetime = std::chrono::round<duration>(ttl)};
}

generation_request read_new_context(const field& body, const served_model& model) {
  generation_request request = read_basic_fields(body, model);
  refuse_completion_fields(body);
  request.new_context = read_context_label(body);
  request.new_window = read_window(body["window"]);
  request.prompts.push_back(read_content(body));
  request.max_tokens = 1;
  request.temperature = 0;
  return request;
}

generation_call read_context_request(std::string_view body, const served_model& model,
                                     const std::string& /*reply_id*/) {
  if (begins_like_export(body)) {
    throw error(
        fmt::format("the body is an export; send it with 'Content-Type: {}'", export_content_type));
  }
  const json_document document(body);
  generation_request request = read_new_context(document.root(), model);
  auto collector = std::make_shared<context_collector>(request, model);
  return {std::move(request), std::move(collector)};
}

}  // namespace troupe
