#pragma once

// What the scheduler and the cache manager tell each other. A claim is a sequence's hold on blocks.

#include <climits>
#include <string>
#include <vector>

#include "cache/context_command.hpp"
#include "cache/split_choice.hpp"
#include "cache/window_ring.hpp"

namespace troupe {

/// What a sequence that makes or continues a window adds to its claim.
struct window_need {
  token_window shape;
  std::uint64_t revision = 0;  ///< Of the context, which must still be the same.
  int max_length = 0;
};

/// Asks for a block table for all of `tokens`, with as much of it filled as the cache has.
struct claim_request {
  sequence_id sequence;
  cache_scope scope;
  std::vector<token_id> tokens;
  std::string context;  ///< The one that it continues, if any.
  window_need window;
  split_choice split = split_choice::if_long;
  int sibling = 0;       ///< As in `sequence_spec`. Siblings share blocks even if no others do.
  int priority = 0;      ///< It waits for no leader of a worse one.
  int logit_rows = 1;    ///< So many of the last tokens have to be computed, whatever is cached.
  bool is_kept = false;  ///< A context is to have its blocks, so they stay whole.
};

/// Finished steps have computed the sequence's first `length` positions, which never change again.
struct seal_notice {
  sequence_id sequence;
  int length = 0;
  std::vector<token_id> new_tokens;  ///< Those of them that the cache manager has not been told.
};

/// `heir` waits, and has the same first `length` tokens as `sequence`, which is about to leave.
/// Their blocks are kept for it, as if it were paused.
struct claim_bequest {
  sequence_id sequence;
  sequence_id heir;
  int length = 0;
};

/// No open step names the sequence's blocks. It need not have a claim.
struct claim_release {
  sequence_id sequence;
  bool will_resume = false;
  bool refreshes_tiers = true;  ///< A beam does so only at its end, and not in every round.
};

/// A sequence's blocks have sliding parts, and so can be written, as far as `length`. It may lie
/// past their end, since a block that is added later comes whole.
struct claim_reach {
  sequence_id sequence;
  int length = 0;
};

/// Carried out in the order of the fields. One that asks is answered at once, and the first
/// refusal also holds for all that it asks after that.
struct cache_order {
  std::vector<seal_notice> seals;
  std::vector<context_commit> commits;
  std::vector<claim_bequest> bequests;
  std::vector<claim_release> releases;
  bool loses_kv =
      false;  ///< No block holds anything any more, and no claim that is left runs again.
  std::vector<sequence_id> growth;  ///< Each needs one more block.
  std::vector<claim_reach> reaches;
  std::vector<claim_request> claims;
  /// Blocks as far as these lengths, for drafts. They come if they can be spared, and are never
  /// refused.
  std::vector<claim_reach> wishes;

  bool asks() const {
    return !growth.empty() || !reaches.empty() || !claims.empty() || !wishes.empty();
  }
  bool empty() const {
    return seals.empty() && commits.empty() && bequests.empty() && releases.empty() && !loses_kv &&
           !asks();
  }
};

struct block_grant {
  sequence_id sequence;
  std::vector<block_id> blocks;  ///< To append to its table.
};

/// `leader` is about to compute the sequence's first `length` tokens. Ask again when it has.
struct claim_deferral {
  sequence_id sequence;
  sequence_id leader;
  int length = 0;
};

/// A granted claim may be computed from `cached_tokens` on, which leaves its `logit_rows`.
struct claim_ready {
  sequence_id sequence;
  int cached_tokens = 0;
  int loaded_tokens = 0;  ///< Those of them that came from a tier.
  /// At most one, for its first step to make. The source is held until the claim's first seal.
  std::vector<block_copy> copies;
  window_ring ring;
  int split_tokens = 0;           ///< Those of `cached_tokens` that came from the prefill server.
  int writable_length = INT_MAX;  ///< As in `claim_reach`.
};

/// The sequence can never have its claim, and ends.
struct claim_failure {
  sequence_id sequence;
  error_info cause;
};

enum class shortage {
  none,
  passing,  ///< Transfers hold blocks; `has_more_room` will follow.
  lasting,
};

/// Taken in in the order of the fields.
struct cache_news {
  bool has_more_room = false;
  bool is_answer = false;
  std::vector<block_grant> grants;
  std::vector<claim_reach> reaches;
  std::vector<claim_deferral> deferrals;
  std::vector<claim_failure> failures;
  shortage lack = shortage::none;
  sequence_id refused;  ///< The first, if there is a lack.
  std::vector<claim_ready> ready;
  std::vector<commit_result> commits;

  bool empty() const { return !has_more_room && !is_answer && ready.empty() && commits.empty(); }
};

}  // namespace troupe
