#include "http/openai/unsupported_fields.hpp"

#include <fmt/core.h>

#include <array>

namespace troupe {
namespace {

struct unsupported_field {
  std::string_view name;
  /// The values that ask for nothing, as JSON with commas between. Many clients always send them.
  std::string_view neutral;
};

constexpr auto unsupported_fields = std::to_array<unsupported_field>({
    // Sampling and stopping
    {"logits_processors", "[]"},
    // Prompts
    {"suffix", R"("")"},
    {"prompt_embeds", ""},
    {"chat_template", ""},
    {"documents", "[]"},
    // Scores and insight
    {"return_token_strs", "false"},
    // Tools and structured output
    {"functions", "[]"},
    {"function_call", R"("none", "auto")"},
    {"web_search_options", ""},
    // Reasoning
    {"verbosity", R"("medium")"},
    // Other media
    {"modalities", R"(["text"])"},
    {"audio", ""},
    {"mm_processor_kwargs", "{}"},
    // Serving
    {"store", "false"},
    {"request_id", ""},
    {"kv_transfer_params", "{}"},
    {"vllm_xargs", "{}"},
});

}  // namespace

void refuse_unsupported_fields(const field& body) {
  for (const auto& [name, neutral] : unsupported_fields) {
    const field given = body[name];
    if (!given) {
      continue;
    }
    if (const std::string choices = fmt::format("[{}]", neutral); !given.is_one_of(choices)) {
      given.refuse(
          neutral.empty()
              ? "is not supported; leave it out"
              : fmt::format("is not supported; leave it out (only {} would pass)", neutral));
    }
  }
}

void refuse_completion_fields(const field& body) {
  constexpr std::string_view complaint = "is only for completions and chat; leave it out";
  if (const field context = body["context"]) {
    context.refuse(complaint);
  }
  for (const char* name : {"append", "use_beam_search", "trace", "echo", "return_loss",
                           "return_logits", "return_hidden_states"}) {
    if (const field flag = body[name]; flag.boolean().value_or(false)) {
      flag.refuse(complaint);
    }
  }
  for (const char* name : {"truncate_prompt_tokens", "prompt_logprobs", "prediction"}) {
    if (const field count = body[name]) {
      count.refuse(complaint);
    }
  }
  for (const char* name : {"n", "best_of", "length_penalty"}) {
    if (const field count = body[name]; count && !count.is_one_of("[1]")) {
      count.refuse(complaint);
    }
  }
}

}  // namespace troupe
