#include "actors/prompt_encoders.hpp"

#include <algorithm>
#include <random>
#include <span>

#include "actors/stream_route.hpp"
#include "base/keyed_random.hpp"
#include "engine/prompt_images.hpp"

namespace troupe {
namespace {

constexpr int threads_per_lane = 2;
constexpr std::size_t max_waiting_bytes_per_lane = std::size_t{128} << 20;
/// Most of them wait, for a download or for the vision tower.
constexpr int threads_for_images = 8;
constexpr std::size_t max_waiting_image_bytes = std::size_t{512} << 20;
/// Takes some tens of milliseconds to tokenize.
constexpr std::size_t long_request_bytes = std::size_t{128} << 10;

/// Roughly the memory of the request's sequences, each of which has its own copy of the settings.
std::size_t size_bytes(const generation_request& request) {
  std::size_t guide_bytes = std::span(request.allowed_token_ids).size_bytes();
  guide_bytes += request.constraint ? request.constraint->source.size() : 0;
  for (const std::string& word : request.bad_words) {
    guide_bytes += 2 * (sizeof(std::vector<token_id>) + word.size() * sizeof(token_id));
  }
  std::size_t total = 0;
  if (request.pooling) {
    for (const std::string& query : request.pooling->queries) {
      total += query.size();
    }
  }
  for (const prompt& input : request.prompts) {
    total += prompt_bytes(input) + sizeof(sequence_spec) + guide_bytes +
             std::span(request.logit_bias).size_bytes() +
             std::span(request.stop_token_ids).size_bytes();
  }
  return total;
}

bool may_compile_grammar(const generation_request& request) {
  return request.constraint || std::ranges::any_of(request.prompts, [](const prompt& input) {
           const auto* chat = std::get_if<chat_prompt>(&input);
           return chat != nullptr && !chat->tools.tools_json.empty();
         });
}

std::uint64_t random_bits() {
  std::random_device source;
  return std::uint64_t{source()} << 32 | source();
}

}  // namespace

prompt_encoders::prompt_encoders(const served_model& model)
    : model_(model),
      seed_(random_bits()),
      short_requests_(threads_per_lane, max_waiting_bytes_per_lane),
      long_requests_(threads_per_lane, max_waiting_bytes_per_lane),
      constrained_requests_(threads_per_lane, max_waiting_bytes_per_lane),
      requests_with_images_(model.images != nullptr ? threads_for_images : 0,
                            max_waiting_image_bytes) {}

job_queue& prompt_encoders::lane_for(const generation_request& request, std::size_t size_bytes) {
  if (model_.images != nullptr && std::ranges::any_of(request.prompts, may_have_images)) {
    return requests_with_images_;
  }
  if (may_compile_grammar(request)) {
    return constrained_requests_;
  }
  return size_bytes > long_request_bytes ? long_requests_ : short_requests_;
}

void prompt_encoders::encode(stream_id stream, generation_request request,
                             std::shared_ptr<stream_route> route, const std::stop_token& abandoned,
                             const std::function<void(outcome)>& done) {
  const std::size_t size = size_bytes(request);
  job_queue& lane = lane_for(request, size);
  const bool taken = lane.submit(size, [this, stream, request = std::move(request),
                                        route = std::move(route), abandoned, done] {
    if (!abandoned.stop_requested()) {
      done(build(stream, request, *route, abandoned));
    }
  });
  if (!taken) {
    done(error_info{error_kind::queue_full, "too many prompts wait to be read; try again shortly"});
  }
}

prompt_encoders::outcome prompt_encoders::build(stream_id stream, const generation_request& request,
                                                stream_route& route,
                                                const std::stop_token& abandoned) const {
  try {
    encoded_request encoded = build_sequences(
        model_, request, stream, mix_bits(seed_ + static_cast<std::uint64_t>(stream)),
        request.context.empty() ? context_snapshot{} : route.continue_context(request.context),
        abandoned);
    route.choose(request, encoded.sequences);
    return encoded;
  } catch (const error& failure) {
    return failure.info();
  } catch (const std::exception& failure) {
    return error_info{error_kind::internal, failure.what()};
  }
}

}  // namespace troupe
