#pragma once

#include <span>
#include <vector>

#include "base/keyed_random.hpp"
#include "base/sampling.hpp"
#include "cpu/softmax_kernels.hpp"

namespace troupe {

/// Chooses tokens from logits, or scores them. It keeps working memory, so each thread has its own.
class sampler {
public:
  explicit sampler(softmax_kernels kernels) : kernels_(kernels) {}

  /// What a batch holds in the row that gave the logits.
  struct input_row {
    token_id token;
    int position;
  };

  /// Entries from `vocabulary` on are padding: they count in the softmax, as they do in training,
  /// but are never chosen or reported.
  sampled_token sample(std::span<const float> logits, int vocabulary, const sample_request& request,
                       input_row input);

private:
  struct candidate {
    float weight;
    token_id token;

    /// The likelier first. Ties go by id, so that the order never depends on the algorithm.
    bool operator<(const candidate& other) const {
      return weight != other.weight ? weight > other.weight : token < other.token;
    }
  };

  sampled_token score(std::span<const float> logits, int vocabulary, token_id given,
                      int alternatives);
  std::span<const float> adjust(std::span<const float> logits, const sample_request& request,
                                input_row input);
  void penalize(const sample_request& request, input_row input);
  token_id choose(std::span<const float> scores, const sampling_params& params,
                  keyed_random random);
  void keep_likeliest(std::span<const float> weights, int count);
  void keep_nucleus(double mass);
  token_id draw(keyed_random random) const;
  void add_logprobs(sampled_token& result, std::span<const float> logits, int vocabulary,
                    int alternatives);

  softmax_kernels kernels_;
  std::vector<float> adjusted_;
  std::vector<token_tally> tallies_;  ///< By token; all clear between calls.
  std::vector<float> weights_;
  std::vector<candidate> candidates_;
};

}  // namespace troupe
