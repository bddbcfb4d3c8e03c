#include "cli/pooling_flags.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/excerpt.hpp"
#include "http/field.hpp"

namespace troupe {
namespace {

struct task_word {
  std::string_view flag;
  std::string_view word;
  model_task task;
};

constexpr auto task_words = std::to_array<task_word>({
    {"--runner", "auto", model_task::automatic},
    {"--runner", "generate", model_task::generate},
    {"--runner", "pooling", model_task::pool},
    {"--convert", "auto", model_task::automatic},
    {"--convert", "none", model_task::automatic},
    {"--convert", "embed", model_task::embed},
    {"--convert", "classify", model_task::classify},
    {"--task", "auto", model_task::automatic},
    {"--task", "generate", model_task::generate},
    {"--task", "embed", model_task::embed},
    {"--task", "embedding", model_task::embed},
    {"--task", "score", model_task::pool},
    {"--task", "classify", model_task::classify},
});

model_task combine(model_task earlier, model_task later) {
  const auto [wider, narrower] = std::minmax(earlier, later);
  if (wider != narrower && wider != model_task::automatic && wider != model_task::pool) {
    throw error("--runner, --convert and --task contradict each other; give only one of them");
  }
  return narrower;
}

pooling_kind parse_kind(const field& given) {
  for (const auto& [name, kind] : {std::pair{"CLS", pooling_kind::first},
                                   {"LAST", pooling_kind::last},
                                   {"MEAN", pooling_kind::mean},
                                   {"MAX", pooling_kind::max}}) {
    if (given.text() == name) {
      return kind;
    }
  }
  given.refuse("must be CLS, LAST, MEAN or MAX");
}

}  // namespace

void parse_task_flag(std::string_view flag, const std::string& text, pooling_options& into) {
  std::string known;
  for (const task_word& entry : task_words) {
    if (entry.flag != flag) {
      continue;
    }
    if (entry.word == text) {
      into.task = combine(into.task, entry.task);
      return;
    }
    known += fmt::format("{}{}", known.empty() ? "" : ", ", entry.word);
  }
  throw error(fmt::format("{} is {}, but must be one of: {}", flag, in_quotes(text), known));
}

void parse_pooler_config(const std::string& text, pooling_options& into) {
  constexpr std::size_t max_keys = 64;
  const json_document given(text, "--pooler-config");
  for (const auto& [key, value] : given.root().members(max_keys)) {
    if (!value) {
      continue;
    }
    if (key == "pooling_type" || key == "seq_pooling_type") {
      into.kind = parse_kind(value);
    } else if (key == "normalize" || key == "use_activation" || key == "activation") {
      into.activates = value.boolean();
    } else if (key == "dimensions") {
      into.dimensions = value.integer(1, config::max_size);
    } else {
      value.refuse(
          "is not supported; only pooling_type, normalize, use_activation and dimensions are");
    }
  }
}

void check_flags_for_pooling(const serve_options& options, const model_spec& spec) {
  if (spec.pooling && !options.contexts_file.empty()) {
    throw error("--contexts is for a model that generates, and this one pools; leave it out");
  }
  if (spec.pooling && options.speculation.asks_for_drafts()) {
    throw error(
        "--speculative-config is for a model that generates, and this one pools; leave it out");
  }
  if (!spec.needs_whole_runs()) {
    return;
  }
  // Among several models, those that pool do without tiers and the prefill server.
  const bool is_alone = options.capacity.models == 1;
  for (const auto& [flags, is_given] :
       {std::pair{"--kv-host-bytes, --kv-disk and --kv-store", is_alone && options.tiers.any()},
        {"--prefill-url", is_alone && !options.prefill.url.empty()},
        {"--enable-dbo", options.parallel.splits_steps.value_or(false)}}) {
    if (is_given) {
      throw error(fmt::format(
          "{} cannot go with this model, which reads each input in one piece and keeps no KV",
          flags));
    }
  }
}

}  // namespace troupe
