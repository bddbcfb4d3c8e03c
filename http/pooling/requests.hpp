#pragma once

#include "http/wire_format.hpp"

namespace troupe {

generation_call read_embeddings_request(std::string_view body, const served_model& model,
                                        const std::string& reply_id);
generation_call read_rerank_request(std::string_view body, const served_model& model,
                                    const std::string& reply_id);
generation_call read_pair_score_request(std::string_view body, const served_model& model,
                                        const std::string& reply_id);

inline const wire_format embeddings_format{"embd-", read_embeddings_request};
inline const wire_format rerank_format{"rerank-", read_rerank_request};
inline const wire_format pair_score_format{"score-", read_pair_score_request};

}  // namespace troupe
