#pragma once

#include <cuda_runtime_api.h>

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "tests/emulator/device/memory_map.hpp"
#include "tests/emulator/device/seeded_order.hpp"
#include "tests/emulator/emulator.hpp"
#include "tests/emulator/runtime/capture.hpp"
#include "tests/emulator/runtime/handle_table.hpp"
#include "tests/emulator/runtime/stream.hpp"

struct ncclComm;

namespace troupe::emulator {

struct nccl_rank;

/// Of a 2D copy, on every GPU so far.
constexpr std::size_t most_pitch_bytes = 0x7fffffff;

struct event {
  device* owner = nullptr;
  std::optional<milestone> recorded;
  std::optional<capture::point> captured;  ///< If it was last recorded during a capture.
  bool follows_nccl = false;
  std::size_t polls_to_put_off = 0;  ///< How often a query still says that it is not ready.
};

struct graph {
  device* owner = nullptr;
  std::shared_ptr<const graph_nodes> contents;
};

/// All that the emulated runtime and driver know.
struct machine {
  explicit machine(settings given);
  machine(const machine&) = delete;
  machine& operator=(const machine&) = delete;
  /// Writes the report.
  ~machine();

  void require_device() const;
  device& device_at(int number);
  /// That of the calling host thread. Throws if it has failed.
  device& current_device();
  /// Null is the current device's default stream. Throws if the stream's device has failed.
  const std::shared_ptr<stream>& stream_at(cudaStream_t handle);

  /// Runs all that is queued, stream by stream in a seeded order.
  void run_all(const device* only = nullptr);

  /// For the calls that may wait for the device, which a capture forbids unless it is relaxed.
  void forbid_in_captures(const char* complaint);

  /// Comes before a kernel or a graph is queued, and queues the failure that the settings want.
  void fail_if_due(stream& queue);

  /// Whether the settings want this file's trouble on the device now.
  bool is_triggered(const std::string& file, const device& target) const;

  std::size_t most_shared_bytes() const;

  settings chosen;
  counters counted;
  launch_watcher watcher;
  seeded_order order;
  trace log;
  memory_map memory;
  std::deque<device> devices;
  std::vector<cudaStream_t> default_streams;
  handle_table<cudaStream_t, std::shared_ptr<stream>> streams;
  handle_table<cudaEvent_t, event> events;
  handle_table<cudaGraph_t, graph> graphs;
  handle_table<cudaGraphExec_t, graph> executable_graphs;
  handle_table<ncclComm*, std::shared_ptr<nccl_rank>> communicators;
  std::uint64_t queued_graph_launches = 0;
};

/// What the runtime keeps for each host thread.
struct host_thread {
  int device = 0;
  cudaError_t last_error = cudaSuccess;
};

host_thread& this_host_thread();

/// Runs the body of an API call, one at a time in the process, and turns a `fault` into a status.
cudaError_t api_call(const std::function<void(machine&)>& body);

}  // namespace troupe::emulator
