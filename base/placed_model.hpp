#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "base/draft_model.hpp"
#include "base/language_model.hpp"
#include "base/page_table.hpp"
#include "base/time.hpp"
#include "base/worker_host.hpp"

namespace troupe {

/// One copy of a model, with a KV cache of its own. Its ranks take the same batches, and choose the
/// same tokens.
struct model_replica {
  std::vector<std::unique_ptr<language_model>> ranks;
  std::unique_ptr<block_access> joined_blocks;  ///< Null if there is one rank.
  std::shared_ptr<page_table> pages;            ///< Null unless layers slide.
  std::unique_ptr<draft_model> draft;  ///< On the first rank's device. Null if there is none.

  block_access& blocks() const { return joined_blocks ? *joined_blocks : ranks.front()->blocks(); }
};

/// A model as it lies on the devices.
struct placed_model {
  std::shared_ptr<worker_host> host;  ///< Null if the ranks are in this process.
  std::vector<model_replica> replicas;
  bool is_in_lockstep = false;  ///< Whether the replicas form one team, and so step together.
  bool is_on_accelerators = false;
  std::optional<duration> longest_step;  ///< After which its ranks count as hung.

  static placed_model on_one_rank(std::unique_ptr<language_model> model) {
    placed_model placed;
    placed.replicas.emplace_back().ranks.push_back(std::move(model));
    return placed;
  }
};

}  // namespace troupe
