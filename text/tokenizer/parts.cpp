#include "text/tokenizer/parts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/error.hpp"

namespace troupe {
namespace {

int id_limit_of(const tokenizer_definition& definition) {
  int limit = definition.tokens().id_limit();
  for (const auto& token : definition.added_tokens) {
    limit = std::max(limit, token.id + 1);
  }
  return limit;
}

void check_frame_ids(const std::vector<token_id>& ids, int id_limit) {
  for (const auto id : ids) {
    if (id >= id_limit) {
      throw error(fmt::format("the post-processor adds the id {}, which no token has", id));
    }
  }
}

}  // namespace

tokenizer_parts::tokenizer_parts(tokenizer_definition source) : definition(std::move(source)) {
  const int id_limit = id_limit_of(definition);
  check_frame_ids(definition.frame.before, id_limit);
  check_frame_ids(definition.frame.after, id_limit);

  special_by_id.resize(id_limit);
  for (const auto& token : definition.added_tokens) {
    auto spelling =
        token.normalized ? definition.normalization.apply(token.content) : token.content;
    (token.normalized ? after_normalizing : before_normalizing).add(spelling, token);
    if (token.special) {
      special_verbatim.add(token.content, token);
    }
    special_by_id[token.id] = token.special;
    added_id_by_content[token.content] = token.id;
    added_spellings[token.id] = std::move(spelling);
  }

  for (token_id id = 0; id < id_limit; ++id) {
    bytes_by_id.push_back(definition.decoding.bytes_of(spelling_of(id)));
  }
}

std::string_view tokenizer_parts::spelling_of(token_id token) const {
  const auto added = added_spellings.find(token);
  return added == added_spellings.end() ? definition.tokens().spelling_of(token)
                                        : std::string_view(added->second);
}

}  // namespace troupe
