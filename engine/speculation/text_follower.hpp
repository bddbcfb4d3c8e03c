#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/ids.hpp"

namespace troupe {

/// Finds the place in a text that a sequence seems to be copying, also after an insertion, a
/// deletion or a change. Each token of the text is indexed once, and a search takes bounded time.
class text_follower {
public:
  /// Matches are not measured past this.
  static constexpr int longest_match = 16;

  struct match {
    int next = 0;          ///< The text's token that would come next.
    int length = 0;        ///< How many tokens before it are the sequence's last.
    bool is_near = false;  ///< To where the sequence was last found.
  };

  /// One that `stays_near` starts at the text's beginning, and never forgets where it was.
  explicit text_follower(bool stays_near)
      : last_found_(stays_near ? std::optional(place{0, 0}) : std::nullopt),
        stays_near_(stays_near) {}

  /// The text may have grown since the last call, and so may the sequence.
  match find(std::span<const token_id> text, std::span<const token_id> sequence);

private:
  struct place {
    int next = 0;
    int sequence_length = 0;
  };

  void index(std::span<const token_id> text);
  std::size_t bucket_of(std::span<const token_id> tokens) const;

  // Chains of the places that follow the same two tokens, from the latest. 0 ends one.
  std::vector<int> latest_;
  std::vector<int> earlier_;
  std::optional<place> last_found_;
  bool stays_near_;
};

}  // namespace troupe
