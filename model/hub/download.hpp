#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "model/hub/hub_client.hpp"
#include "model/hub/locate.hpp"
#include "model/hub/model_cache.hpp"

namespace troupe {

/// Whether a snapshot has config.json, tokenizer.json and all its weights. Other programs often
/// leave no record that an optional file does not exist, so those files cannot count.
bool is_complete_snapshot(const std::filesystem::path& folder, bool needs_tokenizer = true);

/// Whether a complete snapshot has the modules of sentence-transformers, or can do without.
/// transformers fetches none, and without them a model would pool in the wrong way. Throws
/// `error` for a damaged config.json or modules.json.
bool knows_its_modules(const model_cache& cache, const std::string& commit,
                       bool is_asked_to_pool = false);

/// Adds to the cache what it lacks of one commit of a model.
class model_download {
public:
  model_download(const hub_settings& settings, const model_reference& model, model_cache cache);

  /// Returns the complete snapshot.
  std::filesystem::path run(const support_check& check_support);
  /// The same for a repository that holds an adapter.
  std::filesystem::path run_for_adapter();

  // These two are for a model without a `config_name`.
  bool has_only_gguf() const;
  /// Returns the file that `quant` names, or its first part. See `choose_gguf`.
  std::filesystem::path run_for_gguf(std::string_view quant);

private:
  /// Is told how many bytes of a file are on the disk, and how many of them have just arrived.
  using progress_report = std::function<void(std::uint64_t, std::uint64_t)>;

  std::optional<remote_file> look_up(const std::string& name);
  bool fetch_text_file(const std::string& name);
  void fetch_sentence_modules();
  std::vector<remote_file> missing_weights();
  void fetch_weights(const std::vector<remote_file>& files);
  void check_free_space(const std::vector<remote_file>& files) const;
  void fetch(const remote_file& file, const progress_report& report);
  bool fetch_blob(const remote_file& file, const progress_report& report);
  error lacks(std::string_view what, std::string_view way_out) const;

  model_reference model_;
  model_cache cache_;
  hub_client hub_;
  std::filesystem::path snapshot_;
};

}  // namespace troupe
