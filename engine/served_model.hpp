#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/ids.hpp"
#include "base/kv_shape.hpp"
#include "base/pooling_rules.hpp"
#include "base/sampling.hpp"

namespace troupe {

class adapter_registry;
class chat_template;
class grammar_cache;
class image_reader;
class tokenizer;

/// All that requests need to know of a model. It never changes, so every thread may read it.
struct served_model {
  std::vector<std::string> names;  ///< Requests may use any; replies use the first.
  std::string source;              ///< The id or folder, as it was typed.
  int max_model_len = 0;
  int embedding_rows = 0;  ///< A prompt's tokens lie below this.
  int vocabulary = 0;      ///< Generated tokens lie below this; rows past it are padding.
  int hidden_size = 0;
  std::vector<token_id> eos_token_ids;
  sampling_defaults defaults;
  std::shared_ptr<const troupe::tokenizer> tokenizer;
  std::shared_ptr<const troupe::chat_template> chat_template;  ///< Null if the model has none.
  std::shared_ptr<grammar_cache> grammars;     ///< It does change, under a lock of its own.
  std::shared_ptr<adapter_registry> adapters;  ///< So does this. Null if there can be none.
  std::shared_ptr<image_reader> images;        ///< And this. Null if the model takes none.
  kv_shape kv;
  bool rotates_positions = false;  ///< Only such positions can be re-based, as a window needs.
  std::string arithmetic;  ///< All that shapes the bits of KV, beside the files and the tokens.
  /// Stands for the contents of the model's files. The first call may read them all, and throws
  /// `error` if they are no longer the ones that were loaded.
  std::function<std::string()> files_fingerprint;
  std::optional<pooling_rules> pooling;  ///< Absent if the model generates.

  /// Two servers compute the same KV if this is the same. It costs what `files_fingerprint` does.
  std::string kv_fingerprint() const { return "files " + files_fingerprint() + "; " + arithmetic; }
};

}  // namespace troupe
