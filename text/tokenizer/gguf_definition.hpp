#pragma once

#include <optional>
#include <span>
#include <string>

#include "base/ids.hpp"
#include "text/tokenizer/definition.hpp"

namespace troupe {

/// What the keys under "tokenizer.ggml." hold. The ids are those of tokens in the list.
struct gguf_tokenizer_keys {
  std::string model;
  std::string pre;
  std::span<const std::string> tokens;
  std::span<const std::string> merges;
  std::span<const double> scores;
  std::span<const double> token_types;
  std::optional<token_id> bos;
  std::optional<token_id> eos;
  std::optional<bool> add_bos;
  bool add_eos = false;
  std::optional<bool> add_space_prefix;
  /// Phi-3's markers swallow the white space after them, for which there is no key.
  bool is_phi3 = false;
};

/// Throws `error` for a kind of tokenizer that Troupe lacks, and for lists that do not fit.
tokenizer_definition define_gguf_tokenizer(const gguf_tokenizer_keys& keys);

}  // namespace troupe
