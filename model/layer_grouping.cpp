#include "model/layer_grouping.hpp"

#include <algorithm>
#include <numeric>

namespace troupe {

layer_groups group_layers(const model_spec& spec, int length, int block_tokens) {
  int sliding_layers = 0;
  int reach = 0;
  for (const int window : spec.windows) {
    if (window > 0 && window < length - block_tokens) {
      ++sliding_layers;
      reach = std::max(reach, window);
    }
  }
  if (sliding_layers == 0 || spec.needs_whole_runs()) {
    return {};
  }
  const int size = std::gcd(spec.layers, sliding_layers);
  return {(spec.layers - sliding_layers) / size, sliding_layers / size, reach};
}

std::vector<int> kv_layers_of(const model_spec& spec, const layer_groups& groups) {
  int next_full = 0;
  int next_sliding = spec.layers / groups.count() * groups.full;
  std::vector<int> numbers;
  numbers.reserve(spec.windows.size());
  for (const int window : spec.windows) {
    const bool slides = window > 0 && window <= groups.reach;
    numbers.push_back((slides ? next_sliding++ : next_full++) % spec.kv_layers());
  }
  return numbers;
}

}  // namespace troupe
