#include "cli/speculation_options.hpp"

#include <fmt/core.h>

#include <limits>
#include <utility>

#include "base/error.hpp"
#include "base/excerpt.hpp"
#include "cli/weight_choice.hpp"
#include "http/field.hpp"

namespace troupe {
namespace {

draft_method parse_method(const field& given) {
  for (const auto& [name, method] : {std::pair{"none", draft_method::none},
                                     {"ngram", draft_method::ngram},
                                     {"draft_model", draft_method::draft_model},
                                     {"mtp", draft_method::mtp},
                                     {"deepseek_mtp", draft_method::mtp},
                                     {"eagle3", draft_method::eagle3}}) {
    if (given.text() == name) {
      return method;
    }
  }
  given.refuse(fmt::format("is {}, but must be none, ngram, draft_model, mtp or eagle3",
                           in_quotes(given.text())));
}

const std::string& parse_name(const field& given) {
  if (given.text().empty()) {
    given.refuse("must not be empty");
  }
  return given.text();
}

std::string parse_quantization(const field& given) {
  try {
    check_quantization_name(given.text());
  } catch (const error& cause) {
    given.refuse(fmt::format("takes the values of --quantization: {}", cause.what()));
  }
  return given.text();
}

void read_key(std::string_view key, const field& value, speculation_options& into) {
  if (key == "method") {
    into.method = parse_method(value);
  } else if (key == "model") {
    into.model.name = parse_name(value);
  } else if (key == "revision") {
    into.model.revision = parse_name(value);
  } else if (key == "quantization") {
    into.quantization = parse_quantization(value);
  } else if (key == "num_speculative_tokens") {
    into.most_tokens = value.integer(1, max_draft_tokens).value_or(max_draft_tokens);
  } else if (key == "adaptive") {
    into.is_adaptive = value.boolean().value_or(true);
  } else if (key == "prompt_lookup_max" || key == "prompt_lookup_min") {
    // The lookup finds the longest match by itself.
    value.integer(0, std::numeric_limits<int>::max());
  } else {
    value.refuse(
        "is not supported; only method, model, revision, quantization, num_speculative_tokens, "
        "adaptive, prompt_lookup_max and prompt_lookup_min are");
  }
}

void check_model_keys(const speculation_options& options, const field& root) {
  if (options.has_model()) {
    if (const std::string& name = options.model.name; name == "ngram" || name == "[ngram]") {
      root["model"].refuse(R"(names no model; lookup is {"method": "ngram"})");
    }
    if (options.method && !speculation_settings{*options.method}.uses_model()) {
      root["model"].refuse("is only for the methods draft_model, mtp and eagle3");
    }
    return;
  }
  if (options.method == draft_method::draft_model || options.method == draft_method::eagle3) {
    root["model"].refuse("is required with this method");
  }
  if (root["revision"]) {
    root["revision"].refuse("needs a model");
  }
  if (root["quantization"] && options.method != draft_method::mtp) {
    root["quantization"].refuse("needs a model");
  }
}

}  // namespace

speculation_options parse_speculative_config(const std::string& text) {
  constexpr std::size_t max_keys = 64;
  if (text == "none" || text == "ngram") {
    throw error(
        fmt::format(R"(--speculative-config takes JSON, such as '{{"method": "{}"}}')", text));
  }
  const json_document given(text, "--speculative-config");
  speculation_options options;
  for (const auto& [key, value] : given.root().members(max_keys)) {
    if (value) {
      read_key(key, value, options);
    }
  }
  check_model_keys(options, given.root());
  options.model.needs_tokenizer = options.method == draft_method::draft_model;
  return options;
}

}  // namespace troupe
