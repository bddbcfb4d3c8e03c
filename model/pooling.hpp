#pragma once

#include <filesystem>
#include <optional>

#include "model/config.hpp"
#include "model/weight_sources.hpp"

namespace troupe {

/// `automatic` has an encoder pool and a decoder generate, whatever other files it has. `pool`
/// takes a model's classifier if it has one; `embed` leaves that out.
enum class model_task { automatic, generate, pool, embed, classify };

/// The flags. What is absent follows from the model's files.
struct pooling_options {
  model_task task = model_task::automatic;
  std::optional<pooling_kind> kind;
  std::optional<bool> activates;  ///< Whether vectors are normalized, and scores get their sigmoid.
  std::optional<int> dimensions;

  bool asks_to_pool() const {
    return task != model_task::automatic && task != model_task::generate;
  }
  bool has_settings() const { return kind || activates || dimensions; }
};

bool is_classifier(const config& model);

/// Gives `spec` its `pooling`, unless the model is to generate. `folder` may hold the files of
/// sentence-transformers. Throws `error` for what cannot be served as asked.
void choose_pooling(model_spec& spec, const config& model,
                    const std::optional<std::filesystem::path>& folder,
                    const pooling_options& options);

/// The matrices of a pooling model's head, to be held as `type`.
std::vector<matrix_source> find_head(const model_spec& spec, const tensor_store& files,
                                     const std::optional<std::filesystem::path>& folder,
                                     number_type type);

/// For the log.
std::string describe_pooling(const pooling_spec& pooling);

}  // namespace troupe
