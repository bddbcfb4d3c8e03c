#include "gpu/step_graphs.hpp"

#include <algorithm>

#include "gpu/check.hpp"

namespace troupe::gpu {
namespace {

/// A larger step lasts long enough for the host to launch the next one kernel by kernel.
constexpr int largest_graph_rows = 512;

/// Up to 8 rows cost a product the same. Beyond, padding stays below a quarter of a batch of 32.
int next_size(int size) {
  if (size < 8) {
    return 2 * size;
  }
  return size + (size < 64 ? 8 : (size < 128 ? 16 : 32));
}

}  // namespace

void step_graphs::record(int max_rows, bool has_adapters,
                         const std::function<void(graph_key)>& enqueue_part) {
  const int largest = std::min(max_rows, largest_graph_rows);
  for (int size = 1; size_for(largest) == 0; size = std::min(next_size(size), largest)) {
    const auto add = [&](graph_key key) { graphs_[key] = capture([&] { enqueue_part(key); }); };
    add({size, step_part::layers});
    add({size, step_part::choice});
    if (has_adapters) {
      add({size, step_part::layers, true});
    }
  }
}

int step_graphs::size_for(int rows) const {
  const auto found = graphs_.lower_bound({rows});
  return found != graphs_.end() ? found->first.rows : 0;
}

void step_graphs::replay(graph_key key) const {
  check(cudaGraphLaunch(graphs_.at(key).get(), stream_), "run a step");
}

step_graphs::executable step_graphs::capture(const std::function<void()>& enqueue) const {
  const char* const action = "record a graph";
  using owned_graph = owned<cudaGraph_t, cudaGraphDestroy>;
  cudaGraph_t recorded = nullptr;
  check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal), action);
  try {
    enqueue();
  } catch (...) {
    cudaStreamEndCapture(stream_, &recorded);
    const owned_graph discarded(recorded);
    throw;
  }
  check(cudaStreamEndCapture(stream_, &recorded), action);
  const owned_graph graph(recorded);
  cudaGraphExec_t made = nullptr;
  // Collectives keep their stream's priority over the other micro-batch's products.
  check(cudaGraphInstantiate(&made, recorded, cudaGraphInstantiateFlagUseNodePriority), action);
  executable ready(made);
  check(cudaGraphUpload(made, stream_), action);
  return ready;
}

}  // namespace troupe::gpu
