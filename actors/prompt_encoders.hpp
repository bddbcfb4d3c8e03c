#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <variant>
#include <vector>

#include "base/error.hpp"
#include "base/job_queue.hpp"
#include "engine/request.hpp"
#include "engine/sequence_builder.hpp"
#include "engine/served_model.hpp"

namespace troupe {

class stream_route;

/// Renders, tokenizes and routes requests on threads of its own. Meanwhile their streams stay free
/// to time out or be cancelled, and no burst of prompts delays the scheduler's messages.
class prompt_encoders {
public:
  using outcome = std::variant<encoded_request, error_info>;

  explicit prompt_encoders(const served_model& model);

  /// Calls `done` once, on any thread, unless `abandoned` is set before the work begins.
  void encode(stream_id stream, generation_request request, std::shared_ptr<stream_route> route,
              const std::stop_token& abandoned, const std::function<void(outcome)>& done);

private:
  job_queue& lane_for(const generation_request& request, std::size_t size_bytes);
  outcome build(stream_id stream, const generation_request& request, stream_route& route,
                const std::stop_token& abandoned) const;

  const served_model& model_;
  std::uint64_t seed_;
  // Two lanes, so that a question never waits for a book.
  job_queue short_requests_;
  job_queue long_requests_;
  job_queue constrained_requests_;  ///< Nor for another's grammar.
  job_queue requests_with_images_;
};

}  // namespace troupe
