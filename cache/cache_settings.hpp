#pragma once

#include <memory>
#include <string>

#include "base/layer_groups.hpp"
#include "base/page_table.hpp"

namespace troupe {

struct cache_settings {
  int blocks = 0;
  int block_tokens = 0;
  int context_blocks = 0;  ///< That contexts may pin. The rest must hold any one sequence.
  /// Without it, only contexts, siblings and paused sequences find blocks again, and only their
  /// own.
  bool shares_prefixes = true;
  bool has_tiers = false;
  /// A prompt that lacks this many tokens goes to the prefill server. It is 0 if there is none.
  int least_split_tokens = 0;
  /// All that shapes a block's bits beside its tokens. It matters only where names go outside.
  std::string model_fingerprint;

  // Only for a model with sliding layers. `blocks` then only bounds the numbers of blocks.
  layer_groups groups;
  std::shared_ptr<troupe::page_table> page_table;
  int pages = 0;  ///< They must hold twice the `context_blocks`.
  int step_tokens = 0;
};

}  // namespace troupe
