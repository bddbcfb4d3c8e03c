#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "model/config.hpp"
#include "model/generation_config.hpp"
#include "model/model_spec.hpp"
#include "model/tensor_store.hpp"
#include "text/chat_template.hpp"
#include "text/tokenizer.hpp"

namespace troupe {

/// What a model's files hold, whether they are a folder of transformers or GGUF. Each method reads
/// only what it returns, throws `error` if it cannot, and may be called from any thread.
class model_files {
public:
  virtual ~model_files() = default;

  /// With the keys of config.json.
  virtual config read_config() const = 0;
  virtual std::unique_ptr<tensor_store> open_tensors() const = 0;
  /// `spec` with the names that its weights have among those tensors, for `find_weights` alone.
  virtual model_spec as_stored(const model_spec& spec) const = 0;

  virtual bool has_tokenizer() const = 0;
  virtual tokenizer read_tokenizer() const = 0;
  /// As `chat_template::load`.
  virtual std::optional<chat_template> read_chat_template(
      const std::string& source_override) const = 0;
  virtual generation_config read_generation() const = 0;

  /// As `fingerprint_files_later`.
  virtual std::function<std::string()> fingerprint_later() const = 0;

  /// Where further files of settings may lie. GGUF has none.
  virtual std::optional<std::filesystem::path> folder() const = 0;
};

/// The same place by a path that stays true when a link to its folder is moved.
std::filesystem::path past_links(const std::filesystem::path& place);

/// `place` is what `locate_model` returns.
std::unique_ptr<model_files> open_model_files(const std::filesystem::path& place);

}  // namespace troupe
