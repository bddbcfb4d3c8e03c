#pragma once

#include <functional>
#include <map>

#include "gpu/handles.hpp"

namespace troupe::gpu {

struct graph_key {
  int rows = 0;  ///< Each of them is an output.
  step_part part = step_part::whole;
  bool applies_adapters = false;  ///< Only the layers do.

  auto operator<=>(const graph_key&) const = default;
};

/// A decoding step's launches, recorded once for each of a few batch sizes. Its parts are always
/// apart: NCCL wants the same graph on all ranks, though only one replica's masks may be late.
class step_graphs {
public:
  explicit step_graphs(cudaStream_t stream) : stream_(stream) {}

  void record(int max_rows, bool has_adapters, const std::function<void(graph_key)>& enqueue_part);

  /// The smallest recorded size that holds so many rows, or 0.
  int size_for(int rows) const;

  void replay(graph_key key) const;

private:
  using executable = owned<cudaGraphExec_t, cudaGraphExecDestroy>;

  executable capture(const std::function<void()>& enqueue) const;

  cudaStream_t stream_;
  std::map<graph_key, executable> graphs_;
};

}  // namespace troupe::gpu
