#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "http/wire_format.hpp"

namespace troupe {

struct pooled_reply_head {
  std::string id;
  std::string model_name;
  std::int64_t created_unix_seconds = 0;
};

struct vector_form {
  int dimensions = 0;
  bool normalizes = false;  ///< After it is cut to those.
  bool is_base64 = false;
};

/// How a request's vectors become a score for each document.
struct pair_scoring {
  /// So many first vectors are those of queries, for cosines. With 0, each is a pair's score.
  int query_vectors = 0;
  bool has_sigmoid = false;  ///< Only without query vectors.
  int dimensions = 0;        ///< That a cosine takes.
};

struct ranking_form {
  std::size_t top_n = 0;
  std::vector<std::string> documents;  ///< Empty leaves them out of the reply.
};

std::shared_ptr<reply_collector> collect_embeddings(pooled_reply_head head, vector_form form);
std::shared_ptr<reply_collector> collect_pair_scores(pooled_reply_head head, pair_scoring scoring);
std::shared_ptr<reply_collector> collect_ranking(pooled_reply_head head, pair_scoring scoring,
                                                 ranking_form form);

}  // namespace troupe
