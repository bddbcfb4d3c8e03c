#pragma once

#include <string>
#include <vector>

#include "base/adapter_weights.hpp"
#include "base/stored_tensor.hpp"
#include "model/adapter_files.hpp"
#include "model/model_spec.hpp"

namespace troupe {

/// A LoRA adapter in PEFT's files, which fits a model.
class peft_adapter {
public:
  /// Checks the settings and the tensors' names and shapes, and reads no weights. Throws `error`.
  peft_adapter(const adapter_files& files, const model_spec& spec, int max_rank);

  /// Of what `read` gives.
  std::size_t size_bytes() const;

  /// In the order of the forward pass. Throws `error` for a number that is not finite.
  adapter_weights read() const;

private:
  struct stored_update {
    std::string module;
    low_rank_update update;  ///< Without its numbers.
    stored_tensor shrink;
    stored_tensor expand;
  };

  std::vector<stored_update> updates_;
};

/// A SHA-256 of all that the adapter adds to a model.
std::string digest_of(const adapter_weights& weights);

}  // namespace troupe
