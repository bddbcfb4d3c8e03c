#include "tests/emulator/runtime/machine.hpp"

#include <unistd.h>

#include <fstream>
#include <utility>

namespace troupe::emulator {

namespace {

void write_report(const std::string& path, const counters& counted) {
  const memory_traffic& traffic = counted.traffic;
  std::ofstream report(path);
  const char* before = "{";
  for (const auto& [name, count] :
       {std::pair{"kernel_launches", counted.kernel_launches},
        {"graph_launches", counted.graph_launches},
        {"graphs_instantiated", counted.graphs_instantiated},
        {"blas_products", counted.blas_products},
        {"allocations", counted.allocations},
        {"bytes_to_host", counted.bytes_to_host},
        {"most_queued_graph_launches", counted.most_queued_graph_launches},
        {"graph_kernels", counted.graph_kernels},
        {"matrix_wavefronts", traffic.matrix_wavefronts},
        {"least_matrix_wavefronts", traffic.least_matrix_wavefronts},
        {"copy_wavefronts", traffic.copy_wavefronts},
        {"least_copy_wavefronts", traffic.least_copy_wavefronts},
        {"copy_sectors", traffic.copy_sectors},
        {"copied_bytes", traffic.copied_bytes}}) {
    report << std::exchange(before, ", ") << '"' << name << "\": " << count;
  }
  report << "}\n";
}

}  // namespace

machine::machine(settings given) : chosen(std::move(given)), order(chosen.seed), log(chosen.trace) {
  for (int number = 0; number < chosen.devices; ++number) {
    devices.push_back({.number = number, .log = &log});
    default_streams.push_back(streams.add(std::make_shared<stream>(devices.back())));
  }
}

machine::~machine() {
  if (!chosen.report.empty()) {
    write_report(chosen.report, counted);
  }
}

void machine::require_device() const {
  // A driver serves every runtime of its major version.
  require(chosen.driver / 1000 >= CUDART_VERSION / 1000, cudaErrorInsufficientDriver);
  require(!devices.empty(), cudaErrorNoDevice);
}

device& machine::device_at(int number) {
  require_device();
  require(number >= 0 && number < chosen.devices, cudaErrorInvalidDevice);
  return devices[number];
}

device& machine::current_device() {
  device& current = device_at(this_host_thread().device);
  current.require_health();
  return current;
}

const std::shared_ptr<stream>& machine::stream_at(cudaStream_t handle) {
  const auto& found =
      streams.at(handle != nullptr ? handle : default_streams[current_device().number]);
  found->owner().require_health();
  return found;
}

void machine::run_all(const device* only) {
  std::vector<milestone> ends;
  for (const auto& [handle, queue] : streams.all()) {
    if (only == nullptr || &queue->owner() == only) {
      ends.push_back(queue->mark());
    }
  }
  order.shuffle(ends);
  for (const milestone& end : ends) {
    end.reach();
  }
}

void machine::forbid_in_captures(const char* complaint) {
  for (const auto& [handle, queue] : streams.all()) {
    const auto& open = queue->capturing;
    if (open && open->mode != cudaStreamCaptureModeRelaxed &&
        (open->mode == cudaStreamCaptureModeGlobal || open->thread == std::this_thread::get_id())) {
      queue->forbid_in_capture(cudaErrorStreamCaptureUnsupported, complaint);
    }
  }
}

void machine::fail_if_due(stream& queue) {
  if (counted.kernel_launches + counted.graph_launches == chosen.fail_at ||
      is_triggered(chosen.fail_when, queue.owner())) {
    queue.enqueue(activity::none, [] { throw fault{cudaErrorLaunchFailure}; });
  }
}

bool machine::is_triggered(const std::string& file, const device& target) const {
  return !file.empty() && (chosen.fail_device < 0 || chosen.fail_device == target.number) &&
         access(file.c_str(), F_OK) == 0;
}

std::size_t machine::most_shared_bytes() const {
  const int major = chosen.capability / 10;
  if (major < 8) {
    return 64 << 10;
  }
  if (chosen.capability == 80 || chosen.capability == 87) {
    return 163 << 10;
  }
  return (major == 8 || major == 12 ? 99 : 227) << 10;
}

}  // namespace troupe::emulator
