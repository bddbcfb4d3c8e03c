#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cli/capacity.hpp"
#include "cli/model_files.hpp"
#include "model/weight_sources.hpp"

namespace troupe {

/// The model that is to be drafted for.
struct draft_target {
  const model_files& files;
  const model_spec& spec;
  const weight_sources& weights;
  std::function<std::shared_ptr<const tokenizer>()> await_tokenizer;
};

/// What the first rank of each replica is to have beside it.
struct draft_plan {
  draft_method method = draft_method::draft_model;
  std::string place;  ///< Of its files; empty if they are the target's.
  model_spec spec;
  weight_sources weights;               ///< Without the tables that it shares with the rank.
  decoder_shape shape;                  ///< All but the vocabulary.
  std::vector<token_id> target_tokens;  ///< See `draft_decoder`.

  draft_load load() const;
};

/// Finds or downloads the draft model or head, if the flags ask for one and its `known_place` is
/// empty. Throws `error` if it does not fit the target.
std::optional<draft_plan> plan_draft(const serve_options& options, const draft_target& target,
                                     device_room device, const std::string& known_place);

}  // namespace troupe
