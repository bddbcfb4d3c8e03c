#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/ids.hpp"
#include "text/tokenizer/string_list.hpp"

namespace troupe {

/// Tables are indexed by id, so ids need a bound. The largest vocabularies are an eighth of it.
constexpr token_id max_token_id = (1 << 22) - 1;

/// A model's tokens, by spelling and by id.
class vocabulary {
public:
  /// `ids[i]` belongs to `spellings[i]`. Throws `error` if a spelling or an id comes twice.
  vocabulary(string_list spellings, std::vector<token_id> ids);

  std::optional<token_id> find(std::string_view spelling) const;

  /// Empty for an id without a token.
  std::string_view spelling_of(token_id token) const;

  int count() const { return static_cast<int>(ids_.size()); }

  /// The highest id, plus one: more than `count()` if ids are left out.
  int id_limit() const { return static_cast<int>(entry_by_id_.size()); }

private:
  static constexpr std::int32_t no_entry = -1;

  /// The slot that holds `spelling`, or the empty one where it belongs.
  std::size_t slot_of(std::string_view spelling) const;

  string_list spellings_;
  std::vector<token_id> ids_;
  std::vector<std::int32_t> entry_by_slot_;  ///< Open addressing, at most half full.
  std::vector<std::int32_t> entry_by_id_;
};

/// For the models that seek tokens at each place in a word. Throws `error` for a token so long that
/// this would take too much time.
std::size_t longest_sought_bytes(const vocabulary& tokens);

}  // namespace troupe
